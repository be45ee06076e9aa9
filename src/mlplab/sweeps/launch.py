"""From jobs, or from a stored run, to a folder of results."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from mlplab.config.compose import Job
from mlplab.config.space import Space
from mlplab.config.validate import load_stored, validate_search
from mlplab.errors import InputError
from mlplab.runs.checkpoints import load_checkpoint
from mlplab.runs.run import Run
from mlplab.runs.trial import Trial
from mlplab.signals import interruptible
from mlplab.sweeps.campaign import Campaign
from mlplab.sweeps.cluster import RayCluster, check_ray
from mlplab.sweeps.pool import InProcess
from mlplab.sweeps.prepare import check_memory
from mlplab.sweeps.progress import Display
from mlplab.sweeps.resources import free_memory
from mlplab.sweeps.session import Session
from mlplab.terminal import make_console, short_path
from mlplab.training.choice import choose_device
from mlplab.training.datasets import Datasets

Values = list[float | Exception | None]


def start(
    jobs: Sequence[Job],
    sweep: Path | None = None,
    space: Space | None = None,
    elsewhere: Callable[[], object] | None = None,
    ray: Mapping[str, str | None] | None = None,
) -> Values:
    """Train a single run, or a sweep in the folder `sweep`.

    With a `space`, the search draws its own jobs from that, and `jobs` only give its settings.
    `elsewhere` trains the prepared trials in place of mlplab's own workers.
    `ray` holds the settings of the Ray launcher, if that is the one in use.
    """
    campaign = Campaign(Run(sweep or jobs[0].folder), jobs[0].search if sweep else None, space)
    campaign.run.check_unused()
    if ray is not None:
        check_ray(ray["address"])
        campaign.cluster = partial(RayCluster, ray["address"])
    with interruptible():
        jobs = campaign.next_jobs() or jobs
        trials = campaign.prepare(jobs)
        with campaign.held():
            campaign.run.check_unused()
            campaign.add(jobs, trials)
            campaign.train(None if elsewhere is None else lambda session: elsewhere())
    return [_value(trial) for trial in campaign.trials]


def resume(folder: str | Path, *, trust: bool = False) -> None:
    """Finish an interrupted run from its own records, and give failed trials another try."""
    run = Run.open(folder)
    parent = Run(run.folder.parent)
    if parent.is_sweep and run.folder.name in parent.manifest().trials:
        raise InputError(f"{folder} is one trial of a sweep. Resume {short_path(parent.folder)}")
    campaign = Campaign(run, None)
    with interruptible(), campaign.held():
        campaign.trials = run.trials()
        if run.is_sweep:
            campaign.search = validate_search(run.manifest().search)
            campaign.space = _stored_space(run, trust)
        unfinished = [t for t in campaign.trials if t.result().status in ("interrupted", "failed")]
        # A search goes on to make more trials, which must read the same data as the first.
        _check_resumable(campaign.trials if campaign.space else unfinished, campaign, trust)
        for trial in unfinished:
            trial.write_result(status="interrupted")
        campaign.train()


def train_here(trial: Trial) -> float | None:
    """One prepared trial of a sweep, in a process that one of Hydra's own launchers started."""
    with interruptible(), Display(make_console(), single=False) as display:
        Session(InProcess(Datasets()), display).train([trial])
    value = _value(trial)
    return None if isinstance(value, Exception) else value


def _check_resumable(trials: Sequence[Trial], campaign: Campaign, trust: bool) -> None:
    configs = [load_stored(trial.record.config, trust=trust) for trial in trials]
    for trial, config in zip(trials, configs, strict=True):
        if trial.record.device != "cpu":
            choose_device("gpu")
        campaign.datasets.load_recorded(config, trial.record)
        check_memory(config, trial.record, free_memory(trial.record.device))
        if trial.checkpoint("last").exists():
            load_checkpoint(trial.checkpoint("last"))
    for trial in trials[:1]:
        for change in campaign.origin[0].changes_since(trial.record.provenance):
            make_console().print(f"Changed since this run began: {change}")


def _stored_space(run: Run, trust: bool) -> Space | None:
    if (stored := run.manifest().space) is None:
        return None
    try:
        space = Space.model_validate(stored | {"trusted": trust})
    except ValidationError:
        raise InputError(f"The search space stored in {run.folder} is damaged") from None
    for overrides in space.probes():  # so that a refusal comes now, not between two batches
        space.job(run.folder, overrides, 0)
    return space


def _value(trial: Trial) -> float | Exception | None:
    result = trial.result()
    if result.status == "failed":
        return RuntimeError(result.error)
    return result.metrics.get(trial.record.config["monitor"])
