"""What Hydra's `run_job` does around a job, for jobs that skip it: callbacks and logging."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.utils import JobReturn, JobStatus, configure_log, env_override
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf

from mlplab.app.compose import as_current_job
from mlplab.errors import InputError
from mlplab.runs.run import Run
from mlplab.runs.trial import Trial
from mlplab.sweeps.job import Job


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


@contextmanager
def jobs_started(
    jobs: Sequence[Job], task: TaskFunction, context: HydraContext, master: DictConfig
) -> Iterator[list[DictConfig]]:
    """Set `hydra.job.env_set`, and tell the callbacks of each job. Yields the configs they got."""
    configs = []
    with env_override(master.hydra.job.env_set):
        # A DictConfig costs more than a small trial does, so only callbacks get one.
        for job in jobs if master.hydra.callbacks else ():
            with as_current_job(job.unresolved | {"hydra": job.hydra}, master) as config:
                context.callbacks.on_job_start(config=config, task_function=task)
                configs.append(config)
        yield configs


def end_jobs(
    configs: Sequence[DictConfig],
    trials: Sequence[Trial],
    context: HydraContext,
    master: DictConfig,
) -> list[JobReturn]:
    name = master.hydra.job.name
    returns = [_described(config) for config in configs] or [
        JobReturn(t.record.overrides, working_dir=str(t.folder), task_name=name) for t in trials
    ]
    for outcome, trial in zip(returns, trials, strict=True):
        _ended(outcome, value_of(trial))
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


def log_as_hydra(master: DictConfig) -> None:
    hydra = master.hydra
    # Given no settings, Hydra logs to the terminal. Without that, verbose would show nothing.
    unheard = hydra.verbose and not (hydra.hydra_logging.get("root") or _logs_jobs(master))
    configure_log(None if unheard else hydra.hydra_logging, hydra.verbose)  # type: ignore[arg-type]


def log_one_job(job: Job, master: DictConfig) -> None:
    if _logs_jobs(master):
        Run(job.folder).check_unused()
        job.folder.mkdir(parents=True, exist_ok=True)
        with as_current_job(job.unresolved | {"hydra": job.hydra}, master) as config:
            configure_log(config.hydra.job_logging, config.hydra.verbose)


def log_jobs_together(master: DictConfig) -> None:
    if not _logs_jobs(master):
        return
    if "${hydra.runtime.output_dir}" in OmegaConf.to_yaml(master.hydra.job_logging):
        raise InputError(
            "hydra/job_logging: a sweep's trials share processes, so they cannot each have a log "
            "file. Use hydra/job_logging=stdout, or hydra/launcher=basic."
        )
    configure_log(master.hydra.job_logging, master.hydra.verbose)


def _logs_jobs(master: DictConfig) -> bool:
    return master.hydra.job_logging.get("root") is not None
