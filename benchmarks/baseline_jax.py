"""JAX: `jit` of `vmap` over learning rates of `scan` over batches. Writes nothing.

A sweep runs one process a core, which is faster here than one process with JAX's own threads.
"""

import sys
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from workloads import (
    TRAIN_ROWS,
    WORKLOADS,
    load_data,
    on_every_core,
    report,
)

WORKLOAD = WORKLOADS[sys.argv[1]]
DATA = load_data(WORKLOAD)


@cache
def on_device() -> list[jax.Array]:
    return [jnp.asarray(array) for array in DATA]


def sgd(state, grads, rate):
    return (jax.tree.map(lambda p, g: p - rate * g, state[0], grads),)


def adamw(state, grads, rate):
    params, mean, square, steps = state
    steps += 1
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, grads)
    square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, square, grads)
    size, spread = rate / (1 - 0.9**steps), jax.lax.rsqrt(1 - 0.999**steps)

    def step(p, m, v):
        return p * (1 - 0.01 * rate) - size * m / (jnp.sqrt(v) * spread + 1e-8)

    return jax.tree.map(step, params, mean, square), mean, square, steps


def train(width: int | str, activation: str) -> float:
    """The best validation accuracy."""
    update = {"sgd": sgd, "adamw": adamw}[WORKLOAD.optimizer]

    def forward(params, x):
        for weight, bias in zip(params[:-2:2], params[1:-2:2], strict=True):
            x = getattr(jax.nn, activation)(x @ weight.T + bias)
        return x @ params[-2].T + params[-1]

    def loss(params, x, y):
        labels = jax.nn.one_hot(y, WORKLOAD.classes)
        return -(jax.nn.log_softmax(forward(params, x)) * labels).sum(1).mean()

    def epoch(state, rate, batches, x, y, val_x, val_y):
        def step(state, rows):
            return update(state, jax.grad(loss)(state[0], x[rows], y[rows]), rate), None

        state, _ = jax.lax.scan(step, state, batches)
        return state, (forward(state[0], val_x).argmax(1) == val_y).mean()

    run = jax.jit(jax.vmap(epoch, in_axes=(0, 0, *[None] * 5)), donate_argnums=0)
    random, rates = np.random.default_rng(0), np.float32(WORKLOAD.rates)
    shapes = [shape for i, o in WORKLOAD.shapes(width) for shape in [(o, i), (o,)]]
    params = [np.float32(random.uniform(-1, 1, (len(rates), *s)) / s[-1] ** 0.5) for s in shapes]
    state = (params,)
    if update is adamw:
        zeros = [np.zeros_like(p) for p in params]
        state = params, zeros, zeros, np.zeros_like(rates)
    best, size = 0.0, WORKLOAD.batch_size
    for _ in range(WORKLOAD.epochs):
        # scan needs equal batches, so the short last one is dropped.
        batches = random.permutation(TRAIN_ROWS)[: TRAIN_ROWS // size * size].reshape(-1, size)
        state, accuracies = run(state, rates, batches, *on_device())
        best = max(best, float(np.max(np.asarray(accuracies))))
    return best


if len(WORKLOAD.networks) == 1:
    report([train(*WORKLOAD.networks[0])])
else:
    report(on_every_core(train, WORKLOAD.networks))
