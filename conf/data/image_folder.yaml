# @package _global_
defaults:
  - override /optimizer: adamw
  - override /schedule: cosine

data:
  _target_: mlplab.data.ImageFolder
  path: null # a folder that holds a folder for each class, or train, val and test folders that do
  size: null # pixels a side, or [height,width]; null keeps one small size, and otherwise means 32
  channels: null # 1 or 3; null means 1 if every image is grey
  group: null # `folder`, or a regular expression: images that share it stay in one split

  test_fraction: 0.2 # unless the data has a test set
  val_fraction: 0.1 # of the rows that are not test rows, unless the data has a validation set
  folds: null # cross-validate, in place of val_fraction
  fold: null # train only this fold, counted from 0
  stratify: true
  split_seed: 0
  train_fraction: null # train on this share of the training rows; null means all
  label_noise: null # give this share of the training rows a wrong label

  batch_size: null # null suits the number of rows
  standardize: true
  shift: 0 # move each training image by up to this many pixels
  flip: false # mirror half of the training images
  edges: false # give the network each image's edges too, as further channels

model:
  hidden_sizes: [256]
  init: xavier

trainer:
  max_epochs: null # null suits the number of rows

monitor: auto
