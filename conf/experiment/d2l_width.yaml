# @package _global_
# The book's exercise on width: how many hidden units does its MLP need?
defaults:
  - d2l_scratch

data:
  val_fraction: 0.1

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.hidden_sizes: 4,16,64,256,512
