# How many convolutions should a GCBlock's 1×1 path have? The baseline has 2, and 0 leaves the path out.
# GCNet's paper (Yang et al., arXiv 2503.03325) found 2 best.
model: gcnet-s.yaml
data: data.yaml # a semantic data set; or give data= to the command
seeds: 3
train: {epochs: 100, imgsz: 512, batch: 8, nbs: 8}
variants:
  gcblock: [{replace: GCBlock, block: GCBlock, pointwise_depth: [0, 1, 3, 4]}]
