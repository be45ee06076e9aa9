"""A trial that only has more epochs than a stored one can start where that one ended."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from mlplab.config.schema import StepSchedule
from mlplab.runs.checkpoints import load_checkpoint
from mlplab.runs.datasets import Datasets
from mlplab.runs.trial import Trial
from mlplab.sweeps.growth import EPOCHS, identity
from mlplab.text import counted
from mlplab.training.state import Progress, TrialState
from mlplab.training.watch.watcher import is_watched


def continue_shorter(new: Sequence[Trial], old: Sequence[Trial], datasets: Datasets) -> list[str]:
    """Give each new trial the epochs that it shares with an old one. Returns what to say."""
    ended = [trial for trial in old if trial.result().status in ("finished", "pruned")]
    alike: dict[str, list[Trial]] = {}
    for trial in ended:
        alike.setdefault(identity(trial.record.config, [EPOCHS]), []).append(trial)
    ways: Counter[str] = Counter()
    for trial in new:
        others = alike.get(identity(trial.record.config, [EPOCHS]), [])
        if not (shorter := [other for other in others if _epochs(other) < _epochs(trial)]):
            continue
        source = max(shorter, key=lambda other: len(other.result().history))
        if reason := _why_anew(trial, source):
            ways[f"Training {{}} anew, because {reason}."] += 1
        else:
            _copy_progress(source, trial, datasets)
            ways["Continuing {} from checkpoints, which equals training from the start."] += 1
    return [way.replace("{}", counted(n, "longer trial"), 1) for way, n in ways.items()]


def _epochs(trial: Trial) -> int:
    return trial.record.config["trainer"]["max_epochs"]


def _why_anew(trial: Trial, source: Trial) -> str | None:
    """Why the source's epochs might not be, bit for bit, the first epochs of this trial."""
    config, now, then = trial.config, trial.record, source.record
    schedule = config.schedule
    fixed_steps = isinstance(schedule, StepSchedule) and schedule.step_size
    if schedule.name != "constant" and not fixed_steps:
        return f"the {schedule.name} schedule is spread over all the epochs"
    if schedule.warmup:
        return "the warm-up is a share of all the epochs"
    if config.trainer.others:
        return f"trainer.{min(config.trainer.others)} may act on the number of epochs"
    if is_watched(trial, config):
        return "watching spaces its pictures over all the epochs"
    same_mlplab = now.provenance.code["mlplab"] == then.provenance.code.get("mlplab")
    if not same_mlplab or now.sources != then.sources:
        return "the code has changed since the first epochs"
    if now.stepper == "batched" or (now.device, now.stepper) != (then.device, then.stepper):
        return "the last bits depend on the device and on the trials that train together"
    machines = [(record.provenance.versions, record.provenance.hardware) for record in (now, then)]
    if now.stepper != "compiled" and machines[0] != machines[1]:
        return "the machine or the libraries have changed since the first epochs"
    return None


def _copy_progress(source: Trial, trial: Trial, datasets: Datasets) -> None:
    progress = Progress(**load_checkpoint(source.checkpoint("last"))["state"])
    state = TrialState(trial, datasets)
    state.curves.rewind(0, progress.history)
    state.progress = replace(progress, curves_size=state.curves.size)
    state.save()
