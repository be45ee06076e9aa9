_target_: mlplab.models.ApiMLP
hidden_sizes: [256] # hidden layers only: [256,128], 256x128, 256 or []
width: null # with depth, another way to give hidden_sizes
depth: null
activation: relu # `mlplab explain activations` lists the others
init: auto # auto (suits the activation), kaiming, xavier, lecun, orthogonal, normal, ones
init_scale: 1.0 # multiplies the initial weights
bias_init: auto # auto (ones with init=ones, else zeros), zeros, uniform, ones
dropout: 0.0 # one rate, or a list with a rate for each hidden layer
norm: none # none, layer or batch
embedding: none # of inputs that are numbers: none, scale, piecewise_linear or periodic
embedding_size: null # ramps or cosines for each number; null is 16, or fewer on a wide table
embedding_frequency: 0.3 # how fast the cosines vary at first
embedding_haste: null # its gains learn this many times as fast; null is 60, or 1 with SGD
