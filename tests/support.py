"""Reading run folders as an outsider would, and running mlplab as a process of its own."""

import csv
import gzip
import json
import multiprocessing.context
import os
import shlex
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from mlplab import cli

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
MLPLAB = str(Path(sys.executable).with_name("mlplab"))
SMALL = "data=spirals data.rows=200 trainer.max_epochs=3"


class Completed(NamedTuple):
    status: int
    out: str
    err: str


def spawn(command, **options):
    """Start the installed command, in a process group of its own."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    arguments = [MLPLAB, *shlex.split(command)]
    return subprocess.Popen(arguments, start_new_session=True, **pipes | options)


def fork(command, **options):
    """`spawn` for a sweep, without the seconds of imports: the command runs in a fork of this."""
    from mlplab.sweeps.executors.pool import _can_fork

    return (_Fork if _can_fork() else spawn)(command, **options)


class _Fork(multiprocessing.context.ForkProcess):
    def __init__(self, command, preexec_fn=None, stdout=None):
        super().__init__()
        self.command, self.preexec_fn, self.stdout = command, preexec_fn, stdout
        self.files = [tempfile.TemporaryFile("w+") for _ in range(2)]  # noqa: SIM115
        self.start()
        os.setpgid(self.pid, self.pid)

    def run(self):
        os.setpgid(0, 0)
        torch.set_num_threads(1)  # a fork hangs if it touches its parent's thread pool
        sys.stdout, sys.stderr = self.files
        if self.stdout:
            sys.stdout = os.fdopen(self.stdout, "w")
        os.dup2(sys.stdout.fileno(), 1)
        os.dup2(sys.stderr.fileno(), 2)
        if self.preexec_fn:
            self.preexec_fn()
        sys.argv = ["mlplab", *shlex.split(self.command)]
        cli.main()

    def communicate(self, timeout):
        wait_until(lambda: not self.is_alive(), timeout)
        self.returncode, texts = self.exitcode, []
        for file in self.files:
            with file:
                file.seek(0)
                texts.append(file.read())
        return texts


def finish(process, timeout=120):
    out, err = process.communicate(timeout=timeout)
    return Completed(process.returncode, out, err)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return found


def read_json(path):
    def refuse(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    return json.loads(Path(path).read_text(), parse_constant=refuse)


def result(folder):
    return read_json(Path(folder, "result.json"))


def record(folder):
    return read_json(Path(folder, "record.json"))


def leaderboard(folder):
    with Path(folder, "leaderboard.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def trial_folders(sweep):
    return [Path(sweep, name) for name in read_json(Path(sweep, "sweep.json"))["trials"]]


def weights(folder, which="last"):
    return torch.load(Path(folder, "checkpoints", f"{which}.ckpt"), weights_only=True)["state_dict"]


def points(folder):
    """Every scalar in a trial's TensorBoard files, in the order written."""
    return [
        (value.tag, event.step, value.simple_value)
        for path in sorted(Path(folder).glob("*tfevents*"))
        for event in LegacyEventFileLoader(str(path)).Load()
        for value in event.summary.value
        if value.HasField("simple_value")
    ]


def epochs_logged(folder):
    """At least this many, while the trial is still training. Its HParams name the metric too."""
    return sum(path.read_bytes().count(b"val/loss") for path in Path(folder).glob("*tfevents*")) - 4


def outcome(folder):
    """All that a trial computed, in a form that compares bit for bit."""
    found = result(folder)
    return {
        **{key: found[key] for key in ("status", "history", "metrics", "best_epoch")},
        "points": points(folder),
        **{
            which: {name: t.numpy().tobytes() for name, t in weights(folder, which).items()}
            for which in ("best", "last")
        },
    }


def sweep_outcome(sweep):
    return [outcome(folder) for folder in trial_folders(sweep)], leaderboard(sweep)


def idx_files(rows=60, side=6, images=None):
    """A tiny data set in MNIST's format: file name to gzipped content."""
    generator = np.random.default_rng(0)
    files = {}
    for prefix in ("train", "t10k"):
        drawn = generator.integers(0, 256, (rows, side, side), dtype=np.uint8)
        pixels = drawn if images is None else images
        labels = np.arange(len(pixels), dtype=np.uint8) % 10
        for name, array in (("images-idx3", pixels), ("labels-idx1", labels)):
            header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
            files[f"{prefix}-{name}-ubyte.gz"] = gzip.compress(header + array.tobytes(), mtime=0)
    return files


def write_files(folder, files):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        Path(folder, name).write_bytes(content)


def train_in_this_process(monkeypatch):
    """So that a sweep sees a test's patches, even where its workers could not be forked."""
    from mlplab.sweeps.executors import pool

    def start(self, size, datasets):
        self.size, self.datasets = 1, datasets

    monkeypatch.setattr(pool.Pool, "__init__", start)
    for name in ("submit", "wait", "close"):
        monkeypatch.setattr(pool.Pool, name, getattr(pool.InProcess, name))
