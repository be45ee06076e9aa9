"""`hydra.verbose`, `hydra/hydra_logging` and `hydra/job_logging`, all off unless asked for."""

from hydra.core.utils import configure_log
from omegaconf import DictConfig, OmegaConf

from mlplab.app.compose import Job, as_current_job
from mlplab.errors import InputError
from mlplab.runs.run import Run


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
