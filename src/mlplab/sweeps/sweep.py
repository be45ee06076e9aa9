"""A run while this process holds its folder. A single run is a sweep of one trial.

    with Sweep.new(...) as sweep:  # or Sweep.resumed, Sweep.extended or Sweep.reproduced
        sweep.train()
        sweep.rank()

Each way to make one checks everything before it trains, and locks the folder until the block ends.
"""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Self

import torch
from pydantic import ValidationError

from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.analysis.overviews import write_overviews
from mlplab.config.search import SamplingConfig, SearchConfig
from mlplab.config.space import Space
from mlplab.config.validate import foreign_targets, validate_search
from mlplab.errors import InputError, Interrupted
from mlplab.inference.ensemble import choose_and_store_blend
from mlplab.machine import usable_cores
from mlplab.runs.code_diff import keep_code
from mlplab.runs.datasets import Datasets
from mlplab.runs.hydra_files import hydra_files
from mlplab.runs.moved import any_new_paths
from mlplab.runs.provenance import capture
from mlplab.runs.run import Manifest, Run, check_trial_name
from mlplab.runs.trial import Trial
from mlplab.signals import interruptible
from mlplab.sweeps.continuation import continue_shorter
from mlplab.sweeps.display import Display, announce_end, announce_start
from mlplab.sweeps.executors.base import Executor
from mlplab.sweeps.executors.cluster import RayCluster, check_ray
from mlplab.sweeps.executors.pool import InProcess, Pool, Ranks
from mlplab.sweeps.growth import Extension, NewTrials, in_grid_order, only_new, with_all_swept_keys
from mlplab.sweeps.job import Job, varying_settings
from mlplab.sweeps.prepare import check_stored, prepare
from mlplab.sweeps.repair import Damage, damage_to, reopen, restore_records, unfinished
from mlplab.sweeps.reproduce import Replay, copy_of
from mlplab.sweeps.resources import usable_gpus
from mlplab.sweeps.scheduler import Scheduler
from mlplab.sweeps.search import Search, make_search
from mlplab.terminal import make_console, short_path
from mlplab.text import counted, printable
from mlplab.training.choice import kernel_target, stepper_of
from mlplab.training.init_from import check_same_start
from mlplab.training.kernels.library import load_kernels
from mlplab.training.trainer import is_distributed, make_trainer, quiet_lightning


