# @package _global_
defaults:
  - override /optimizer: adamw_table

data:
  _target_: mlplab.data.Table
  path: null # a CSV, TSV, Parquet or xlsx file
  target: null # the column to predict, or several columns of numbers: [a,b]
  task: auto # auto, classification or regression

  drop: [] # columns to leave out
  keep: [] # columns to use as they are, even if they look like identifiers or have extreme values
  categorical: [] # columns whose numbers are codes, not quantities
  max_categories: null # how many of a column's commonest categories get an input; null suits the rows

  test_path: null # a separate test file, in place of test_fraction
  test_fraction: 0.2 # 0 holds out no test rows
  val_fraction: 0.1 # of the rows that are not test rows
  folds: null # cross-validate, in place of val_fraction
  fold: null # train only this fold, counted from 0
  group: null # a column whose equal values stay on one side of every split
  time: null # a column of dates or numbers: validate and test on the latest rows
  duplicates: together # copies and rows that share an identifier: together (on one side) or anywhere
  split_seed: 0
  train_fraction: null # train on this share of the training rows; null means all
  label_noise: null # give this share of the training rows a wrong label

  # null leaves each of these to the file.
  header: null # false if the first row holds data; columns are then named 0, 1, 2 and so on
  encoding: null # such as cp1251 or shift_jis
  delimiter: null # comma, semicolon, tab, pipe or space
  decimal: null # point or comma
  date_order: null # dmy or mdy
  sheet: null
  missing: [] # more spellings of a missing value, such as [-999,unknown]

  batch_size: null # null suits the number of rows
  standardize: true
  version: 2 # 1 prepares the table as mlplab 0.3.0 did

model:
  hidden_sizes: [128, 128]
  activation: silu
  dropout: 0.05
  embedding: piecewise_linear
  embedding_jumps: 128
  init: xavier # Kaiming's larger weights fit noise on small tables

trainer:
  max_epochs: null # null suits the number of rows

average: 0.25
checkpoint: auto # least_loss for classes, unless you name a monitor
monitor: auto # val/acc; val/balanced_acc where classes are uneven; val/rmse for regression
