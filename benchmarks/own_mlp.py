"""The workloads' network as a user's own model, for which mlplab has no kernels."""

from torch import nn

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}


class OwnMLP(nn.Sequential):
    def __init__(self, in_features, out_features, hidden_sizes, activation):
        layers = [nn.Flatten()]
        for inputs, outputs in zip([in_features, *hidden_sizes], hidden_sizes, strict=False):
            layers += [nn.Linear(inputs, outputs), ACTIVATIONS[activation]()]
        super().__init__(*layers, nn.Linear(hidden_sizes[-1], out_features))
