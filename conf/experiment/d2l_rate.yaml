# @package _global_
# The book's exercise on the learning rate: from too timid to too bold.
defaults:
  - d2l_scratch

data:
  val_fraction: 0.1

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer.lr: 0.01,0.1,0.3,3.0
