# @package _global_
# A first sweep that needs no download.
defaults:
  - override /data: spirals

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.hidden_sizes: 8,64,32x32,64x64
      model.activation: relu,tanh,sigmoid
      optimizer.lr: 0.03,0.1,0.3
