# @package _global_
# For experiment=table_best: most weights go to zero, for tables in which few columns matter.
model:
  hidden_sizes: [64, 64]
  activation: relu
  norm: layer
  embedding_jumps: 128
  embedding_dropout: 0.1
  embedding_haste: 25

optimizer:
  lr: 0.004
  l1: 0.07

average: 0.3
