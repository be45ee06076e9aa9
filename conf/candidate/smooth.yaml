# @package _global_
# For experiment=table_best: the numbers as they are, for smooth targets.
model:
  hidden_sizes: [128, 128, 128]
  embedding: scale
  dropout: 0.1

optimizer:
  lr: 0.004
