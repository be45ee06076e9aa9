# What data=arrays chooses. A rate set in that recipe would also apply after optimizer=sgd.
defaults:
  - adamw

lr: 0.003
