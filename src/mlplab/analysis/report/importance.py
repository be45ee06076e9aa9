"""Permutation importance: how much worse a model gets when one column's values are shuffled."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from mlplab import scores
from mlplab.data.info import Split
from mlplab.data.splits import Rows
from mlplab.figures.names import input_columns
from mlplab.figures.predictions import importance_bars
from mlplab.figures.style import Captioned
from mlplab.inference.predictor import Predictor

_SHUFFLES, _MOST_SHUFFLED, _MOST_DRAWN = 5, 60, 20
_FEWEST_ROWS, _MOST_ROWS = 200, 2000
_WORK = 3e10  # rows times parameters, over all shuffles: about a second


def importance_figures(
    model: Predictor, splits: Mapping[Split, Rows], *, folded: bool
) -> Iterator[Captioned]:
    """For rows of several columns, and not for images."""
    if len(model.info.input_shape) > 1:
        return
    columns = input_columns(model.info)
    split: Split = "val" if model.info.rows["val"] else "test"
    if len(columns) < 2 or len(splits[split].y) < 2:
        return
    parameters = sum(weight.numel() for weight in model.parameters())
    affordable = _WORK / (parameters * _SHUFFLES * min(len(columns), _MOST_SHUFFLED))
    count = int(np.clip(affordable, _FEWEST_ROWS, _MOST_ROWS))
    generator = torch.Generator().manual_seed(0)
    x, y = splits[split].take(torch.randperm(len(splits[split].y), generator=generator)[:count])
    truth = model.objective.truth(y).numpy()
    metric, error = ("log loss", scores.log_loss) if model.classes else ("RMSE", scores.rmse)
    orders = [torch.randperm(len(y), generator=generator) for _ in range(_SHUFFLES)]

    def error_with(inputs: slice, order: Tensor) -> float:
        shuffled = x.clone()
        shuffled[:, inputs] = x[order, inputs]
        return error(model.mean(lambda _: shuffled).numpy(), truth)

    names = list(columns) if len(columns) <= _MOST_SHUFFLED else _most_felt(model, x, columns)
    intact = error(model.mean(lambda _: x).numpy(), truth)
    rises = np.array([[error_with(columns[n], order) for order in orders] for n in names]) - intact
    top = np.argsort(-rises.mean(1), kind="stable")[:_MOST_DRAWN]

    rows = f"{len(y):,} {'validation' if split == 'val' else 'test'} rows"
    if folded:
        rows += " of the first fold, with that fold's networks"
    caption = (
        f"How much worse the model gets when a column is shuffled, on {rows}. Bars are one "
        f"standard deviation over {_SHUFFLES} shuffles. Columns that say the same hide each other."
    )
    if len(names) < len(columns):
        caption += f" Only the {len(names)} that most sway the outputs were shuffled."
    if len(top) < len(columns):
        caption += f" The top {len(top)} of {len(columns):,} columns are drawn."
    panel = importance_bars([names[i] for i in top], rises[top], metric)
    yield Captioned("importance", "Which columns matter", caption, [panel])


def _most_felt(model: Predictor, x: Tensor, columns: Mapping[str, slice]) -> list[str]:
    """By the gradient, which takes one pass however many columns there are."""
    rows = x.float().clone().requires_grad_()
    with torch.enable_grad():
        outputs = model.mean(lambda _: rows)
        # Probabilities add up to 1, so their sum has no gradient. That of their squares has.
        total = outputs.square().sum() if model.classes else outputs.sum()
        [gradient] = torch.autograd.grad(total, rows)
    felt = (gradient * (rows - rows.roll(1, 0))).detach().abs().mean(0).numpy()
    return sorted(columns, key=lambda name: -felt[columns[name]].sum())[:_MOST_SHUFFLED]
