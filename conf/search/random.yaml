# @package _global_
search:
  name: random
  trials: 48 # configurations to try; seeds and folds repeat each of them
  batch: 16 # how many are proposed at a time, and so can train together
  seed: 0

hydra:
  mode: MULTIRUN