class Sweep:
    def __init__(
        self, run: Run, search: Search, datasets: Datasets, *, single: bool, ray: str | None = None
    ) -> None:
        self.run, self.search, self.datasets, self.single = run, search, datasets, single
        self.ray = ray  # the address of the Ray cluster to train on, or "local"
        self.trials: list[Trial] = []
        self.provenance = capture()
        self._manifest = Manifest(trials=[], search={})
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
        datasets: Datasets | None = None,
    ) -> Iterator[Self]:
        """`probes` stand for the jobs that a random or TPE search has yet to propose."""
        run.check_unused()
        if ray:
            check_ray(ray)
        sweep = cls(run, search, datasets or Datasets(), single=single, ray=ray)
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
        run.check_whole("Resume")
        with interruptible(), _held(run):
            trials, lost = restore_records(run)
            config = validate_search(run.manifest().search) if run.is_sweep else SearchConfig()
            # A search numbers and proposes its trials from all of those before.
            space = None if lost else stored_space(run)
            if isinstance(config, SamplingConfig) and not space:
                message = "Part of this search is lost: it adds no new trials."
                make_console(stderr=True).print(message)
            datasets, single = Datasets(trusted=trust), not run.is_sweep
            sweep = cls(run, make_search(config, space), datasets, single=single)
            damage = damage_to(trials)
            # A search goes on to make more trials, which must read the same data as the first.
            # A distributed run builds its Trainer, with any callbacks, even if nothing is left.
            distributed = single and is_distributed(trials[0].config.trainer)
            check_all = space or any_new_paths() or distributed
            needed = trials if check_all else unfinished(trials, damage)
            check_stored(trials, needed, datasets, sweep.provenance)
            sweep._reopen(trials, damage)
            with sweep._workers:
                yield sweep

    @classmethod
    @contextmanager
    def extended(cls, run: Run, extension: Extension, *, trust: bool) -> Iterator[Self]:
        """A stored sweep with more trials, or a longer search. What is unfinished goes on too."""
        with interruptible(), _held(run):
            search = make_search(extension.search, stored_space(run))
            sweep = cls(run, search, Datasets(trusted=trust), single=False)
            stored = list(run.open_trials([]))
            check_stored(stored, stored, sweep.datasets, sweep.provenance)
            check_same_start(stored)
            jobs = [addition.job for addition in extension.additions]
            _check_not_distributed(jobs)
            offered = prepare(
                jobs, [{}] * len(jobs), sweep.datasets, sweep.provenance, single=False
            )
            search.check([*stored[:1], *offered])
            new = only_new(run, stored, extension.additions, offered)
            stored, _ = restore_records(run)
            if [trial.name for trial in stored] != list(extension.stored):
                raise InputError("The sweep's list of trials has just changed. Run this again.")
            sweep._reopen(stored, damage_to(stored))
            sweep._grow(extension, new)
            with sweep._workers:
                yield sweep

    @classmethod
    @contextmanager
    def reproduced(
        cls, original: Trial, folder: str | Path | None, *, trust: bool
    ) -> Iterator[Self]:
        """A single run that repeats one stored trial, by default in a new folder of outputs/."""
        run = Run.fresh(folder)
        sweep = cls(run, Replay(original), Datasets(trusted=trust), single=True)
        with interruptible():
            trial = copy_of(original, run.folder, sweep.datasets, sweep.provenance)
            with _held(run), sweep._workers:
                run.check_unused()
                run.create(trial, original.hydra_files())
                sweep._code = keep_code(run, trial.record.sources, [])
                sweep.trials.append(trial)
                yield sweep

    @property
    def searched(self) -> list[Trial]:
        """The trials that the search decides on, and learns from."""
        extra = set(self._manifest.extra)
        return [trial for trial in self.trials if trial.name not in extra]

    def add(self, jobs: Sequence[Job], probes: Sequence[Job] = ()) -> None:
        """Check more jobs, and give each a trial's folder."""
        check_same_start(self.trials)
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
        self.search.train(self.searched, self._scheduler)
        if extra := set(self._manifest.extra):
            self._scheduler.train([trial for trial in self.trials if trial.name in extra])

    def rank(self) -> None:
        """Stop the workers, then write and show the leaderboard."""
        self._workers.close()
        leaderboard = Leaderboard(self.trials)
        write_overviews(self.run, leaderboard)
        announce_end(make_console(), self.run, leaderboard)
        if not self.single and self.trials[0].config.ensemble:
            self._blend()

    def _blend(self) -> None:
        try:
            lines = choose_and_store_blend(self.run, self.trials, trust=self.datasets.trusted)
        except InputError as error:  # the trials and their leaderboard stand all the same
            lines = [f"No blend was chosen. {error}"]
        for line in ["", *lines]:
            make_console().print(printable(line))

    def _check(self, jobs: Sequence[Job], probes: Sequence[Job] = ()) -> list[Trial]:
        """The jobs as trials, checked against the data and this machine. Nothing is written."""
        if not self.single:
            _check_not_distributed(jobs)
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
        first = len(self.trials)
        self.trials += trials
        if self.single:
            self.run.create(trials[0], _files(jobs[0]))
            return
        self.run.extend(zip(trials, map(_files, jobs), strict=True), first)
        self._write_manifest([trial.name for trial in self.trials])

    def _write_manifest(self, names: list[str], **changes: object) -> None:
        space = self.search.space.model_dump() if self.search.space else None
        changes |= {"trials": names, "search": self.search.config.model_dump(), "space": space}
        self._manifest = self._manifest.model_copy(update=changes)
        self.run.write_manifest(self._manifest)

    def _grow(self, extension: Extension, new: NewTrials) -> None:
        """Write the new trials. The old ones' folders stay as they are."""
        manifest, console = self._manifest, make_console()
        if not new.trials:
            if self.search.config == validate_search(manifest.search):
                console.print("This sweep has all of those trials already.")
            self._write_manifest(manifest.trials)
            return
        old, added = with_all_swept_keys(self.trials, extension, new)
        # A random or TPE search knows its batches by the order of its trials.
        self.trials = old + added if self.search.space else in_grid_order(old, added)
        self.run.extend(zip(added, map(_files, new.jobs), strict=True), len(manifest.trials))
        lost = [name for name in manifest.trials if name not in extension.stored]
        self._write_manifest(
            [*(trial.name for trial in self.trials), *lost],
            extra=[*manifest.extra, *new.extra],
            swept={trial.name: trial.record.swept for trial in old},
        )
        console.print(f"Adding {counted(len(added), 'trial')} to the {len(old):,} that are there.")
        if self.search.config.name == "halving" and len(new.extra) < len(added):
            console.print(
                "They train from the start, and face the cuts beside the earlier trials. Earlier "
                "cuts stand, so one search over all the values could have kept other trials."
            )
            added = [trial for trial in added if trial.name in new.extra]
        for line in continue_shorter(added, old, self.datasets):
            console.print(line)

    def _reopen(self, trials: Sequence[Trial], damage: Damage) -> None:
        reopen(trials, damage, self.provenance)
        moved = {"moved": self.datasets.moved}
        self.trials = [Trial(t.folder, t.record.model_copy(update=moved)) for t in trials]
        if not self.single:
            self._manifest = self.run.manifest()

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


def _files(job: Job) -> dict[str, bytes]:
    return hydra_files(job.unresolved, job.hydra, job.overrides)


def _check_not_distributed(jobs: Sequence[Job]) -> None:
    if any(is_distributed(job.config.trainer) for job in jobs):
        raise InputError(
            "trainer.strategy and trainer.devices are for a single run. "
            "A sweep already gives each core or GPU trials of its own."
        )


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
