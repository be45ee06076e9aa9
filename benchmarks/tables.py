"""mlplab on tables, beside scikit-learn. See docs/tables.md."""

import argparse
import contextlib
import csv
import io
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

TABLES = ["iris", "wine", "breast_cancer", "digits", "diabetes"]
GRID = {
    "model.hidden_sizes": ["32", "64", "128", "64x32"],
    "model.activation": ["relu", "tanh", "sigmoid"],
    "optimizer.lr": ["0.001", "0.003", "0.01"],
}
GRID_ROWS, GRID_FOLDS, GRID_BATCH = 20_000, 5, 200


def write_table(path: Path, x: np.ndarray, y: np.ndarray) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*(f"x{i}" for i in range(x.shape[1])), "target"])
        writer.writerows([*row, label] for row, label in zip(x.tolist(), y.tolist(), strict=True))


def their_rows(path: Path, **options: object) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """mlplab's own split, unscaled, so that both sides are scored on the same rows."""
    from mlplab.data import Table

    with path.open() as file:
        names = next(csv.reader(file))[:-1]
    data = Table(path, "target", keep=names, **options).load()  # no clipping, and no logarithms
    splits = {"train": data.train, "val": data.val, "test": data.test}
    return {name: (rows.x.double().numpy(), rows.y.numpy()) for name, rows in splits.items()}


def sklearn_scores(path: Path, seed: int, regression: bool) -> list[float]:
    """Its defaults, and then with time to converge. It also trains on mlplab's validation rows."""
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    rows = their_rows(path, split_seed=seed)
    x, y = (np.concatenate(parts) for parts in zip(rows["train"], rows["val"], strict=True))
    kind = MLPRegressor if regression else MLPClassifier
    with warnings.catch_warnings(action="ignore"):
        return [
            make_pipeline(StandardScaler(), kind(random_state=seed, max_iter=epochs))
            .fit(x, y)
            .score(*rows["test"])
            for epochs in (200, 2000)
        ]


def quality(folder: Path, args: argparse.Namespace) -> None:
    from sklearn import datasets

    from mlplab import cli

    print(f"{'table':15}{'metric':8}{'mlplab':>17}{'sklearn':>17}{'max_iter=2000':>17}  difference")
    for name in TABLES:
        path = folder / f"{name}.csv"
        write_table(path, *getattr(datasets, f"load_{name}")(return_X_y=True))
        metric = "r2" if name == "diabetes" else "acc"
        scores = []
        for seed in range(args.splits):
            run = folder / f"{name}-{seed}"
            given = [f"data.path={path}", "data.target=target", f"data.split_seed={seed}"]
            with contextlib.redirect_stdout(io.StringIO()):
                status = cli.run(["train", "data=table", *given, f"hydra.run.dir={run}"])
            if status:
                sys.exit(status)
            ours = json.loads((run / "result.json").read_text())["metrics"][f"test/{metric}"]
            scores.append([ours, *sklearn_scores(path, seed, metric == "r2")])
        table = np.array(scores)
        cells = "".join(f"{c.mean():9.3f} ± {c.std(ddof=1):.3f}" for c in table.T)
        gap = table[:, 0] - table[:, 1]
        error = gap.std(ddof=1) / len(gap) ** 0.5
        print(f"{name:15}{metric:8}{cells}  {gap.mean():+.3f} ± {error:.3f}", flush=True)


def timed(*arguments: str, until: str | None = None) -> tuple[float, float, str]:
    """A process's seconds, to its end or to a line; its peak memory in GiB; and its output."""
    started, seconds, output = time.perf_counter(), None, ""
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as child:
        for line in child.stdout:
            output += line
            if until and not seconds and line.startswith(until):
                seconds = time.perf_counter() - started
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(output)
    unit = 2**30 if sys.platform == "darwin" else 2**20
    return seconds or time.perf_counter() - started, usage.ru_maxrss / unit, output


