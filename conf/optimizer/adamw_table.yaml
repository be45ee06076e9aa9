# What data=table chooses. A rate set in that recipe would also apply after optimizer=sgd.
defaults:
  - adamw

lr: 0.0015
weight_decay: 0.2
beta1: 0.5
beta2: 0.95
