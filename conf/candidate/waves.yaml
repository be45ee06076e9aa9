# @package _global_
# For experiment=table_best: slow cosines of each number.
model:
  hidden_sizes: [96, 96, 96]
  embedding: periodic
