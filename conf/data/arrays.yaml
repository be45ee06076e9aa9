# @package _global_
defaults:
  - override /optimizer: adamw_arrays
  - override /schedule: cosine

data:
  _target_: mlplab.data.Arrays
  path: null # a .npz file
  task: auto # auto, classification or regression
  inputs: null # the name of the inputs' array; null finds x, data, images and the like
  target: null # the name of the labels' array; null finds y, target, labels and the like
  group: null # the name of an array whose equal values stay in one split; null finds `groups`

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