def grid(folder: Path, args: argparse.Namespace) -> None:
    from sklearn.datasets import make_classification

    path = folder / "grid.csv"
    shape = {"n_features": 20, "n_informative": 12, "n_classes": 3}
    write_table(path, *make_classification(GRID_ROWS, **shape, random_state=0))
    overrides = [f"{key}={','.join(values)}" for key, values in GRID.items()]
    overrides += [f"data.path={path}", "data.target=target", f"data.folds={GRID_FOLDS}"]
    overrides += [f"data.batch_size={GRID_BATCH}", f"trainer.max_epochs={args.epochs}"]
    overrides += ["model.embedding=none", "model.dropout=0", "average=0", "optimizer=adamw"]
    overrides += ["schedule=constant", "trainer=cpu", f"hydra.sweep.dir={folder / 'sweep'}"]
    ours, _, _ = timed("-m", "mlplab", "train", "-m", "data=table", *overrides)
    means: dict[str, float] = {}
    with (folder / "sweep" / "leaderboard.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            point = " ".join(row[key] for key in GRID)
            means[point] = means.get(point, 0) + float(row["val/acc"]) / GRID_FOLDS
    rival = str(Path(__file__).with_name("tables_gridsearch.py"))
    theirs, _, score = timed("-W", "ignore", rival, str(path), str(args.epochs))
    print(f"{len(means)} points x {GRID_FOLDS} folds, {args.epochs} epochs")
    print(f"  mlplab        {ours:6.1f} s  best mean val/acc {max(means.values()):.4f}")
    print(f"  GridSearchCV  {theirs:6.1f} s  best mean val/acc {float(score):.4f}")
    print(f"  {theirs / ours:.2f}x: target 2x, {'met' if theirs >= 2 * ours else 'MISSED'}")


def write_large(path: Path, rows: int) -> None:
    """44 columns of numbers, one with gaps; 4 of categories; one of dates; and the target."""
    number = "round(hash(i, {}) % 1000000007 / 1e6 - 500, 4)"
    columns = [f"{number.format(n)} AS x{n}" for n in range(43)]
    columns += [f"CASE WHEN i % 50 > 0 THEN {number.format(43)} END AS gaps"]
    columns += [f"'kind ' || hash(i, {n}) % 5 AS c{n}" for n in range(50, 54)]
    columns += ["DATE '2020-01-01' + (hash(i, 60) % 1500)::INT AS day"]
    columns += ["'class ' || hash(i, 61) % 3 AS target"]
    query = f"COPY (SELECT {', '.join(columns)} FROM range({rows}) t(i)) TO '{path}'"
    # In a process of its own: a child's peak memory starts from its parent's.
    timed("-c", "import duckdb, sys; duckdb.execute(sys.argv[1])", query)


def load(folder: Path, args: argparse.Namespace) -> None:
    """Seconds from the command's start until it announces training, and its peak memory."""
    print(f"{'file':9}{'rows':>10}{'MiB':>6}{'ready':>9}{'GiB':>6}")
    sizes = [("csv", rows) for rows in (1000, 250_000, 500_000, 1_000_000)]
    for suffix, rows in [*sizes, ("parquet", 1_000_000)]:
        write_large(path := folder / f"{rows}.{suffix}", rows)
        overrides = [f"data.path={path}", "data.target=target", f"hydra.run.dir={path}.run"]
        overrides += ["trainer=cpu", "trainer.max_epochs=1", "model.hidden_sizes=16"]
        command = ["-u", "-m", "mlplab", "train", "data=table", *overrides]
        seconds, memory, _ = timed(*command, until="Training")
        size = path.stat().st_size / 2**20
        print(f"{suffix:9}{rows:10,}{size:6.0f}{seconds:7.1f} s{memory:6.2f}", flush=True)
        path.unlink()


def main() -> None:
    parts = {"load": load, "grid": grid, "quality": quality}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: {' '.join(parts)}")
    parser.add_argument("--epochs", type=int, default=10, help="for the grid")
    parser.add_argument("--splits", type=int, default=5, help="for quality")
    args = parser.parse_args()
    for name in args.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), args)


if __name__ == "__main__":
    main()
