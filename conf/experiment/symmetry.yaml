# @package _global_
# Neurons that start out equal get equal gradients and stay equal, so eight do the work of one.
# `mlplab explain run` on each trial counts its distinct neurons.
defaults:
  - override /data: circles
  - override /model: scratch

data:
  batch_size: 100

model:
  hidden_sizes: [8]
  activation: tanh

optimizer:
  lr: 0.5

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.init: ones,xavier
