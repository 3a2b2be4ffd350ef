# YOLOv13 (Lei et al., arXiv 2506.17733) with HorNet's GnConv in row 22, as the recipe in circulation has it.
# That row reads row 21 and no longer row 10, so tunnel 23 gets no guidance. yolov13-GnConv-guided.yaml keeps it.
nc: 80
attention: yolov13 # whose A2C2f the rows mean
scales: # [depth, width, max channels]
  n: [0.5, 0.25, 1024]
  s: [0.5, 0.5, 1024]
  l: [1.0, 1.0, 512]
  x: [1.0, 1.5, 512]

backbone: # [from, repeats, block, arguments]
  - [-1, 1, Conv, [64, 3, 2]] # 0, P1/2
  - [-1, 1, Conv, [128, 3, 2, 1, 2]] # 1, P2/4
  - [-1, 2, DSC3k2, [256, False, 0.25]] # 2
  - [-1, 1, Conv, [256, 3, 2, 1, 4]] # 3, P3/8
  - [-1, 2, DSC3k2, [512, False, 0.25]] # 4
  - [-1, 1, DSConv, [512, 3, 2]] # 5, P4/16
  - [-1, 4, A2C2f, [512, True, 4]] # 6
  - [-1, 1, DSConv, [1024, 3, 2]] # 7, P5/32
  - [-1, 4, A2C2f, [1024, True, 1]] # 8

head:
  - [[4, 6, 8], 2, HyperACE, [512, 8, True, True, 0.5, 1, both]] # 9, guidance at P4
  - [-1, 1, nn.Upsample, [None, 2, nearest]] # 10, guidance at P3
  - [9, 1, DownsampleConv, []] # 11, guidance at P5
  - [[6, 9], 1, FullPAD_Tunnel, []] # 12
  - [[4, 10], 1, FullPAD_Tunnel, []] # 13
  - [[8, 11], 1, FullPAD_Tunnel, []] # 14
  - [-1, 1, nn.Upsample, [None, 2, nearest]] # 15
  - [[-1, 12], 1, Concat, [1]] # 16
  - [-1, 2, DSC3k2, [512, True]] # 17
  - [[-1, 9], 1, FullPAD_Tunnel, []] # 18
  - [17, 1, nn.Upsample, [None, 2, nearest]] # 19
  - [[-1, 13], 1, Concat, [1]] # 20
  - [-1, 2, DSC3k2, [256, True]] # 21
  - [-1, 1, GnConv, []] # 22
  - [[21, 22], 1, FullPAD_Tunnel, []] # 23, P3
  - [-1, 1, Conv, [256, 3, 2]] # 24
  - [[-1, 18], 1, Concat, [1]] # 25
  - [-1, 2, DSC3k2, [512, True]] # 26
  - [[-1, 9], 1, FullPAD_Tunnel, []] # 27, P4
  - [26, 1, Conv, [512, 3, 2]] # 28
  - [[-1, 14], 1, Concat, [1]] # 29
  - [-1, 2, DSC3k2, [1024, True]] # 30
  - [[-1, 11], 1, FullPAD_Tunnel, []] # 31, P5
  - [[23, 27, 31], 1, Detect, [nc]] # 32
