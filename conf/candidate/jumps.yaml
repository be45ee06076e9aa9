# @package _global_
# For experiment=table_best: steep ramps at thresholds, and gains that pick out the useful inputs.
model:
  activation: relu
  norm: layer
  embedding_jumps: 128
  embedding_dropout: 0.3
  embedding_haste: 100

optimizer:
  lr: 0.001

average: 0.3
