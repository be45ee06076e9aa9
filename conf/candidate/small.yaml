# @package _global_
# For experiment=table_best: strongly regularised, for few or noisy rows.
model:
  hidden_sizes: [64, 64]
  embedding_size: 4
  dropout: 0.2

optimizer:
  lr: 0.01
  weight_decay: 0.6

average: 0.3
