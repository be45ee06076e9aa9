# @package _global_
data:
  _target_: mlplab.data.Xor
  batch_size: 4
  standardize: true
  train_fraction: null # train on this share of the training rows; null means all
  label_noise: null # give this share of the training rows a wrong label

model:
  hidden_sizes: [16]

trainer:
  max_epochs: 200
