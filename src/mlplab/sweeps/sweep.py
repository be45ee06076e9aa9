"""A run while this process holds its folder. A single run is a sweep of one trial.

    with Sweep.new(...) as sweep:  # or Sweep.resumed(...), or Sweep.reproduced(...)
        sweep.train()
        sweep.rank()

Each way to make one checks everything before it trains, and locks the folder until the block ends.
"""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Self

import torch
from pydantic import ValidationError

from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.analysis.overviews import write_overviews
from mlplab.config.search import SamplingConfig, SearchConfig
from mlplab.config.space import Space
from mlplab.config.validate import foreign_targets, load_stored, validate_search
from mlplab.errors import InputError, Interrupted
from mlplab.machine import usable_cores
from mlplab.runs.code_diff import keep_code
from mlplab.runs.damage import name_damage
from mlplab.runs.datasets import Datasets
from mlplab.runs.hydra_files import hydra_files
from mlplab.runs.moved import any_new_paths, check_new_paths_matched, describe_moves
from mlplab.runs.provenance import capture
from mlplab.runs.run import Manifest, Run, check_trial_name
from mlplab.runs.sources import changed_sources
from mlplab.runs.trial import UNFINISHED, Trial
from mlplab.signals import interruptible
from mlplab.sweeps.display import Display, announce_end, announce_start
from mlplab.sweeps.executors.base import Executor
from mlplab.sweeps.executors.cluster import RayCluster, check_ray
from mlplab.sweeps.executors.pool import InProcess, Pool, Ranks
from mlplab.sweeps.job import Job, varying_settings
from mlplab.sweeps.prepare import prepare
from mlplab.sweeps.repair import damage_to, reopen, restore_records
from mlplab.sweeps.reproduce import Replay, copy_of
from mlplab.sweeps.resources import check_memory, free_memory, usable_gpus
from mlplab.sweeps.scheduler import Scheduler
from mlplab.sweeps.search import Search, make_search
from mlplab.terminal import make_console, short_path
from mlplab.training.choice import choose_device, kernel_target, stepper_of
from mlplab.training.kernels.library import load_kernels
from mlplab.training.trainer import is_distributed, make_trainer, quiet_lightning


