# @package _global_
defaults:
  - fashion_mnist@data

data:
  _target_: mlplab.data.CIFAR10

# 3,072 correlated inputs make SGD unstable at the usual 0.1.
optimizer:
  lr: 0.01
