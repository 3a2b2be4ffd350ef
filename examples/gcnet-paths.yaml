# How many 3×3 paths should a GCBlock have? The baseline has 2, and every variant folds to the same network.
# GCNet's paper (Yang et al., arXiv 2503.03325) found 4 or 5 best for this size, and 10 worse.
model: gcnet-s.yaml
data: data.yaml # a semantic data set; or give data= to the command
seeds: 3
train: {epochs: 100, imgsz: 512, batch: 8, nbs: 8}
variants:
  gcblock: [{replace: GCBlock, block: GCBlock, paths: [1, 3, 4, 5, 10]}]
