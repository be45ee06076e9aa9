# @package _global_
defaults:
  - spirals

data:
  _target_: mlplab.data.Moons
  noise: 0.1

model:
  hidden_sizes: [32]

trainer:
  max_epochs: 30
