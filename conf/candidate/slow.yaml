# @package _global_
# For experiment=table_best: its gains outrun its weights, and so pick out the columns that matter.
model:
  dropout: 0.15
  embedding_haste: 200

optimizer:
  lr: 0.0003

average: 0.3
