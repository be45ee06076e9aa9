"""Which trials train together, in stacks that fit in memory and keep every worker busy."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from mlplab.sweeps.resources import Estimate
from mlplab.training.loop import batches_of

# Past this a stack is no faster, and saving it after Ctrl-C would take more than a moment.
MAX_STACK = 256


def plan_stacks(items: Sequence[Estimate], workers: int, memory: float) -> list[list[Estimate]]:
    """Stacks of at most `memory` bytes, or of one trial, costliest first."""
    groups = defaultdict(list)
    shares = {item.trial.folder: _what_a_stack_shares(item) for item in items}
    for item in items:
        groups[shares[item.trial.folder]].append(item)
    waiting = [
        unit
        for group in sorted(groups.values(), key=_cost, reverse=True)
        for unit in _units(sorted(group, key=_place_in_stack), workers)
    ]
    # Each worker in turn takes whatever fits its share, in that order, so that it gets whole
    # groups and equal shapes where it can.
    stacks: dict[Hashable, list[Estimate]] = defaultdict(list)
    for worker in range(workers, 0, -1):
        room, passed_over = sum(map(_cost, waiting)) / worker, []
        smallest = min(map(_cost, waiting), default=0)
        for position, unit in enumerate(waiting):
            # Going over is allowed where that is nearer the share than any other ending.
            spare = min(room, max(smallest - room, 0))
            if position == 0 or worker == 1 or _cost(unit) - room <= spare:
                room -= _cost(unit)
                stacks[worker, shares[unit[0].trial.folder]] += unit
            else:
                passed_over.append(unit)
        waiting = passed_over
    parts = [part for stack in stacks.values() for part in _within_limits(stack, memory)]
    return sorted(parts, key=_cost, reverse=True)


def _units(group: list[Estimate], workers: int) -> list[list[Estimate]]:
    """What is dealt to workers whole. The batched stepper pays most for each distinct model."""
    if group[0].trial.record.stepper == "batched":
        models = defaultdict(list)
        for item in group:
            models[item.trial.config.model.model_dump_json()].append(item)
        if len(models) >= 2 * workers:
            return list(models.values())
    return [[item] for item in group]


def _what_a_stack_shares(item: Estimate) -> Hashable:
    config, record = item.trial.config, item.trial.record
    if item.stepper is None:
        return item.trial.folder
    info = record.data
    return (
        item.stepper,
        record.device,
        str(config.trainer.precision),
        config.save_seconds,
        (info.objective.loss_name, info.out_features),
        tuple(rows > 0 for rows in info.rows.values()),
    )


def _place_in_stack(item: Estimate) -> tuple[object, ...]:
    """Neighbours should share what they can: first their batches, and then their architecture."""
    config = item.trial.config
    return batches_of(config), -item.trial.record.parameters, config.model.model_dump_json()


def _within_limits(stack: list[Estimate], memory: float) -> Iterator[list[Estimate]]:
    if len(stack) == 1 or (len(stack) <= MAX_STACK and sum(i.memory for i in stack) <= memory):
        yield stack
        return
    for half in halves(stack):
        yield from _within_limits(half, memory)


def halves(stack: list[Estimate]) -> list[list[Estimate]]:
    return [stack[: len(stack) // 2], stack[len(stack) // 2 :]]


def _cost(items: Sequence[Estimate]) -> float:
    return sum(item.cost for item in items)
