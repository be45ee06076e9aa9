# @package _global_
# The book's exercise on initial weights. They matter little with one hidden layer, so this has three.
defaults:
  - d2l_scratch

data:
  val_fraction: 0.1

model:
  hidden_sizes: [64, 64, 64]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.init: normal,xavier,kaiming,ones
