# Does GCBlock, in place of the seven stride-2 Convs, help YOLO26n?
# docs/evidence.md has the result.
model: yolo26n.yaml
data: bccd/data.yaml # or give data= to the command
seeds: 5
train: {epochs: 30, imgsz: 320, batch: 8, nbs: 8, close_mosaic: 5}
variants:
  GCBlock: yolo26n-GCBlock.yaml
