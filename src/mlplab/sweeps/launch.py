"""From jobs to a folder of results."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from mlplab.app.compose import Job
from mlplab.config.space import Space
from mlplab.runs.datasets import Datasets
from mlplab.runs.run import Run
from mlplab.runs.trial import Trial
from mlplab.signals import interruptible
from mlplab.sweeps.campaign import Campaign
from mlplab.sweeps.display import Display
from mlplab.sweeps.executors.cluster import RayCluster, check_ray
from mlplab.sweeps.executors.pool import InProcess
from mlplab.sweeps.scheduler import Session
from mlplab.terminal import make_console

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


def train_here(trial: Trial) -> float | None:
    """One prepared trial of a sweep, in a process that one of Hydra's own launchers started."""
    with interruptible(), Display(make_console(), single=False) as display:
        Session(InProcess(Datasets()), display).train([trial])
    value = _value(trial)
    return None if isinstance(value, Exception) else value


def _value(trial: Trial) -> float | Exception | None:
    result = trial.result()
    if result.status == "failed":
        return RuntimeError(result.error)
    return result.metrics.get(trial.record.config["monitor"])
