# @package _global_
# Dropout. On few rows it raises the training loss and lowers the validation loss.
defaults:
  - override /data: fashion_mnist
  - override /optimizer: sgd

data:
  train_fraction: 0.05
  batch_size: 64

model:
  hidden_sizes: [256, 256]

trainer:
  max_epochs: 60

monitor: val/loss
checkpoint: last # the best epoch would hide the overfitting

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.dropout: '0,0.2,[0.2,0.5],0.5'
