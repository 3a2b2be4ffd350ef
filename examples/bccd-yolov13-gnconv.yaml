# Does GnConv help YOLOv13n? The published recipe also changes the wiring, so the study adds a control for it.
# docs/evidence.md has the result.
model: yolov13n.yaml
data: bccd/data.yaml # or give data= to the command
seeds: 3
train: {epochs: 30, imgsz: 320, batch: 8, nbs: 8, close_mosaic: 5}
variants:
  GnConv: yolov13n-GnConv.yaml
  GnConv-guided: yolov13n-GnConv-guided.yaml
