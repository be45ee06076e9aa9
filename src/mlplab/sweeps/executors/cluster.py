"""Tasks on Ray. Trials' files travel with their task and back, so no disk need be shared."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from mlplab.data.splits import Splits
from mlplab.errors import InputError
from mlplab.runs.datasets import Datasets, splits_key
from mlplab.runs.parcel import Parcel, copies, pack, unpack
from mlplab.sweeps.executors.base import Executor, Outcome, Task, attempt
from mlplab.training.loop import OnProgress, Update

_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this means loopback everywhere
    # Even with reporting off, Ray asks cloud metadata services where it is. This stops the request.
    "http_proxy": "unsupported://",
    "no_proxy": "",
}


class RayCluster(Executor):
    def __init__(self, address: str, workers: int | None, device: str, datasets: Datasets) -> None:
        self.datasets = datasets
        self._stored: dict[str, Any] = {}  # each data set goes into the object store once
        self._running: dict[Any, Task] = {}
        self._ray, self._ours = _connect(address, workers)
        resource = "GPU" if device == "cuda" else "CPU"
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        if not (nodes := [node for node in nodes if node.get(resource)]):
            self.close()
            raise InputError(f"hydra.launcher.address={address}: that cluster has no {resource}")
        self.size = workers or int(sum(node[resource] for node in nodes))
        self._memory = min(node["memory"] / node[resource] for node in nodes) * self.size
        # The scheduler retries, from the last state that came back.
        options = {"num_cpus": 1, "num_gpus": int(device == "cuda"), "max_retries": 0}
        self._train = self._ray.remote(**options)(train_copies)

    def memory(self, device: str) -> float:
        return super().memory(device) * self.size if device == "cuda" else self._memory

    def submit(self, task: Task) -> None:
        needed = {}
        for trial in task.trials:
            config = trial.config
            if (key := splits_key(config)) not in self._stored:
                self._stored[key] = self._ray.put(self.datasets.load(config).splits)
            needed[key] = self._stored[key]
        parcels = [pack(trial) for trial in task.trials]
        self._running[self._train.remote(task, parcels, list(needed), *needed.values())] = task

    def wait(self, report: OnProgress) -> list[tuple[Task, Outcome]]:
        report([])
        ready, _ = self._ray.wait(list(self._running), timeout=0.25)
        return [self._collect(reference, report) for reference in ready]

    def close(self) -> None:
        for reference in self._running:
            self._ray.cancel(reference, force=True)
        if self._ours:
            self._ray.shutdown()

    def _collect(self, reference: Any, report: OnProgress) -> tuple[Task, Outcome]:
        task = self._running.pop(reference)
        try:
            outcome, parcels, updates = self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            lost = f"its Ray worker was lost ({type(error).__name__})"
            return task, Outcome(lost, str(error), died=True)
        for trial, parcel in zip(task.trials, parcels, strict=True):
            unpack(trial, parcel)
        report(updates)
        return task, outcome


def train_copies(
    task: Task, parcels: list[Parcel], keys: list[str], *splits: Splits
) -> tuple[Outcome, list[Parcel], list[Update]]:
    """Runs on a node of the cluster."""
    latest: dict[str, Update] = {}
    with copies(task.trials, parcels) as trials:
        outcome = attempt(
            task._replace(trials=trials),
            Datasets(dict(zip(keys, splits, strict=True))),
            lambda updates: latest.update({update.trial: update for update in updates}),
        )
        return outcome, [pack(trial) for trial in trials], list(latest.values())


def check_ray(address: str) -> None:
    """At once: Ray itself would go on trying a wrong address for minutes."""
    if not find_spec("ray"):
        raise InputError("hydra/launcher=stacked_ray needs Ray: pip install ray")
    if address in ("local", "auto"):
        return
    host, _, port = address.removeprefix("ray://").rpartition(":")
    try:
        socket.create_connection((host, int(port)), timeout=5).close()
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"hydra.launcher.address={address}: no cluster answers there ({error}). "
            "Give the HOST:PORT that `ray start --head` printed."
        ) from None


def _connect(address: str, workers: int | None) -> tuple[Any, bool]:
    """The ray module, and whether this call connected it."""
    options: dict[str, Any] = {"address": address}
    if address == "local":
        options |= {"num_cpus": workers, "include_dashboard": False}
    with _environment(_PRIVATE if address == "local" else {}):
        import ray

        if ray.is_initialized():
            return ray, False
        handler = signal.getsignal(signal.SIGTERM)
        ray.init(**options, logging_level=logging.ERROR, log_to_driver=False)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)  # Ray has replaced it
    return ray, True


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
