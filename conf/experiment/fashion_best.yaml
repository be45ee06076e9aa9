# @package _global_
# fashion_plain, larger and longer, with shifts and flips.
defaults:
  - fashion_plain

data:
  shift: 1
  flip: true

model:
  hidden_sizes: [1024, 512]
  dropout: 0.2

optimizer:
  lr: 0.005
  weight_decay: 0.015

trainer:
  max_epochs: 200
