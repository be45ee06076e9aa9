# @package _global_
# Fashion-MNIST with no augmentation. The settings were chosen on a validation split, so this trains
# on all 60,000 rows. To change them, set data.val_fraction=0.1 first.
defaults:
  - override /data: fashion_mnist
  - override /optimizer: adamw
  - override /schedule: one_cycle

data:
  val_fraction: 0.0
  standardize: true

model:
  hidden_sizes: [512, 512]
  activation: gelu
  norm: layer
  dropout: 0.3

optimizer:
  lr: 0.0065
  weight_decay: 0.024

loss:
  label_smoothing: 0.1

trainer:
  max_epochs: 40
