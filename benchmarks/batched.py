"""The batched stepper beside the vmap baseline or, with --gpu, on a GPU. See docs/speed.md."""

import argparse
import os

from timing import HERE, run_baseline, run_mlplab
from workloads import WORKLOADS, write_table

OWN = ["model._target_=own_mlp.OwnMLP", "engine=stacked"]
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("workloads", nargs="*", default=[w for w in WORKLOADS if w != "single"])
parser.add_argument("--gpu", action="store_true")
args = parser.parse_args()
os.environ["PYTHONPATH"] = os.pathsep.join([str(HERE), os.environ.get("PYTHONPATH", "")])
os.environ["BENCHMARK_DEVICE"] = "cuda" if args.gpu else "cpu"
write_table()

for name in args.workloads:
    overrides = [line for line in WORKLOADS[name].overrides if "dropout" not in line]
    if args.gpu:
        ours, rival = run_mlplab(overrides, "gpu"), "JAX"
    else:
        ours, rival = run_mlplab([line for line in overrides if "engine" not in line] + OWN), "vmap"
    theirs = run_baseline(rival, name)
    print(
        f"{name:14}mlplab {ours.seconds:5.1f} s  {rival} {theirs.seconds:5.1f} s  "
        f"{theirs.seconds / ours.seconds:.2f}x  "
        f"val/acc {ours.accuracy:.3f} and {theirs.accuracy:.3f}",
        flush=True,
    )
