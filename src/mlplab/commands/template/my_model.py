"""A model to edit. conf/model/residual.yaml names it, and gives its arguments."""

from torch import Tensor, nn


class Residual(nn.Module):
    """mlplab passes `in_features` and `out_features`, which it takes from the data."""

    def __init__(self, in_features: int, out_features: int, units: int, blocks: int) -> None:
        super().__init__()
        self.first = nn.Linear(in_features, units)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.ReLU(), nn.Linear(units, units)) for _ in range(blocks)
        )
        self.last = nn.Sequential(nn.ReLU(), nn.Linear(units, out_features))

    def forward(self, x: Tensor) -> Tensor:
        """From a batch of scaled inputs to logits or, in a regression, to numbers."""
        x = self.first(x.flatten(1))
        for block in self.blocks:
            x = x + block(x)
        return self.last(x)
