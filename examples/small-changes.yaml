# Small changes that start with the checkpoint's output. docs/evidence.md has the result on BCCD.
model: best.pt # a YOLO26n that is trained on the data
data: data.yaml # or give data= to the command
train: {epochs: 3, imgsz: 320, batch: 8, nbs: 8, val: false}
variants:
  WIoU: [{set: {box_loss: WIoU}}]
  CBAM: [{insert: 10, block: CBAM}]
  GnConv: [{insert: 16, block: GnConv, order: 3}]
