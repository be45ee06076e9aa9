"""The MLP from bare parameters: read it, edit it, train it with `model=scratch`."""

import torch
from torch import Tensor, nn

from mlplab.models.activations import ACTIVATIONS
from mlplab.models.builder import BiasInit, HiddenSizes, Init, Norm, layer_shapes
from mlplab.models.weights import choose, initial_weights

NORM_EPSILON = 1e-5  # nn.LayerNorm's


class ScratchMLP(nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden_sizes: HiddenSizes = (256,),
        activation: str = "relu",
        init: Init = "auto",
        bias_init: BiasInit = "auto",
        dropout: float = 0.0,
        norm: Norm = "none",
        seed: int | None = None,
    ) -> None:
        super().__init__()
        self.activation = choose("activation", activation, ACTIVATIONS).by_hand
        self.shapes = layer_shapes(in_features, hidden_sizes, out_features)
        self.dropout = dropout
        self.norm = norm
        weights = initial_weights(
            self.shapes, activation=activation, init=init, bias_init=bias_init, norm=norm, seed=seed
        )
        for layer in dict.fromkeys(name.split(".")[0] for name in weights):
            pair = [(part, weights[f"{layer}.{part}"]) for part in ("weight", "bias")]
            self.add_module(layer, nn.ParameterDict(pair))

    def forward(self, x: Tensor) -> Tensor:
        return self.layer_outputs(x)[-1]

    def layer_outputs(self, x: Tensor) -> list[Tensor]:
        """Every layer's output, [rows, neurons]. The last has no activation."""
        outputs = []
        x = x.flatten(1)
        for i in range(len(self.shapes)):
            weight, bias = self._parameters_of(f"linear{i}")
            x = x @ weight.T + bias
            if i < len(self.shapes) - 1:
                x = self._drop(self.activation(self._normalize(x, i)))
            outputs.append(x)
        return outputs

    def _normalize(self, x: Tensor, layer: int) -> Tensor:
        if self.norm == "none":
            return x
        weight, bias = self._parameters_of(f"norm{layer}")
        centred = x - x.mean(1, keepdim=True)
        variance = (centred**2).mean(1, keepdim=True)
        return centred / torch.sqrt(variance + NORM_EPSILON) * weight + bias

    def _drop(self, x: Tensor) -> Tensor:
        if not (self.training and self.dropout):
            return x
        keep = 1 - self.dropout
        return x * (torch.empty_like(x).bernoulli_(keep) / keep)

    def _parameters_of(self, layer: str) -> tuple[Tensor, Tensor]:
        return self.get_parameter(f"{layer}.weight"), self.get_parameter(f"{layer}.bias")
