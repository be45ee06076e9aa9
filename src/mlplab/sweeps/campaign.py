"""A run while this process holds its folder: its trials so far, and how to get more."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial

import torch

from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.analysis.overviews import write_overviews
from mlplab.app.compose import Job, with_folds
from mlplab.config.search import Halving, Sampling, Search
from mlplab.config.settings import varying_settings
from mlplab.config.space import Space
from mlplab.config.validate import foreign_targets, validate
from mlplab.errors import InputError, Interrupted
from mlplab.machine import usable_cores
from mlplab.runs.code_diff import keep_code
from mlplab.runs.datasets import Datasets
from mlplab.runs.hydra_files import hydra_files
from mlplab.runs.provenance import Provenance, capture
from mlplab.runs.ranking import contest_of
from mlplab.runs.run import Manifest, Run, check_trial_name
from mlplab.runs.trial import Setting, Trial
from mlplab.sweeps.announce import announce_end, announce_start
from mlplab.sweeps.display import Display
from mlplab.sweeps.executors.pool import Executor, InProcess, Pool
from mlplab.sweeps.executors.ranks import Ranks
from mlplab.sweeps.prepare import prepare
from mlplab.sweeps.resources import usable_gpus
from mlplab.sweeps.scheduler import Session
from mlplab.sweeps.search.halving import run_halving
from mlplab.sweeps.search.sampling import propose, tried
from mlplab.terminal import make_console, short_path
from mlplab.training.choice import kernel_target, stepper_of
from mlplab.training.kernels.library import load_kernels
from mlplab.training.trainer import is_distributed, make_trainer, quiet_lightning


@dataclass
class Campaign:
    run: Run
    search: Search | None  # None for a single run
    space: Space | None = None
    # Takes `workers`, the device and the data. By default, processes on this machine.
    cluster: Callable[[int | None, str, Datasets], Executor] | None = None
    trials: list[Trial] = field(default_factory=list)
    datasets: Datasets = field(default_factory=Datasets)
    code: str | None = None  # what the run's code.diff holds, to be announced

    @cached_property
    def provenance(self) -> Provenance:
        return capture()

    @cached_property
    def _probes(self) -> list[Job]:
        """The ends of a search's space, checked once, so that no later batch is refused."""
        if not (self.space and self.search):
            return []
        jobs = with_folds(partial(self.space.job, self.run.folder), self.space.probes())
        _check_search(self.search, self._prepare(jobs, varying_settings(jobs)))
        return jobs

    def next_jobs(self) -> list[Job]:
        """What a random or TPE search wants to try next."""
        if not (self.space and isinstance(self.search, Sampling)):
            return []
        points = propose(self.search, self.space, self.trials)
        grid = [overrides for point in points for overrides in self.space.overrides(point)]
        return with_folds(partial(self.space.job, self.run.folder), grid, len(self.trials))

    def prepare(self, jobs: Sequence[Job]) -> list[Trial]:
        """Check the jobs and describe them. Nothing is written."""
        if self.search is None:
            return self._prepare(jobs, [{}])
        if any(is_distributed(job.config.trainer) for job in jobs):
            raise InputError(
                "trainer.strategy and trainer.devices are for a single run. "
                "A sweep already gives each core or GPU trials of its own."
            )
        names = [check_trial_name(os.path.relpath(job.folder, self.run.folder)) for job in jobs]
        if len({*names, *(trial.name for trial in self.trials)}) < len(jobs) + len(self.trials):
            raise InputError("hydra.sweep.subdir: it must give each trial a folder of its own")
        # Beside a search's probes, every batch has the same swept keys, of the same types.
        swept = varying_settings([*self._probes, *jobs])[len(self._probes) :]
        trials = self._prepare(jobs, swept)
        _check_search(self.search, [*self.trials[:1], *trials])
        return trials

    def add(self, jobs: Sequence[Job], trials: Sequence[Trial]) -> None:
        if not self.trials:
            # A search's probes stand for the trials that it has yet to propose.
            known = [*jobs, *self._probes]
            targets = {target for trial in trials for target in trial.record.sources}
            targets |= {target for job in self._probes for target in foreign_targets(job.config)}
            self.code = keep_code(self.run, targets, [job.hydra for job in known])
        files = (hydra_files(job.unresolved, job.hydra, job.overrides) for job in jobs)
        first = len(self.trials)
        self.trials += trials
        if self.search is None:
            self.run.create(trials[0], next(files))
        else:
            self.run.extend(zip(trials, files, strict=True), first)
            manifest = Manifest(
                trials=[trial.name for trial in self.trials],
                search=self.search.model_dump(),
                space=self.space.model_dump() if self.space else None,
            )
            self.run.write_manifest(manifest)

    def train(self, drive: Callable[[Session], object] | None = None) -> None:
        """Train all that is left, as the search or else `drive` decides, and rank it."""
        console, single = make_console(), self.search is None
        with closing(self._executor()) as executor:
            announce_start(console, self.run, self.trials, executor.size, self.search, self.code)
            if not self.cluster:
                self._load_kernels()
            with Display(console, single) as display:
                (drive or self._search)(Session(executor, display))
        leaderboard = Leaderboard(self.trials)
        write_overviews(self.run, leaderboard)
        announce_end(console, self.run, leaderboard)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Lock the folder, and say how to resume if something cuts the work short."""
        with self.run.lock():
            try:
                yield
            except (Interrupted, OSError) as error:
                if self.run.exists:
                    command = f"mlplab resume {shlex.quote(short_path(self.run.folder))}"
                    error.add_note(f"To go on from the last saved epoch: {command}")
                raise

    def _load_kernels(self) -> None:
        """Before any worker starts, so that one process compiles them and forks inherit them."""
        kinds = {
            (t.record.stepper, t.record.config["trainer"].get("precision")): t for t in self.trials
        }
        for trial in kinds.values():
            if stepper_of(trial.record, config := validate(trial.record.config)) == "compiled":
                load_kernels(kernel_target(config))

    def _prepare(self, jobs: Sequence[Job], swept: list[dict[str, Setting]]) -> list[Trial]:
        return prepare(jobs, swept, self.datasets, self.provenance, single=self.search is None)

    def _search(self, session: Session) -> None:
        if isinstance(self.search, Halving):
            run_halving(self.search, self.trials, session, self.datasets)
            return
        while True:
            if self.space and isinstance(self.search, Sampling):
                count = len(tried(self.space, self.trials))
                session.display.stage = f"{count} of {self.search.trials} proposed"
            session.train(self.trials)
            if not (jobs := self.next_jobs()):
                return
            self.add(jobs, self.prepare(jobs))

    def _executor(self) -> Executor:
        record = self.trials[0].record
        config = validate(record.config)
        if self.cluster:
            return self.cluster(config.workers, record.device, self.datasets)
        if self.search is not None:
            default = len(usable_gpus()) if record.device == "cuda" else usable_cores()
            return Pool(min(config.workers or default, len(self.trials)), self.datasets)
        if not is_distributed(config.trainer):
            return InProcess(self.datasets)
        with quiet_lightning():
            trainer = make_trainer(config.trainer, torch.device(record.device), self.run.folder)
        return Ranks(trainer.world_size, self.datasets)


def _check_search(search: Search, trials: Sequence[Trial]) -> None:
    if search.name != "grid" and not all(trial.record.monitor for trial in trials):
        raise InputError(
            f"search={search.name}: it decides on validation, so data.val_fraction must be above 0"
        )
    sparse = (trial.record.config["trainer"].get("check_val_every_n_epoch") for trial in trials)
    if search.name == "halving" and any(every not in (None, 1) for every in sparse):
        raise InputError(
            "search=halving: it needs validation at every epoch, "
            "so leave trainer.check_val_every_n_epoch unset"
        )
    if search.name == "tpe" and len({contest_of(trial.record) for trial in trials}) > 1:
        raise InputError("search=tpe: its trials must all have the same data, split and monitor")
