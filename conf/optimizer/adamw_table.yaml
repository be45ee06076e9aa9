# What data=table chooses. A rate set in that recipe would also apply after optimizer=sgd.
defaults:
  - adamw

lr: 0.0012
weight_decay: 0.1
beta2: 0.95
