# @package _global_
# Unlike networks, each trained on five folds of your table, and then blended.
defaults:
  - _self_
  - /candidate: ramps
  - override /data: table

data:
  folds: 5

model:
  dropout: 0.05
  embedding_haste: 30

optimizer:
  lr: 0.002

trainer:
  max_epochs: 80

average: 0.15
patience: 20
ensemble: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      candidate: ramps,fine,slow,normed,waves,ripples,smooth,small
