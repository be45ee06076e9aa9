# @package _global_
# For experiment=table_best: many ramps, for targets that change sharply.
model:
  hidden_sizes: [96, 96]
  embedding_size: 32
  embedding_dropout: 0.1
  embedding_haste: 15

optimizer:
  lr: 0.003
  weight_decay: 0.3
  beta1: 0.9

average: 0.15
