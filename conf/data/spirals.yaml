# @package _global_
data:
  _target_: mlplab.data.Spirals
  rows: 1000 # for training and validation; as many again for testing
  noise: 0.05
  version: 2 # 1 draws the points that mlplab 0.2.0 drew
  batch_size: 32
  val_fraction: 0.2
  split_seed: 0
  standardize: true

model:
  hidden_sizes: [64, 64]

trainer:
  max_epochs: 200
