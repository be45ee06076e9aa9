"""Whole processes, timed from outside, each in an empty folder."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent


class Timing(NamedTuple):
    seconds: float
    accuracy: float  # the best trial's, on validation


def run(arguments: list[str], folder: str | Path, status: int = 0) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - started, done.stdout


def run_baseline(name: str, workload: str) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        seconds, output = run([str(HERE / f"baseline_{name.lower()}.py"), workload], folder)
    found = json.loads(output.splitlines()[-1])
    return Timing(seconds, found["val/acc"])


def run_mlplab(overrides: list[str], device: str = "cpu") -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        sweep = ["-m"] if any("," in override for override in overrides) else []
        seconds, _ = run(["-m", "mlplab", "train", *sweep, f"trainer={device}", *overrides], folder)
        results = [json.loads(path.read_text()) for path in Path(folder).rglob("result.json")]
    finished = [result for result in results if result["status"] == "finished"]
    return Timing(seconds, max(result["metrics"]["val/acc"] for result in finished))
