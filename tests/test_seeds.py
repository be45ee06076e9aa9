"""The random streams, and the arithmetic that they are made with."""

import math

import numpy as np
import pytest
import torch

from mlplab import portable
from mlplab.models.dropout import kept_units
from mlplab.seeds import Stream, split_order, stream_seed


@pytest.mark.parametrize("count", [0, 1, 2, 3, 10, 1000, 60_000])
def test_a_split_is_the_shuffle_that_stored_runs_used(count):
    for seed in range(5):
        generator = torch.Generator().manual_seed(stream_seed(seed, "split"))
        expected = torch.randperm(count, generator=generator)
        assert split_order(seed, "split", count).tolist() == expected.tolist()


def test_normal_draws_are_normal_and_independent():
    draws = torch.from_numpy(Stream(0, "test").normal(400, 501)).flatten().double()
    below = torch.special.ndtr(draws.sort().values)
    assert (below - torch.linspace(0, 1, len(draws))).abs().max() < 1.63 / len(draws) ** 0.5
    assert draws.abs().max() > 4
    for lag in (1, 2, 2**15, 2**16):
        assert (draws[lag:] * draws[:-lag]).mean().abs() < 0.01


def test_every_order_is_equally_likely():
    orders = [tuple(Stream(0, "test", epoch).permutation(3)) for epoch in range(6000)]
    assert [orders.count(order) for order in set(orders)] == pytest.approx([1000] * 6, abs=100)


def test_dropout_keeps_its_share_and_no_two_units_or_keys_go_together():
    places = torch.arange(200_000, dtype=torch.int32)
    first, second = (
        kept_units(torch.tensor(key, dtype=torch.int32), places, 0.3).double() - 0.7
        for key in (7, 7 + portable.MIX[0])
    )
    assert first.mean().abs() < 0.004
    assert (first * second).mean().abs() < 0.002
    for lag in (1, 2, 16, 256, 65_536):
        assert (first[lag:] * first[:-lag]).mean().abs() < 0.002


def test_the_portable_functions_are_accurate():
    x = np.linspace(-math.pi / 2, math.pi / 2, 1001)
    assert portable.sin(x) == pytest.approx(np.sin(x), abs=5e-16)
    turns = np.linspace(-2, 2, 1001, dtype=np.float32)
    for found, function in zip(portable.on_circle(turns), (np.cos, np.sin), strict=True):
        assert found == pytest.approx(function(math.tau * turns.astype(float)), abs=1e-6)
    x = np.geomspace(2**-24, 1, 1001, dtype=np.float32)
    assert portable.log(x) == pytest.approx(np.log(x.astype(float)), rel=3e-7, abs=2e-7)
    assert portable.total(x) == pytest.approx(math.fsum(x), rel=1e-15)
