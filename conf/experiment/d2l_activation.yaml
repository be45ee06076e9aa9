# @package _global_
# The book's exercise on activations: which suits its recipe?
defaults:
  - d2l_scratch

data:
  val_fraction: 0.1

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.activation: relu,tanh,sigmoid,identity
