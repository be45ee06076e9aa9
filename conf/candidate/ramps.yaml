# @package _global_
# For experiment=table_best: the best single guess.
model:
  hidden_sizes: [128, 128, 128]
  embedding_size: 16
  embedding_jumps: 128
