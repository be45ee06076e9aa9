# @package _global_
# The MLP of Dive into Deep Learning, section 4.3, which keeps nn.Linear's biases.
defaults:
  - override /data: fashion_mnist
  - override /model: api

engine: autograd

data:
  val_fraction: 0.0

model:
  init: normal
  bias_init: uniform
