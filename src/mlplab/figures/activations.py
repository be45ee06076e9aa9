"""Activations beside their gradients."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from mlplab.figures.style import panels, styled


@styled()
def activation_curves(x: np.ndarray, curves: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    figure, grid = panels(len(curves), size=(2.6, 2.3), columns=4)
    for axes, (name, (values, gradients)) in zip(grid, curves.items(), strict=True):
        axes.plot(x, values, label="output")
        axes.plot(x, gradients, label="gradient", linestyle="--")
        # Rectifiers reach 8, beside which no gradient could be read.
        axes.set(title=name, xlabel="x", ylim=(-1.2, 2.2))
        axes.grid()
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
