# GCNet-L, the Golden Cudgel Network for semantic segmentation (Yang et al., arXiv 2503.03325).
# The authors' ReLU works in place, so both sums of an exchange read activated values. Here the blocks do that.
nc: 19
activation: nn.ReLU(inplace=True)
batch_norm: {eps: 1e-5, momentum: 0.1}

backbone: # [from, repeats, block, arguments]
  - [-1, 1, InputNorm, []] # 0
  - [-1, 1, Conv, [64, 3, 2]] # 1, stride 2
  - [-1, 1, Conv, [64, 3, 2]] # 2, stride 4
  - [-1, 5, GCBlock, [64]] # 3
  - [-1, 1, GCBlock, [128, 3, 2]] # 4, stride 8
  - [-1, 4, GCBlock, [128]] # 5

  - [-1, 1, GCBlock, [256, 3, 2]] # 6, semantic branch, stride 16
  - [-1, 4, GCBlock, [256]] # 7
  - [5, 5, GCBlock, [128]] # 8, detail branch
  - [7, 1, Conv, {out_channels: 128, activation: False}] # 9, semantic into detail
  - [[8, -1], 1, ResizeAdd, []] # 10
  - [8, 1, Conv, {out_channels: 256, kernel_size: 3, stride: 2, activation: False}] # 11, detail into semantic
  - [[7, -1], 1, ResizeAdd, []] # 12

  - [-1, 1, nn.ReLU, []] # 13, semantic branch, stride 32
  - [-1, 1, GCBlock, [512, 3, 2]] # 14
  - [-1, 4, GCBlock, [512]] # 15
  - [10, 1, nn.ReLU, []] # 16, detail branch
  - [-1, 5, GCBlock, [128]] # 17
  - [15, 1, Conv, {out_channels: 128, activation: False}] # 18, semantic into detail
  - [[17, -1], 1, ResizeAdd, []] # 19
  - [17, 1, Conv, [256, 3, 2]] # 20, detail into semantic
  - [-1, 1, Conv, {out_channels: 512, kernel_size: 3, stride: 2, activation: False}] # 21
  - [[15, -1], 1, ResizeAdd, []] # 22

  - [-1, 1, nn.ReLU, []] # 23, semantic branch, stride 64
  - [-1, 1, GCBlock, [1024, 3, 2]] # 24
  - [-1, 1, GCBlock, [1024]] # 25
  - [-1, 1, GCBlock, {out_channels: 1024, activation: False}] # 26
  - [-1, 1, DAPPM, [256, 128]] # 27
  - [19, 1, nn.ReLU, []] # 28, detail branch
  - [-1, 1, GCBlock, [256]] # 29
  - [-1, 1, GCBlock, [256]] # 30
  - [-1, 1, GCBlock, {out_channels: 256, activation: False}] # 31
  - [[-1, 27], 1, ResizeAdd, []] # 32

head:
  - [[-1, 10], 1, GCNetSemanticSegment, [nc, 256]] # 33
