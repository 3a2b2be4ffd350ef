# The usual changes of an "improved YOLO", each in one line. docs/evidence.md has the result on DeepPCB.
model: best.pt # a YOLO26n that is trained on the data
data: data.yaml # or give data= to the command
train: {epochs: 1, imgsz: 320, batch: 8, nbs: 8, val: false}
variants:
  WIoU: [{set: {box_loss: WIoU}}]
  CBAM: [{insert: 10, block: CBAM}]
  P2: [{levels: [P2, P3, P4, P5]}]
  ResNet-18: [{swap: backbone, to: timm/resnet18.a1_in1k}]
  BiFPN: [{swap: neck, to: BiFPN}]
  LSCD: [{swap: head, to: LSCD}]
