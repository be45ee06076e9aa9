name: step
warmup: 0.0 # share of all steps over which the rate rises from zero
step_size: null # epochs between drops; null means a third of them
gamma: 0.1 # each drop multiplies the rate by this
