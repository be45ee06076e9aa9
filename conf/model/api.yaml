_target_: mlplab.models.ApiMLP
hidden_sizes: [256] # hidden layers only: [256,128], 256x128, 256 or []
activation: relu # relu, sigmoid, tanh, gelu, leaky_relu, silu, identity
init: auto # auto (suits the activation), kaiming, xavier, normal, ones
bias_init: auto # auto (ones with init=ones, else zeros), zeros, uniform, ones
dropout: 0.0
norm: none # none or layer
