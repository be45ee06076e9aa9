# @package _global_
defaults:
  - spirals

data:
  _target_: mlplab.data.Moons
  noise: 0.1
  version: 2 # 1 draws the points that mlplab 0.2.0 drew

model:
  hidden_sizes: [32]

trainer:
  max_epochs: 30
