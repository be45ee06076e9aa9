"""JAX: `jit` of `vmap` over learning rates of `scan` over batches. Writes nothing.

A sweep runs one process a core, which is faster here than one process with JAX's own threads.
"""

import sys
from functools import cache, partial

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


def adamw(state, grads, rate, decay=0.01):
    params, mean, square, steps = state
    steps += 1
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, grads)
    square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, square, grads)
    size, spread = rate / (1 - 0.9**steps), jax.lax.rsqrt(1 - 0.999**steps)

    def step(p, m, v):
        return p * (1 - decay * rate) - size * m / (jnp.sqrt(v) * spread + 1e-8)

    return jax.tree.map(step, params, mean, square), mean, square, steps


def train(width: int | str, activation: str) -> float:
    """The best validation accuracy."""
    update = {"sgd": sgd, "adamw": adamw, "adam": partial(adamw, decay=0)}[WORKLOAD.optimizer]

    def forward(params, x, running=None):
        """Also each BatchNorm's statistics: the batch's own, unless it is given `running` ones."""
        statistics = []
        for i, (weight, bias, *norm) in enumerate(params[:-1]):
            x = x @ weight.T + bias
            if norm:
                mean, variance = running[i] if running else (x.mean(0), x.var(0))
                x = (x - mean) * (jax.lax.rsqrt(variance + 1e-5) * norm[0]) + norm[1]
                statistics.append((mean, variance))
            x = getattr(jax.nn, activation)(x)
        return x @ params[-1][0].T + params[-1][1], statistics

    def loss(params, x, y):
        outputs, statistics = forward(params, x)
        labels = jax.nn.one_hot(y, WORKLOAD.classes)
        return -(jax.nn.log_softmax(outputs) * labels).sum(1).mean(), statistics

    def epoch(carried, rate, batches, x, y, val_x, val_y):
        def step(carried, rows):
            state, running = carried
            grads, found = jax.grad(loss, has_aux=True)(state[0], x[rows], y[rows])
            running = jax.tree.map(lambda old, new: 0.9 * old + 0.1 * new, running, found)
            return (update(state, grads, rate), running), None

        (state, running), _ = jax.lax.scan(step, carried, batches)
        return (state, running), (forward(state[0], val_x, running)[0].argmax(1) == val_y).mean()

    run = jax.jit(jax.vmap(epoch, in_axes=(0, 0, *[None] * 5)), donate_argnums=0)
    random, rates = np.random.default_rng(0), np.float32(WORKLOAD.rates)
    params = [
        [np.float32(random.uniform(-1, 1, (len(rates), *s)) / s[-1] ** 0.5) for s in [(o, i), (o,)]]
        for i, o in WORKLOAD.shapes(width)
    ]
    running = []
    for layer in params[:-1] if WORKLOAD.batch_norm else []:
        layer += [np.ones_like(layer[1]), np.zeros_like(layer[1])]
        running.append((np.zeros_like(layer[1]), np.ones_like(layer[1])))
    state = (params,)
    if update is not sgd:
        zeros = jax.tree.map(np.zeros_like, params)
        state = params, zeros, zeros, np.zeros_like(rates)
    state = state, running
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
