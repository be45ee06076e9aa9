# @package _global_
# fashion_plain, larger and longer, with BatchNorm, shifts and flips.
defaults:
  - fashion_plain

data:
  shift: 1
  flip: true

model:
  hidden_sizes: [768, 384]
  norm: batch
  dropout: 0.15

optimizer:
  lr: 0.015
  weight_decay: 0.005

schedule:
  warmup: 0.1

trainer:
  max_epochs: 150
