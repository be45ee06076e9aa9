# @package _global_
# The MLP of Dive into Deep Learning (Zhang, Lipton, Li and Smola), section 4.2.
defaults:
  - override /data: fashion_mnist
  - override /model: scratch

engine: autograd

data:
  val_fraction: 0.0

model:
  init: normal
  bias_init: zeros
