"""What Hydra's `run_job` does around a job, for jobs that do not go through it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.utils import JobReturn, JobStatus, env_override
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from mlplab.app.compose import Job, as_current_job
from mlplab.errors import InputError
from mlplab.runs.trial import Trial

# Trains the jobs; returns, for each, its monitored metric or the error that stopped it.
Train = Callable[[Sequence[Job]], Sequence[float | Exception | None]]


class PairedCallbacks(Callbacks):
    """Remembers the jobs that have started, so that each can be ended whatever cuts it short."""

    def __init__(self, config: DictConfig) -> None:
        super().__init__(config)
        self._running: dict[int, DictConfig] = {}

    def on_job_start(self, config: DictConfig, **kwargs: Any) -> None:
        self._running[id(config)] = config
        super().on_job_start(config, **kwargs)

    def on_job_end(self, config: DictConfig, job_return: JobReturn, **kwargs: Any) -> None:
        self._running.pop(id(config), None)
        super().on_job_end(config, job_return, **kwargs)

    def end_running_jobs(self, cause: BaseException) -> JobReturn:
        """Returns the last job's ending."""
        # Reading a failed job's value raises it, and Hydra shields callbacks only from Exceptions.
        error = cause if isinstance(cause, Exception) else InterruptedError("interrupted")
        ending = _ended(JobReturn(), error)
        for config in list(self._running.values()):
            ending = _described(config)
            value = error if error is cause else _stored_value(Path(str(ending.working_dir)), error)
            self.on_job_end(config, _ended(ending, value))
        return ending


def run_jobs(
    jobs: Sequence[Job], train: Train, context: HydraContext, master: DictConfig
) -> list[JobReturn]:
    configs = []
    with env_override(master.hydra.job.env_set):
        # A DictConfig costs more than a small trial does, so only callbacks get one.
        for job in jobs if master.hydra.callbacks else ():
            with as_current_job(job.unresolved | {"hydra": job.hydra}, master) as config:
                context.callbacks.on_job_start(config=config, task_function=train)
                configs.append(config)
        values = train(jobs)
    name = master.hydra.job.name
    returns = [_described(config) for config in configs] or [
        JobReturn(job.overrides, working_dir=str(job.folder), task_name=name) for job in jobs
    ]
    for outcome, value in zip(returns, values, strict=True):
        _ended(outcome, value)
    for config, outcome in zip(configs, returns, strict=False):
        context.callbacks.on_job_end(config=config, job_return=outcome)
    return returns


def _described(config: DictConfig) -> JobReturn:
    return JobReturn(
        overrides=list(config.hydra.overrides.task),
        cfg=OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]),
        hydra_cfg=OmegaConf.masked_copy(config, "hydra"),
        working_dir=config.hydra.runtime.output_dir,
        task_name=config.hydra.job.name,
    )


def _ended(outcome: JobReturn, value: float | Exception | None) -> JobReturn:
    outcome.status = JobStatus.FAILED if isinstance(value, Exception) else JobStatus.COMPLETED
    outcome.return_value = value
    return outcome


def _stored_value(folder: Path, interruption: Exception) -> float | Exception | None:
    """A trial that had ended before the interruption keeps its own outcome."""
    try:
        trial = Trial.open(folder)
    except (InputError, OSError):  # interrupted before its folder was written
        return interruption
    return interruption if trial.result().status == "interrupted" else value_of(trial)


def value_of(trial: Trial) -> float | Exception | None:
    """What a job returns to Hydra: its monitored metric, or its error."""
    result = trial.result()
    if result.status == "failed":
        return RuntimeError(result.error)
    return result.metrics.get(trial.record.config["monitor"])
