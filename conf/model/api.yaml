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
embedding_size: 8 # ramps or cosines for each number; fewer if that would make over 512 in all
embedding_jumps: 0 # up to this many more ramps, steep ones, where the target jumps; at most 128
embedding_dropout: 0.0 # the share of the embedding's outputs to drop
embedding_frequency: 0.3 # how fast the cosines vary at first
embedding_haste: null # its gains learn this many times as fast; null is 60, or 1 with SGD
