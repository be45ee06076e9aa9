"""The batched stepper on a GPU, beside JAX on the same GPU. See docs/scaling.md."""

import os
import sys

from timing import run_baseline, run_mlplab
from workloads import WORKLOADS, write_table

os.environ["BENCHMARK_DEVICE"] = "cuda"
write_table()
run_mlplab(["data=xor"])  # so that the kernels are compiled
for name in sys.argv[1:] or WORKLOADS:
    overrides = WORKLOADS[name].overrides
    timings = {"GPU": run_mlplab(overrides, "gpu"), "JAX on the GPU": run_baseline("JAX", name)}
    timings["CPU"] = run_mlplab(overrides)
    cells = (f"{key} {t.seconds:5.1f} s ({t.accuracy:.3f})" for key, t in timings.items())
    print(f"{name:14}", *cells, sep="  ", flush=True)
