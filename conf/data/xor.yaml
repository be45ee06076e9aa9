# @package _global_
data:
  _target_: mlplab.data.Xor
  batch_size: 4
  standardize: true

model:
  hidden_sizes: [16]

trainer:
  max_epochs: 200
