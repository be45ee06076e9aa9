# @package _global_
# For experiment=table_best: slow cosines of each number.
model:
  hidden_sizes: [128, 128, 128]
  embedding: periodic
  embedding_size: 8
