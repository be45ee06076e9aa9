# @package _global_
# Successive halving over the grid: the losers stop early, and the survivors go on.
search:
  name: halving
  first_epoch: null # of the first cut; null means a tenth of the epochs
  factor: 3 # 3 keeps the best third at each cut, and makes the next cut at 3 times the epoch

hydra:
  mode: MULTIRUN
