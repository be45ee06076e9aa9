"""Every command and Python call, on a small input and a large one. See docs/speed.md."""

import argparse
import contextlib
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from tables import write_large
from timing import run
from workloads import WORKLOADS, read_images

GRID = "model.activation=relu,tanh,sigmoid,gelu model.hidden_sizes=range(4,104,4)"
MANY = f"data=spirals trainer.max_epochs=10 {GRID} optimizer.lr=range(0.05,0.55,0.05)"
TABLE = "data=table data.target=target trainer.max_epochs=1"
MISTAKE = "train optimizer.lr=-1"
RUNS = {
    "tiny": "data=moons trainer.max_epochs=1",
    "image": "trainer.max_epochs=1",
    "big": "trainer.max_epochs=1 model.hidden_sizes=2048x2048",
    "table": f"{TABLE} data.path=1000.csv",
    "folds": f"{TABLE} data.path=1000.csv data.folds=5",
    "many": f"-m {MANY}",
}
COMMANDS = {
    "--help": "--help",
    "a config error": MISTAKE,
    "train, tiny": f"train {RUNS['tiny']}",
    "train, 1,000 trials": f"train -m {MANY}",
    "train, 1M-row table": f"train {TABLE} data.path=1000000.csv",
    "train, 1M distinct times": f"train {TABLE} data.path=times.csv",
    "resume, nothing left": "resume tiny",
    "resume, 1,000 trials": "resume stopped",
    "reproduce, tiny": "reproduce tiny",
    "leaderboard, 1,000 trials": "leaderboard many",
    "report, one run": "report image",
    "report, 1,000 trials": "report many",
    "predict, 1,000 rows": "predict table 1000.csv -o out.csv",
    "predict, 1M rows": "predict table 1000000.csv -o out.csv",
    "predict, 1M rows, 5 folds": "predict folds 1000000.csv -o out.csv",
    "predict, 1M points": "predict tiny points.npy -o out.csv",
    "predict, 60,000 images": "predict image images.npy -o out.csv",
    "predict, the same, 2048x2048": "predict big images.npy -o out.csv",
    "predict, 10,000 PNG files": "predict image pngs -o out.csv",
    "export": "export image -o out.onnx",
    "explain": "explain run image",
}
# Each is called twice in one process, after its inputs are loaded.
CALLS = {
    "train, tiny": f"mlplab.train('{RUNS['tiny']}')",
    "train, one epoch of images": f"mlplab.train('{RUNS['image']}')",
    "sweep, 1,000 trials": f"mlplab.sweep('{MANY}')",
    "Results, 1,000 trials": "mlplab.Results('many').leaderboard",
    "load, 1,000 trials": "mlplab.load('many')",
    "predict, one image": "image.predict(images[:1])",
    "predict, 60,000 images": "image.predict(images)",
    "predict, the same, 2048x2048": "big.predict(images)",
    "predict, one row": "table.predict(row)",
    "predict, 1M rows in memory": "table.predict(columns)",
    "predict, 1M rows in a file": "table.predict('1000000.csv')",
}
NAMES = {
    "images": "numpy.load('images.npy')",
    "columns": "duckdb.sql(\"FROM '1000000.csv'\").fetchnumpy()",
    "row": "duckdb.sql(\"FROM '1000.csv' LIMIT 1\").fetchnumpy()",
    **{name: f"mlplab.load('{name}')" for name in ("image", "big", "table")},
}
PROGRAM = """
import duckdb, numpy, time, mlplab
{names}
for _ in range(2):
    started = time.perf_counter()
    {call}
    print("seconds", time.perf_counter() - started)
"""


def mlplab(command: str) -> list[str]:
    return ["-m", "mlplab", *shlex.split(command)]


def prepare(folder: Path) -> None:
    for rows in (1000, 1_000_000):
        write_large(folder / f"{rows}.csv", rows)
    random = np.random.default_rng(0)
    times = np.datetime64("2020-01-01T00:00:00") + random.choice(10**8, 10**6, replace=False)
    lines = (f"{at},{i % 7},{i % 3}\n" for i, at in enumerate(times.astype(str).tolist()))
    (folder / "times.csv").write_text("at,x,target\n" + "".join(lines))
    np.save(folder / "points.npy", random.normal(size=(10**6, 2)))
    np.save(
        folder / "images.npy",
        images := read_images("train-images-idx3-ubyte.gz", WORKLOADS["single"]),
    )
    (folder / "pngs").mkdir()
    for number, image in enumerate(images[:10_000]):
        Image.fromarray(image).save(folder / "pngs" / f"{number}.png")
    for name, overrides in RUNS.items():
        run(mlplab(f"train {overrides} hydra.run.dir={name}"), folder)
    command = [sys.executable, *mlplab(f"train -m {MANY} hydra.sweep.dir=interrupted")]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
    ) as sweep:
        while not any(folder.glob("interrupted/*/result.json")):
            time.sleep(0.01)
        sweep.send_signal(signal.SIGTERM)


def time_command(command: str, folder: Path) -> float:
    shutil.rmtree(folder / "stopped", ignore_errors=True)
    if "stopped" in command:
        shutil.copytree(folder / "interrupted", folder / "stopped")
    return run(mlplab(command), folder, status=2 if command == MISTAKE else 0)[0]


def time_call(call: str, folder: Path) -> list[float]:
    words = set(call.replace(".", " ").replace("(", " ").replace("[", " ").rstrip(")").split())
    names = "\n".join(f"{name} = {value}" for name, value in NAMES.items() if name in words)
    _, output = run(["-c", PROGRAM.format(names=names, call=call)], folder)
    return [float(line.split()[1]) for line in output.splitlines() if line.startswith("seconds")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("word", nargs="?", default="", help="only cases with this in their name")
    parser.add_argument("--folder", type=Path, help="keep the inputs here, for the next time")
    args = parser.parse_args()
    place = contextlib.nullcontext(args.folder) if args.folder else tempfile.TemporaryDirectory()
    with place as name:
        (folder := Path(name).absolute()).mkdir(exist_ok=True)
        if not (folder / "interrupted").exists():
            prepare(folder)
        for case, command in COMMANDS.items():
            if args.word in case:
                print(f"mlplab {case:32}{time_command(command, folder):7.2f} s", flush=True)
        for case, call in CALLS.items():
            if args.word in case:
                first, again = time_call(call, folder)
                print(f"Python {case:32}{first:7.3f} s, then {again:.4f} s", flush=True)


if __name__ == "__main__":
    main()
