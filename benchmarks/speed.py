"""mlplab beside its baselines and the matmul limit, as whole processes. See docs/speed.md."""

import argparse
import json
import os
from statistics import median

from timing import HERE, Timing, run, run_baseline, run_mlplab
from workloads import WORKLOADS, write_table

BASELINES = ["Stock", "Loop", "vmap", "JAX", "batched"]
RIVALS = {"single": ["Stock", "Loop", "JAX"], "textbook": ["JAX"]}
# How many times faster than JAX each should be.
TARGETS = {
    "single": 1.3,
    "wide": 2,
    "narrow": 2.5,
    "wide-adamw": 1.8,
    "narrow-adamw": 2,
    "textbook": 1.8,
    "table": 2,
}
HALVING_TARGET = 5  # on wide, against JAX's full grid
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}
# The batched stepper, which a model of the user's own gets.
OWN_MODEL = ["model._target_=own_mlp.OwnMLP", "engine=stacked"]


def compare(workload: str, repeats: int, rates: dict[str, float], without: list[str]) -> None:
    overrides = WORKLOADS[workload].overrides
    rivals = RIVALS.get(workload, ["Loop", "vmap", "batched", "JAX"])
    runs: dict[str, list[Timing]] = {n: [] for n in ["mlplab", *rivals] if n not in without}
    for _ in range(repeats):  # in turns, so that a slow spell of the machine hits everyone
        runs["mlplab"].append(run_mlplab(overrides))
        if workload == "wide":
            runs.setdefault("halving", []).append(run_mlplab([*overrides, "search=halving"]))
        for name in filter(runs.__contains__, rivals):
            if name == "batched" and not runs[name]:
                built_in = "engine", "model.dropout", "model.embedding"
                shared = [line for line in overrides if not line.startswith(built_in)]
                runs[name].append(run_mlplab([*shared, *OWN_MODEL]))
            elif name == "JAX" or not runs[name]:  # the others are far behind, and run once
                runs[name].append(run_baseline(name, workload))
    seconds = {name: median(t.seconds for t in timings) for name, timings in runs.items()}
    ours = seconds["mlplab"]

    print(f"\n{workload}")
    for name, timings in runs.items():
        each = " ".join(f"{timing.seconds:.1f}" for timing in timings)
        print(f"  {name:8}{seconds[name]:7.1f} s  val/acc {timings[0].accuracy:.4f}  ({each})")
    for name, target in {"mlplab": TARGETS[workload], "halving": HALVING_TARGET}.items():
        if name in seconds and "JAX" in seconds:
            ratio = seconds["JAX"] / seconds[name]
            verdict = "met" if ratio >= target else "MISSED"
            print(f"  {name} is {ratio:.2f}x JAX: target {target}x, {verdict}")
    if "batched" in seconds and "vmap" in seconds:
        print(
            f"  the batched stepper is {seconds['vmap'] / seconds['batched']:.2f}x vmap: target 1x"
        )
    for kernel, rate in rates.items():
        limit = WORKLOADS[workload].flops / rate
        print(f"  {ours / limit:.2f}x the limit of {limit:.1f} s at {kernel}'s rate")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: {' '.join(WORKLOADS)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--without", nargs="+", default=[], choices=BASELINES)
    parser.add_argument("--avx2", action="store_true", help="hold every side to AVX2")
    args = parser.parse_args()
    os.environ.update(AVX2 if args.avx2 else {})
    os.environ["PYTHONPATH"] = os.pathsep.join([str(HERE), os.environ.get("PYTHONPATH", "")])
    write_table()
    run_mlplab(["data=xor"])  # so that the kernels are compiled
    rates = json.loads(run([str(HERE / "limit.py")], HERE)[1])
    print(", ".join(f"{kernel} {rate / 1e9:.0f} GFLOP/s" for kernel, rate in rates.items()))
    for workload in args.workloads or WORKLOADS:
        compare(workload, args.repeats, rates, args.without)


if __name__ == "__main__":
    main()
