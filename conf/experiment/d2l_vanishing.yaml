# @package _global_
# Vanishing gradients. A sigmoid's slope is at most a quarter, so little gradient reaches the first
# layers of a deep network, and it stays at chance. With ReLU it learns at every depth.
defaults:
  - override /data: fashion_mnist
  - override /optimizer: sgd

model:
  width: 64

trainer:
  max_epochs: 5

watch: true # TensorBoard then shows each layer's gradients

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.activation: sigmoid,relu
      model.depth: 1,3,8
