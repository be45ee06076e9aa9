# @package _global_
# Run this with `mlplab train experiment=first`. Copy the file to start another experiment.
# Commands that load your model again, such as `mlplab predict`, need --trust.
defaults:
  - override /data: spirals
  - override /model: residual
  - override /optimizer: adamw

name: first

trainer:
  max_epochs: 30

hydra:
  mode: MULTIRUN
  sweeper:
    params: # every combination of these is trained
      model.blocks: 1,3
      optimizer.lr: 0.003,0.03
