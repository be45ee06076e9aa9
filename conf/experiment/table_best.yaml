# @package _global_
# Unlike networks, each trained on seven folds of your table, and then blended.
defaults:
  - _self_
  - /candidate: ramps
  - override /data: table

data:
  folds: 7

model:
  embedding_jumps: 0
  embedding_haste: 30

optimizer:
  lr: 0.002
  weight_decay: 0.1

patience: 20
ensemble: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      candidate: ramps,fine,sparse,normed,waves,ripples,smooth
