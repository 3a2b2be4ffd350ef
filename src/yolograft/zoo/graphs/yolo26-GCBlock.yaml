# Ultralytics' YOLO26 with a GCBlock (Yang et al., arXiv 2503.03325) for each of its seven stride-2 Convs.
# Folded, it has the layers and the size of YOLO26.
nc: 80
end2end: True
reg_max: 1
scales: # [depth, width, max channels]
  n: [0.5, 0.25, 1024]
  s: [0.5, 0.5, 1024]
  m: [0.5, 1.0, 512]
  l: [1.0, 1.0, 512]
  x: [1.0, 1.5, 512]

backbone: # [from, repeats, block, arguments]
  - [-1, 1, GCBlock, [64, 3, 2]] # 0, P1/2
  - [-1, 1, GCBlock, [128, 3, 2]] # 1, P2/4
  - [-1, 2, C3k2, [256, False, 0.25]] # 2
  - [-1, 1, GCBlock, [256, 3, 2]] # 3, P3/8
  - [-1, 2, C3k2, [512, False, 0.25]] # 4
  - [-1, 1, GCBlock, [512, 3, 2]] # 5, P4/16
  - [-1, 2, C3k2, [512, True]] # 6
  - [-1, 1, GCBlock, [1024, 3, 2]] # 7, P5/32
  - [-1, 2, C3k2, [1024, True]] # 8
  - [-1, 1, SPPF, [1024, 5, 3, True]] # 9
  - [-1, 2, C2PSA, [1024]] # 10

head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]] # 11
  - [[-1, 6], 1, Concat, [1]] # 12
  - [-1, 2, C3k2, [512, True]] # 13
  - [-1, 1, nn.Upsample, [None, 2, nearest]] # 14
  - [[-1, 4], 1, Concat, [1]] # 15
  - [-1, 2, C3k2, [256, True]] # 16, P3
  - [-1, 1, GCBlock, [256, 3, 2]] # 17
  - [[-1, 13], 1, Concat, [1]] # 18
  - [-1, 2, C3k2, [512, True]] # 19, P4
  - [-1, 1, GCBlock, [512, 3, 2]] # 20
  - [[-1, 10], 1, Concat, [1]] # 21
  - [-1, 1, C3k2, [1024, True, 0.5, True]] # 22, P5
  - [[16, 19, 22], 1, Detect, [nc]] # 23
