"""Train a run's trials on an executor, and keep one trial's trouble away from the rest."""

from collections import Counter, deque
from collections.abc import Sequence

from mlplab.runs.trial import Trial
from mlplab.sweeps.display import Display
from mlplab.sweeps.executors.base import Executor, Outcome, Task
from mlplab.sweeps.plan import halves, plan_stacks
from mlplab.sweeps.resources import Estimate, estimate
from mlplab.training.state import TrialState

_DEATHS_ALLOWED = 2  # of a lone trial's worker: something else may have killed it


class Scheduler:
    def __init__(self, executor: Executor, display: Display) -> None:
        self.executor, self.display = executor, display
        self._deaths: Counter[str] = Counter()

    def train(self, trials: Sequence[Trial], until: int | None = None) -> None:
        """Take every trial that has not ended to its end, or to epoch `until`."""
        items = [item for trial in trials if (item := self._work_left(trial, until))]
        if not items:
            return
        memory = 0.8 * min(map(self.executor.memory, {item.trial.record.device for item in items}))
        queue = deque(plan_stacks(items, self.executor.size, memory / self.executor.size))
        running: dict[str, list[Estimate]] = {}
        while queue or running:
            while queue and len(running) < self.executor.size:
                # A trial too large for one worker's share waits until there is room for it.
                together = [item for stack in (*running.values(), queue[0]) for item in stack]
                if running and sum(item.memory for item in together) > memory:
                    break
                stack = queue.popleft()
                running[stack[0].trial.name] = stack
                self.executor.submit(Task([item.trial for item in stack], until))
            for task, outcome in self.executor.wait(self.display.update):
                queue.extendleft(self._to_retry(running.pop(task.trials[0].name), outcome))

    def prune(self, trial: Trial) -> None:
        """End a paused trial where it stands."""
        if trial.result().status == "interrupted":
            TrialState(trial, self.executor.datasets).conclude("pruned")
            self.display.end(trial.name)

    def _work_left(self, trial: Trial, until: int | None) -> Estimate | None:
        result, per_epoch = trial.result(), estimate(trial)
        epoch, epochs = len(result.history), trial.config.trainer.max_epochs
        target = min(until or epochs, epochs)
        self.display.expect(trial.name, epoch, max(target, epoch), per_epoch.cost)
        if result.status != "interrupted":
            self.display.end(trial.name)
            return None
        if until is not None and until <= epoch < epochs:
            return None
        return per_epoch._replace(cost=per_epoch.cost * max(1, target - epoch))

    def _to_retry(self, stack: list[Estimate], outcome: Outcome) -> list[list[Estimate]]:
        if outcome.out_of_space:
            raise outcome.out_of_space
        if outcome.error is None:
            return []
        stack = [item for item in stack if item.trial.result().status == "interrupted"]
        if len(stack) != 1:
            # Halving finds the trial at fault, and cures a stack that was too large.
            return halves(stack) if stack else []
        trial = stack[0].trial
        self._deaths[trial.name] += 1
        if outcome.died and self._deaths[trial.name] < _DEATHS_ALLOWED:
            return [stack]
        trial.fail(outcome.error, outcome.traceback)
        self.display.failure(trial, outcome.error)
        return []
