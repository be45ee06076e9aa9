# @package _global_
# Optuna's tree-structured Parzen estimator. Its first batch is random.
defaults:
  - random

search:
  name: tpe
