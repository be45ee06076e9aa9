"""Other machines and other terminals: job limits, busy GPUs, signals, pipes and encodings."""

import os
import signal
import struct
import subprocess
import zlib
from multiprocessing.process import BaseProcess
from pathlib import Path

import pytest
import torch
from support import (
    MLPLAB,
    SMALL,
    epochs_logged,
    finish,
    fork,
    idx_files,
    result,
    spawn,
    wait_until,
    write_files,
)
from tables import birds, respelt, save

from mlplab import machine
from mlplab.errors import Interrupted
from mlplab.signals import interruptible
from mlplab.sweeps import resources

ENDLESS = "train -m data=spirals seed=0,1 trainer=cpu trainer.max_epochs=1000000 hydra.run.dir=run"
MIB = 2**20


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/slurm/job_7/step_0/task_0",
            {
                "slurm/job_7/memory.max": 300 * MIB,
                "slurm/job_7/memory.stat": f"anon {100 * MIB}\nfile {150 * MIB}",
                "slurm/job_7/cpu.max": "100000 100000",
                "slurm/job_7/step_0/task_0/memory.max": "max",
                "slurm/job_7/step_0/task_0/cpu.max": "max 100000",
            },
        ),
        (
            "5:memory:/slurm/job_7/step_0\n4:cpu,cpuacct:/slurm/job_7\n1:name=systemd:/",
            {
                "memory/memory.limit_in_bytes": 2**63 - 4096,
                "memory/slurm/job_7/memory.limit_in_bytes": 300 * MIB,
                "memory/slurm/job_7/memory.stat": f"total_cache 5\ntotal_rss {100 * MIB}",
                "cpu,cpuacct/cpu.cfs_quota_us": -1,
                "cpu,cpuacct/cpu.cfs_period_us": 100000,
                "cpu,cpuacct/slurm/job_7/cpu.cfs_quota_us": 50000,
                "cpu,cpuacct/slurm/job_7/cpu.cfs_period_us": 100000,
            },
        ),
        ("0::/seen/from/outside", {"memory.max": 200 * MIB, "cpu.max": "100000 100000"}),
    ],
    ids=["nested", "version 1", "container"],
)
def test_a_jobs_limits_are_found(mlplab, monkeypatch, tmp_path, membership, files):
    for name, content in (files | {"self": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "self")
    assert (machine.free_host_memory(), machine.usable_cores()) == (200 * MIB, 1)
    error = mlplab(f"train {SMALL} trainer=cpu model.hidden_sizes=4000x4000", status=2).err
    assert "0.2 GiB is free" in error


def test_a_busy_gpu_is_left_to_its_user(monkeypatch):
    def memory(gpu):
        if gpu == 3:
            raise RuntimeError("CUDA error: out of memory")
        return [1, 70, 78][gpu] * 2**30, 80 * 2**30

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "mem_get_info", memory)
    monkeypatch.setattr(resources, "usable_gpus", resources.usable_gpus.__wrapped__)
    assert resources.usable_gpus() == [2, 1]
    assert resources.free_memory("cuda") == 70 * 2**30


def logged_some_epochs():
    return epochs_logged("run/0") > 10


def test_a_closed_terminal_saves_the_trials():
    # Even if the tests run under nohup.
    process = fork(ENDLESS, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    wait_until(logged_some_epochs)
    os.killpg(process.pid, signal.SIGHUP)
    assert finish(process).status == 129
    assert len(result("run/0")["history"]) > 5


def test_ctrl_c_saves_where_workers_cannot_be_signalled(monkeypatch):
    """As on Windows, where ending a process gives it no notice."""
    monkeypatch.setattr(BaseProcess, "terminate", BaseProcess.kill)
    monkeypatch.delattr(signal, "pthread_kill")
    monkeypatch.delattr(signal, "pthread_sigmask")
    process = fork(ENDLESS)
    wait_until(logged_some_epochs)
    os.kill(process.pid, signal.SIGINT)
    assert finish(process).status == 130
    assert len(result("run/0")["history"]) > 5


@pytest.mark.parametrize(
    ("signum", "handler"),
    [(signal.SIGTERM, lambda *_: None), (signal.SIGHUP, signal.SIG_IGN)],
    ids=["submitit", "nohup"],
)
def test_a_signal_that_someone_ignores_on_purpose_stays_ignored(signum, handler):
    before = signal.signal(signum, handler)
    try:
        with interruptible():
            assert signal.getsignal(signum) is handler
            with pytest.raises(Interrupted):
                signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signum, before)


def test_a_reader_that_leaves_does_not_end_the_run():
    command = f"set -o pipefail; {MLPLAB} train {SMALL} watch=false hydra.run.dir=run | head -1"
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert result("run")["status"] == "finished"


def test_labels_reach_any_terminal_whole_and_harmless(train):
    names = {"Adélie": "Жёлтый", "Gentoo": "\x1b[2Jred", "Chinstrap": "a\x9bb"}
    table = save(respelt(birds(), "species", names.get))
    train(f"-m data=table data.path={table} data.target=species seed=0,1 optimizer.lr=.01,.011")
    printed = {}
    for command in ("leaderboard run", f"predict run {table}"):
        process = spawn(command, text=False, env=os.environ | {"PYTHONIOENCODING": "ascii"})
        status, printed[command[0]], errors = finish(process)
        assert (status, errors) == (0, b"")
    assert b"+/-" in printed["l"]
    answers = {line.partition(",")[0] for line in printed["p"].decode().splitlines()[1:]}
    assert answers == {"Жёлтый", "\\u001b[2Jred", "a\\u009bb"}


def test_an_error_cannot_steer_the_terminal(mlplab):
    assert "\\u001b[2J: no such folder" in mlplab("leaderboard \x1b[2J", status=2).err


def test_a_huge_image_is_refused_before_it_is_decoded(mlplab, train):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = chunk(b"IHDR" + struct.pack(">2I5B", 13_000, 13_000, 8, 6, 0, 0, 0))
    Path("huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT") + chunk(b"IEND"))
    write_files("data", idx_files())
    train("data=mnist trainer.max_epochs=1 watch=false")
    assert "13,000 x 13,000 pixels" in mlplab("predict run huge.png", status=2).err
