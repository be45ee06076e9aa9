"""Train a run's trials on an executor, and keep one trial's trouble away from the rest."""

from collections import Counter, deque
from collections.abc import Sequence

from mlplab.config.validate import validate
from mlplab.runs.trial import Trial
from mlplab.sweeps.display import Display
from mlplab.sweeps.executors.attempt import Outcome, Task
from mlplab.sweeps.executors.pool import Executor
from mlplab.sweeps.plan import Item, halves, plan_stacks
from mlplab.sweeps.resources import epoch_cost, memory_needed

_DEATHS_ALLOWED = 2  # of a lone trial's worker: something else may have killed it


class Session:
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
        running: dict[str, list[Item]] = {}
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

    def _work_left(self, trial: Trial, until: int | None) -> Item | None:
        result, config = trial.result(), validate(trial.record.config)
        cost, epoch = epoch_cost(config, trial.record), len(result.history)
        target = min(until or config.trainer.max_epochs, config.trainer.max_epochs)
        self.display.expect(trial.name, epoch, max(target, epoch), cost)
        if result.status != "interrupted":
            self.display.end(trial.name)
            return None
        if until is not None and until <= epoch < config.trainer.max_epochs:
            return None
        memory = memory_needed(config, trial.record)
        return Item(trial, config, cost * max(1, target - epoch), memory)

    def _to_retry(self, stack: list[Item], outcome: Outcome) -> list[list[Item]]:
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
