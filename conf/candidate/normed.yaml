# @package _global_
# For experiment=table_best: deeper, with LayerNorm.
model:
  hidden_sizes: [96, 96, 96, 96]
  activation: gelu
  norm: layer
  dropout: 0.1

optimizer:
  lr: 0.003
