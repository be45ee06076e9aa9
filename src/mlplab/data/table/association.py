"""How closely one column fixes another. Nothing here depends on the order of a file's rows."""

import numpy as np

from mlplab.data.table.frame import Cells, Ints, Text
from mlplab.seeds import split_order

_SAMPLE = 3000


def some_of(rows: Ints) -> Ints:
    """A sample, shuffled: in a file that is sorted by a column, neighbours would agree on it."""
    rows = rows[:: 1 + len(rows) // (10 * _SAMPLE)]
    return rows[split_order(0, "sample", len(rows))[:_SAMPLE]]


def unexplained(cells: Cells, by: Cells, rows: Ints) -> float:
    """How much rows that are alike in `by` differ in `cells`: 0 if never, about 1 if by chance."""
    keys = (by.codes if isinstance(by, Text) else by)[rows]
    order = np.argsort(keys, kind="stable")
    # Neighbouring numbers are alike, and neighbouring categories are not.
    alike = np.diff(keys[order]) == 0 if isinstance(by, Text) else np.ones(len(rows) - 1, bool)
    if isinstance(cells, Text):
        codes = cells.codes[rows][order]
        counts = np.bincount(codes)
        chance = 1 - np.square(counts).sum() / len(rows) ** 2
        boundaries = 0 if isinstance(by, Text) else np.count_nonzero(counts) - 1
        found = np.count_nonzero(np.diff(codes)[alike]) - boundaries
        enough = alike.sum() * chance >= 10 + boundaries
    else:
        values = cells[rows][order]
        ranks = np.searchsorted(np.sort(values), values)
        chance, found = 2 * ranks.var(), np.square(np.diff(ranks)[alike]).sum()
        enough = alike.sum() >= 20 and chance > 0
    return float(found / (alike.sum() * chance)) if enough else 1.0
