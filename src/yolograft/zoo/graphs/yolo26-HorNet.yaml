# HorNet-T (Rao et al., arXiv 2207.14284) under the neck and head of Ultralytics' YOLO26.
# A scale sizes the neck and head. The backbone is always HorNet-T.
nc: 80
end2end: True
reg_max: 1
scales: # [depth, width, max channels]
  n: [1.0, 0.25, 1024]
  s: [1.0, 0.5, 1024]
  m: [1.0, 1.0, 512]

backbone: # [from, repeats, block, arguments]
  - [-1, 1, HorNetStem, [64]] # 0, P2/4
  - [-1, 2, HorBlock, {order: 2, s: 1/3}] # 1
  - [-1, 1, HorNetDownsample, []] # 2, P3/8
  - [-1, 3, HorBlock, {order: 3, s: 1/3}] # 3
  - [-1, 1, HorNetDownsample, []] # 4, P4/16
  - [-1, 18, HorBlock, {order: 4, s: 1/3}] # 5
  - [-1, 1, HorNetDownsample, []] # 6, P5/32
  - [-1, 2, HorBlock, {order: 5, s: 1/3}] # 7
  - [3, 1, LayerNorm2d, []] # 8, each output is normalised, as in the authors' detectors
  - [5, 1, LayerNorm2d, []] # 9
  - [7, 1, LayerNorm2d, []] # 10

head:
  - [-1, 1, SPPF, [1024, 5, 3, True]] # 11
  - [-1, 1, C2PSA, [1024]] # 12
  - [-1, 1, nn.Upsample, [None, 2, nearest]] # 13
  - [[-1, 9], 1, Concat, [1]] # 14
  - [-1, 1, C3k2, [512, True]] # 15
  - [-1, 1, nn.Upsample, [None, 2, nearest]] # 16
  - [[-1, 8], 1, Concat, [1]] # 17
  - [-1, 1, C3k2, [256, True]] # 18, P3/8
  - [-1, 1, Conv, [256, 3, 2]] # 19
  - [[-1, 15], 1, Concat, [1]] # 20
  - [-1, 1, C3k2, [512, True]] # 21, P4/16
  - [-1, 1, Conv, [512, 3, 2]] # 22
  - [[-1, 12], 1, Concat, [1]] # 23
  - [-1, 1, C3k2, [1024, True, 0.5, True]] # 24, P5/32
  - [[18, 21, 24], 1, Detect, [nc]] # 25
