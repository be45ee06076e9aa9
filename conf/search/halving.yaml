# @package _global_
# Successive halving over the grid: the losers stop early, and the survivors go on.
search:
  name: halving
  first_epoch: null # of the first cut; null means a tenth of the epochs
  factor: 3 # each cut keeps one configuration in this many, to train this many times as long

hydra:
  mode: MULTIRUN
