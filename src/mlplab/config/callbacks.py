"""What Hydra's `run_job` does around a job, for jobs that do not go through it."""

from collections.abc import Callable, Sequence

from hydra.core.utils import JobReturn, JobStatus, env_override
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from mlplab.config.compose import Job, as_current_job

# Trains the jobs; returns, for each, its monitored metric or the error that stopped it.
Train = Callable[[Sequence[Job]], Sequence[float | Exception | None]]


def run_jobs(
    jobs: Sequence[Job], train: Train, context: HydraContext, master: DictConfig
) -> list[JobReturn]:
    returns = [
        JobReturn(job.overrides, working_dir=str(job.folder), task_name=master.hydra.job.name)
        for job in jobs
    ]
    configs = []
    with env_override(master.hydra.job.env_set):
        # A DictConfig costs more than a small trial does, so only callbacks get one.
        for job, outcome in zip(jobs, returns, strict=True) if master.hydra.callbacks else ():
            with as_current_job(job.unresolved | {"hydra": job.hydra}, master) as config:
                outcome.cfg = OmegaConf.masked_copy(config, list(job.unresolved))
                outcome.hydra_cfg = OmegaConf.masked_copy(config, "hydra")
                context.callbacks.on_job_start(config=config, task_function=train)
                configs.append(config)
        values = train(jobs)
    for outcome, value in zip(returns, values, strict=True):
        outcome.status = JobStatus.FAILED if isinstance(value, Exception) else JobStatus.COMPLETED
        outcome.return_value = value
    for config, outcome in zip(configs, returns, strict=False):
        context.callbacks.on_job_end(config=config, job_return=outcome)
    return returns
