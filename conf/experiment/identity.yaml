# @package _global_
# Without a nonlinearity, three hidden layers do no better than none: both draw a straight line.
defaults:
  - override /data: moons
  - override /model: scratch

data:
  batch_size: 100

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.activation: identity,relu
      model.hidden_sizes: 32x32x32,[]
      seed: 0,1,2