class Sweep:
    def __init__(self, run: Run, search: Search, *, single: bool, ray: str | None = None) -> None:
        self.run, self.search, self.single = run, search, single
        self.ray = ray  # the address of the Ray cluster to train on, or "local"
        self.trials: list[Trial] = []
        self.datasets, self.provenance = Datasets(), capture()
        self._code: str | None = None  # what to say about the run's code.diff
        self._workers = ExitStack()
        self._scheduler: Scheduler | None = None

    @classmethod
    @contextmanager
    def new(
        cls,
        run: Run,
        jobs: Sequence[Job],
        search: Search,
        *,
        single: bool = False,
        probes: Sequence[Job] = (),
        ray: str | None = None,
    ) -> Iterator[Self]:
        """`probes` stand for the jobs that a random or TPE search has yet to propose."""
        run.check_unused()
        if ray:
            check_ray(ray)
        sweep = cls(run, search, single=single, ray=ray)
        with interruptible():
            # Check the ends of the space now, so that no later batch is refused.
            swept = varying_settings(probes)
            search.check(prepare(probes, swept, sweep.datasets, sweep.provenance, single=False))
            trials = sweep._check(jobs, probes)
            with _held(run), sweep._workers:
                run.check_unused()
                targets = {target for trial in trials for target in trial.record.sources}
                targets |= {target for job in probes for target in foreign_targets(job.config)}
                sweep._code = keep_code(run, targets, [job.hydra for job in (*jobs, *probes)])
                sweep._create(jobs, trials)
                yield sweep

    @classmethod
    @contextmanager
    def resumed(cls, run: Run, *, trust: bool) -> Iterator[Self]:
        """Interrupted trials go on, failed ones get another try, and damaged ones are rebuilt."""
        parent = Run(run.folder.parent)
        if parent.is_sweep and run.folder.name in parent.manifest().trials:
            folder, whole = short_path(run.folder), short_path(parent.folder)
            raise InputError(f"{folder} is one trial of a sweep. Resume {whole}")
        with interruptible(), _held(run):
            trials, lost = restore_records(run)
            config = validate_search(run.manifest().search) if run.is_sweep else SearchConfig()
            # A search numbers and proposes its trials from all of those before.
            space = None if lost else stored_space(run)
            if isinstance(config, SamplingConfig) and not space:
                message = "Part of this search is lost: it adds no new trials."
                make_console(stderr=True).print(message)
            sweep = cls(run, make_search(config, space), single=not run.is_sweep)
            sweep._take_up(trials, trust)
            with sweep._workers:
                yield sweep

    @classmethod
    @contextmanager
    def reproduced(cls, original: Trial, folder: str | Path | None) -> Iterator[Self]:
        """A single run that repeats one stored trial, by default in a new folder of outputs/."""
        folder = folder or Path("outputs", f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}")
        run = Run(Path(folder).absolute())
        run.check_unused()
        sweep = cls(run, Replay(original), single=True)
        with interruptible():
            trial = copy_of(original, run.folder, sweep.datasets, sweep.provenance)
            with _held(run), sweep._workers:
                run.check_unused()
                run.create(trial, original.hydra_files())
                sweep._code = keep_code(run, trial.record.sources, [])
                sweep.trials.append(trial)
                yield sweep

    def add(self, jobs: Sequence[Job], probes: Sequence[Job] = ()) -> None:
        """Check more jobs, and give each a trial's folder."""
        self._create(jobs, self._check(jobs, probes))

    def start(self) -> Scheduler:
        """Say what will train, and make the workers ready. The first `train` calls this."""
        console = make_console()
        executor = self._workers.enter_context(closing(self._executor()))
        search = None if self.single else self.search.config
        announce_start(console, self.run, self.trials, executor.size, search, self._code)
        if not self.ray:
            self._load_kernels()
        return Scheduler(executor, self._workers.enter_context(Display(console, self.single)))

    def train(self) -> None:
        """Train what is left of the trials so far, as the search decides."""
        self._scheduler = self._scheduler or self.start()
        self.search.train(self.trials, self._scheduler)

    def rank(self) -> None:
        """Stop the workers, then write and show the leaderboard."""
        self._workers.close()
        leaderboard = Leaderboard(self.trials)
        write_overviews(self.run, leaderboard)
        announce_end(make_console(), self.run, leaderboard)

    def _check(self, jobs: Sequence[Job], probes: Sequence[Job] = ()) -> list[Trial]:
        """The jobs as trials, checked against the data and this machine. Nothing is written."""
        if not self.single:
            if any(is_distributed(job.config.trainer) for job in jobs):
                raise InputError(
                    "trainer.strategy and trainer.devices are for a single run. "
                    "A sweep already gives each core or GPU trials of its own."
                )
            names = [check_trial_name(os.path.relpath(j.folder, self.run.folder)) for j in jobs]
            names += [trial.name for trial in self.trials]
            if len(set(names)) < len(names):
                raise InputError("hydra.sweep.subdir: it must give each trial a folder of its own")
        # Beside a search's probes, every batch has the same swept keys, of the same types.
        swept = varying_settings([*probes, *jobs])[len(probes) :]
        trials = prepare(jobs, swept, self.datasets, self.provenance, single=self.single)
        self.search.check([*self.trials[:1], *trials])
        return trials

    def _create(self, jobs: Sequence[Job], trials: Sequence[Trial]) -> None:
        files = (hydra_files(job.unresolved, job.hydra, job.overrides) for job in jobs)
        first = len(self.trials)
        self.trials += trials
        if self.single:
            self.run.create(trials[0], next(files))
            return
        self.run.extend(zip(trials, files, strict=True), first)
        manifest = Manifest(
            trials=[trial.name for trial in self.trials],
            search=self.search.config.model_dump(),
            space=self.search.space.model_dump() if self.search.space else None,
        )
        self.run.write_manifest(manifest)

    def _take_up(self, trials: Sequence[Trial], trust: bool) -> None:
        """Check that stored trials can go on here, and make the unfinished ones ready to."""
        damage = {trial.name: damage_to(trial) for trial in trials}
        unfinished = [t for t in trials if damage[t.name] or t.result().status in UNFINISHED]
        # A search goes on to make more trials, which must read the same data as the first.
        needed = trials if self.search.space or any_new_paths() else unfinished
        if self.single and is_distributed(trials[0].config.trainer):
            needed = trials  # its Trainer, with any callbacks, is built even if nothing is left
        for trial in needed:
            load_stored(trial.record.config, trust=trust)
        for trial in needed:
            if trial.record.device != "cpu":
                choose_device("gpu")
            self.datasets.load_recorded(trial.config, trial.record)
            check_memory(trial, free_memory(trial.record.device))
        check_new_paths_matched()

        changes = self.provenance.changes_since(needed[0].record.provenance) if needed else []
        if trust:
            # Reversed, so that a target has the hash of its first trial.
            sources = {k: v for t in reversed(trials) for k, v in t.record.sources.items()}
            changes += changed_sources(sources)
        for change in changes + describe_moves(self.datasets.moved):
            make_console().print(f"Changed since this run began: {change}")
        name_damage([found for files in damage.values() for found in files], "Rebuilding.")
        for trial in unfinished:
            reopen(trial, damage[trial.name], self.provenance)
        moved = {"moved": self.datasets.moved}
        self.trials = [Trial(t.folder, t.record.model_copy(update=moved)) for t in trials]

    def _executor(self) -> Executor:
        config, device = self.trials[0].config, self.trials[0].record.device
        if self.ray:
            return RayCluster(self.ray, config.workers, device, self.datasets)
        if not self.single:
            default = len(usable_gpus()) if device == "cuda" else usable_cores()
            return Pool(min(config.workers or default, len(self.trials)), self.datasets)
        if not is_distributed(config.trainer):
            return InProcess(self.datasets)
        with quiet_lightning():
            trainer = make_trainer(config.trainer, torch.device(device), self.run.folder)
        return Ranks(trainer.world_size, self.datasets)

    def _load_kernels(self) -> None:
        """Before any worker starts, so that one process compiles them and forks inherit them."""
        kinds = {(t.record.stepper, t.config.trainer.precision): t for t in self.trials}
        for trial in kinds.values():
            if stepper_of(trial.record, trial.config) == "compiled":
                load_kernels(kernel_target(trial.config))


def train_alone(trial: Trial) -> None:
    """One trial of a sweep that another process holds, as under Hydra's own launchers."""
    with interruptible(), Display(make_console(), single=False) as display:
        Scheduler(InProcess(Datasets()), display).train([trial])


def stored_space(run: Run) -> Space | None:
    if not run.is_sweep or (stored := run.manifest().space) is None:
        return None
    try:
        return Space.model_validate(stored)
    except ValidationError:
        raise InputError(f"The search space stored in {run.folder} is damaged") from None


@contextmanager
def _held(run: Run) -> Iterator[None]:
    """Lock the folder, and say how to resume if something cuts the work short."""
    with run.lock():
        try:
            yield
        except (Interrupted, OSError) as error:
            if run.exists:
                command = f"mlplab resume {shlex.quote(short_path(run.folder))}"
                error.add_note(f"To go on from the last saved epoch: {command}")
            raise
