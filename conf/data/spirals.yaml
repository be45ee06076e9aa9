# @package _global_
data:
  _target_: mlplab.data.Spirals
  rows: 1000 # for training and validation; as many again for testing
  noise: 0.05
  version: 2 # 1 draws the points that mlplab 0.2.0 drew
  batch_size: 32
  val_fraction: 0.2
  split_seed: 0
  folds: null # cross-validate, in place of val_fraction
  fold: null # train only this fold, counted from 0
  stratify: null # true balances the classes; null does so only for folds and groups
  group_path: null # a .npy file of groups, each of which stays in one split
  train_fraction: null # train on this share of the training rows; null means all
  label_noise: null # give this share of the training rows a wrong label
  standardize: true

model:
  hidden_sizes: [64, 64]

trainer:
  max_epochs: 200
