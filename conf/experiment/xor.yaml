# @package _global_
# The smallest task that needs a hidden layer, on the model whose code you can read and edit.
defaults:
  - override /data: xor
  - override /model: scratch

model:
  hidden_sizes: [4]
  activation: tanh

optimizer:
  lr: 0.5
