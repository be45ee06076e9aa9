# @package _global_
# For experiment=table_best: fast cosines, for columns such as places and hours.
model:
  hidden_sizes: [96, 96, 96]
  embedding: periodic
  embedding_size: 16
  embedding_frequency: 1.5

optimizer:
  lr: 0.003
