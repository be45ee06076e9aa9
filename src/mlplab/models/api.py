"""The MLP from torch's own layers."""

from torch import nn

from mlplab.models.activations import ACTIVATIONS
from mlplab.models.builder import BiasInit, HiddenSizes, Init, Norm, layer_shapes
from mlplab.models.weights import choose, initial_weights


class ApiMLP(nn.Sequential):
    """Flatten, then Linear, LayerNorm, activation and Dropout per hidden layer, then Linear."""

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
        make_activation = choose("activation", activation, ACTIVATIONS).module
        shapes = layer_shapes(in_features, hidden_sizes, out_features)
        self.add_module("flatten", nn.Flatten())
        for i, (outputs, inputs) in enumerate(shapes):
            self.add_module(f"linear{i}", nn.Linear(inputs, outputs, device="meta"))
            if i == len(shapes) - 1:
                break
            if norm == "layer":
                self.add_module(f"norm{i}", nn.LayerNorm(outputs))
            self.add_module(f"activation{i}", make_activation())
            if dropout:
                self.add_module(f"dropout{i}", nn.Dropout(dropout))
        weights = initial_weights(
            shapes, activation=activation, init=init, bias_init=bias_init, norm=norm, seed=seed
        )
        self.load_state_dict(weights, assign=True)

    def __getitem__(self, index: int | slice) -> nn.Module:  # type: ignore[override]
        # nn.Sequential would build a slice by calling this class with other arguments.
        return nn.Sequential(*self)[index]
