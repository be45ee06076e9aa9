name: one_cycle
warmup: 0.3 # share of all steps before the peak, which is optimizer.lr
