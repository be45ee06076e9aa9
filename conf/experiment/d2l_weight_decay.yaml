# @package _global_
# Weight decay. On few rows a network learns them by heart, and its validation loss climbs.
# Some decay holds that loss down, and too much stops the learning.
defaults:
  - override /data: fashion_mnist
  - override /optimizer: sgd

data:
  train_fraction: 0.02
  batch_size: 64

trainer:
  max_epochs: 200

monitor: val/loss
checkpoint: last # the best epoch would hide the overfitting

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer.weight_decay: 0,0.001,0.01,0.1
