# @package _global_
# The book's exercise on depth: do more hidden layers help?
defaults:
  - d2l_scratch

data:
  val_fraction: 0.1

model:
  init: kaiming # the book's N(0, 0.01) stalls a deep network, as d2l_init shows

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.hidden_sizes: '[],64,64x64,64x64x64x64'
