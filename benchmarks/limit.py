"""The machine's float32 rate on a 2048-square matmul, with every core busy. Prints FLOP/s."""

import json
import time

import torch
from workloads import CORES, on_every_core

SIDE = 2048
KERNELS = {
    "torch.matmul": torch.matmul,
    "oneDNN": lambda a, b: torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], ""),
}


def rate(kernel: str) -> float:
    a, b = torch.randn(2, SIDE, SIDE)
    KERNELS[kernel](a, b)
    started, count = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < 2:
        KERNELS[kernel](a, b)
        count += 1
    return 2 * SIDE**3 * count / seconds


torch.set_num_threads(1)
print(json.dumps({k: sum(on_every_core(rate, [(k,)] * len(CORES))) for k in KERNELS}))
