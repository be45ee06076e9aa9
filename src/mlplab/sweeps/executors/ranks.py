"""`trainer.strategy=ddp`: one trial on several workers, of which the first writes its folder.

Lightning's own launcher would run the command again in each process, and each would start a run.
"""

import socket

from mlplab.runs.datasets import Datasets
from mlplab.sweeps.executors.attempt import Outcome, Rank, Task
from mlplab.sweeps.executors.pool import Executor, Pool
from mlplab.training.loop import OnProgress


class Ranks(Executor):
    def __init__(self, processes: int, datasets: Datasets) -> None:
        self.processes, self.datasets = processes, datasets
        self._pool = Pool(processes, datasets)

    def submit(self, task: Task) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self._task, self._running = task, self.processes
        self._pool = Pool(self.processes, self.datasets)
        for index in range(self.processes):
            self._pool.submit(task._replace(rank=Rank(index, self.processes, port)))

    def wait(self, report: OnProgress) -> list[tuple[Task, Outcome]]:
        for _, outcome in self._pool.wait(report):
            self._running -= 1
            if outcome != Outcome() or not self._running:  # the others would wait for it for ever
                self.close()
                return [(self._task, outcome)]
        return []

    def close(self) -> None:
        self._pool.close()
