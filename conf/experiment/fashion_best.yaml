# @package _global_
# fashion_plain, for longer, with edges, BatchNorm, shifts and flips.
defaults:
  - fashion_plain

data:
  shift: 1
  flip: true
  edges: true

model:
  hidden_sizes: [512, 256]
  norm: batch
  dropout: 0.15

optimizer:
  lr: 0.015
  weight_decay: 0.005

schedule:
  warmup: 0.1

trainer:
  max_epochs: 110
