"""mlplab beside its baselines and the matmul limit, as whole processes. See docs/speed.md."""

import argparse
import json
from statistics import median

from timing import HERE, Timing, run, run_baseline, run_mlplab
from workloads import WORKLOADS

BASELINES = ["Stock", "Loop", "vmap", "JAX"]
# For each workload: which rivals, and how many times faster than the fastest of them.
TARGETS = {
    "single": [(["Stock"], 8)],
    "wide": [(["Loop", "JAX"], 1.2)],
    "narrow": [(["Loop", "vmap"], 8), (["JAX"], 1.5)],
    "wide-adamw": [(["Loop", "vmap", "JAX"], 1)],
    "narrow-adamw": [(["Loop", "vmap", "JAX"], 1)],
}
LONG_SECONDS = 45  # a baseline slower than this is far behind, and is timed only once


def compare(workload: str, repeats: int, rates: dict[str, float], without: list[str]) -> None:
    overrides = WORKLOADS[workload].overrides
    rivals = ["Stock", "Loop", "JAX"] if workload == "single" else ["Loop", "vmap", "JAX"]
    runs: dict[str, list[Timing]] = {n: [] for n in ["mlplab", *rivals] if n not in without}
    for _ in range(repeats):  # in turns, so that a slow spell of the machine hits everyone
        runs["mlplab"].append(run_mlplab(overrides))
        if workload == "wide":
            runs.setdefault("halving", []).append(run_mlplab([*overrides, "search=halving"]))
        for name in filter(runs.__contains__, rivals):
            if not runs[name] or runs[name][0].seconds < LONG_SECONDS:
                runs[name].append(run_baseline(name, workload))
    seconds = {name: median(t.seconds for t in timings) for name, timings in runs.items()}
    ours = seconds["mlplab"]

    print(f"\n{workload}")
    for name, timings in runs.items():
        each = " ".join(f"{timing.seconds:.1f}" for timing in timings)
        print(f"  {name:8}{seconds[name]:7.1f} s  val/acc {timings[0].accuracy:.4f}  ({each})")
    for names, target in TARGETS[workload]:
        if timed := [seconds[name] for name in names if name in seconds]:
            ratio = min(timed) / ours
            verdict = "met" if ratio >= target else "MISSED"
            print(f"  {ratio:.2f}x {' / '.join(names)}: target {target}x, {verdict}")
    if "halving" in runs and (timed := [seconds[n] for n in ("Loop", "JAX") if n in seconds]):
        print(f"  with halving {min(timed) / seconds['halving']:.2f}x Loop / JAX: target 3x")
    for kernel, rate in rates.items():
        limit = WORKLOADS[workload].flops / rate
        print(f"  {ours / limit:.2f}x the limit of {limit:.1f} s at {kernel}'s rate")
    if workload == "narrow" and "JAX" in runs:
        start_up = run_mlplab([*overrides, "trainer.max_epochs=1"]).seconds
        epoch, theirs = (
            (ours - start_up) / (WORKLOADS[workload].epochs - 1),
            median(t.epoch or 0 for t in runs["JAX"]),
        )
        print(f"  an epoch: {epoch:.2f} s against JAX's {theirs:.2f} s, {theirs / epoch:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: {' '.join(WORKLOADS)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--without", nargs="+", default=[], choices=BASELINES)
    args = parser.parse_args()
    rates = json.loads(run([str(HERE / "limit.py")], HERE)[1])
    print(", ".join(f"{kernel} {rate / 1e9:.0f} GFLOP/s" for kernel, rate in rates.items()))
    for workload in args.workloads or WORKLOADS:
        compare(workload, args.repeats, rates, args.without)


if __name__ == "__main__":
    main()
