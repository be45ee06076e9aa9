# @package _global_
# For experiment=table_best: many ramps, for targets that change sharply.
model:
  hidden_sizes: [64, 64, 64]
  embedding_size: 32

optimizer:
  lr: 0.004
  weight_decay: 0.3
