name: constant
warmup: 0.0 # share of all steps over which the rate rises from zero
