"""Undo damage to a run's folder, so that resuming rebuilds what was lost.

Records and the manifest come back from their copies. All else is training's work, so a damaged
file is removed and its trial goes on from its last checkpoint, or else from the start.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from mlplab.config.keys import by_key, flatten
from mlplab.config.validate import validate
from mlplab.errors import InputError
from mlplab.runs.backup import (
    MANIFEST_COPY,
    RECORD_COPY,
    Copy,
    batches,
    read_copies,
    read_hydra_file,
    write_batch,
)
from mlplab.runs.checkpoints import load_checkpoint
from mlplab.runs.damage import event_ends, find_damage, name_damage
from mlplab.runs.files import (
    Damaged,
    exists,
    make_folder,
    open_file,
    parse_document,
    read_document,
    remove_unless_plain,
    write_document,
)
from mlplab.runs.hydra_files import choices_in, hydra_files
from mlplab.runs.provenance import Provenance
from mlplab.runs.run import LEADERBOARD, SWEEP, Manifest, Run
from mlplab.runs.trial import RECORD, RESULT, UNFINISHED, Record, Trial
from mlplab.training.choice import choose_engine
from mlplab.training.watch.watcher import is_watched

Damage = dict[str, list[Damaged]]  # by the trial's name


def restore_records(run: Run) -> tuple[list[Trial], list[InputError]]:
    """The run's trials, with every record, manifest and copy whole. Also the trials beyond help."""
    problems: list[InputError] = []
    opened = {trial.folder: trial for trial in run.open_trials(problems)}
    for problem in problems:
        if not isinstance(problem, Damaged):  # a newer format, or no permission
            raise problem
    damaged = {p.path: p for p in problems if isinstance(p, Damaged)}
    names = run.manifest().trials if run.is_sweep else ["."]
    folders = [run.folder / name for name in names]
    broken = {f: p for f in folders if (p := damaged.get(f) or damaged.get(f / RECORD))}
    copies = {c.name: c for c in read_copies(run.folder) if run.folder / c.name in broken}
    lost: list[InputError] = []
    for folder, problem in broken.items():
        if trial := _restore(folder, opened, copies.get(folder.name)):
            opened.setdefault(folder, trial)
        else:
            lost.append(problem)
    if not (trials := [opened[folder] for folder in folders if folder in opened]):
        raise lost[0] if lost else InputError(f"{SWEEP} lists no trials")
    if run.is_sweep:
        _back_up_sweep(run, trials)
    elif _read(run.folder / RECORD_COPY, Record) is None:
        run.back_up_record(trials[0].record)
    name_damage([p for p in problems if p not in lost], "Restored from the run's other files.")
    name_damage(lost, "No copy is left to restore that from, so the run goes on without it.")
    return trials, lost


def _restore(folder: Path, opened: dict[Path, Trial], copy: Copy | None) -> Trial | None:
    record = opened[folder].record if folder in opened else None
    if copy:
        record = parse_document(copy.record, Record, folder / RECORD)
    elif not record and not folder.is_symlink():
        record = _salvage_record(folder, list(opened.values()))
    if not record:
        return None
    trial = Trial.stored(folder, record)
    make_folder(folder)
    remove_unless_plain(folder / RECORD)
    if copy:
        names = hydra_files({}, {}, [])  # a copy may be a stranger's, and name any path
        trial.create({k: v.encode() for k, v in copy.hydra_files.items() if k in names})
    else:
        write_document(folder / RECORD, record)
    return trial


def _back_up_sweep(run: Run, trials: Sequence[Trial]) -> None:
    manifest = run.manifest()
    for name in (SWEEP, LEADERBOARD):
        remove_unless_plain(run.folder / name)
    if any(_read(run.folder / name, Manifest) != manifest for name in (SWEEP, MANIFEST_COPY)):
        run.write_manifest(manifest)
    if {trial.name for trial in trials} <= {copy.name for copy in read_copies(run.folder)}:
        return
    write_batch(run.folder, (Copy.of(trial, trial.hydra_files()) for trial in trials), 0)
    for path in batches(run.folder)[1:]:
        path.unlink()


def _read(path: Path, kind: type[Manifest] | type[Record]) -> object:
    with suppress(Damaged):
        return read_document(path, kind, nested=True)
    return None


def damage_to(trials: Sequence[Trial]) -> Damage:
    return {trial.name: _damage_to(trial) for trial in trials}


def unfinished(trials: Sequence[Trial], damage: Damage) -> list[Trial]:
    return [t for t in trials if damage[t.name] or t.result().status in UNFINISHED]


def _damage_to(trial: Trial) -> list[Damaged]:
    """For a trial that is to go on, that includes events which its checkpoint counts on."""
    found, last = find_damage(trial, thorough=True), trial.checkpoint("last")
    paths = [damage.path for damage in found]
    goes_on = found or trial.result().status in UNFINISHED
    if goes_on and exists(last) and last not in paths:
        size = load_checkpoint(last)["state"]["curves_size"]
        if trial.events not in paths and not _has_events_up_to(trial, size):
            found.append(Damaged(trial.events, "it is empty or cut short"))
    return found


def _has_events_up_to(trial: Trial, size: int) -> bool:
    with suppress(Damaged), open_file(trial.events) as file:
        return size in event_ends(file)
    return False


def reopen(trials: Sequence[Trial], damage: Damage, now: Provenance) -> None:
    """Make the failed, interrupted and damaged trials ready to train."""
    name_damage([found for files in damage.values() for found in files], "Rebuilding.")
    for trial in unfinished(trials, damage):
        before = trial.result()
        if damage[trial.name]:
            _set_back(trial, damage[trial.name], now)
        _clear_logger_links(trial)
        trial.write_result(status="interrupted", started=before.started, seconds=before.seconds)


def _set_back(trial: Trial, damage: Sequence[Damaged], now: Provenance) -> None:
    """Remove the damaged files, and the result, so that the trial counts as unfinished."""
    paths = [trial.folder / RESULT, *(found.path for found in damage)]
    if trial.events in paths and _must_train_for_its_events(trial, now):
        paths.append(trial.checkpoint("last"))
    make_folder(trial.checkpoint("last").parent)
    for path in paths:
        remove_unless_plain(path)
        path.unlink(missing_ok=True)


def _clear_logger_links(trial: Trial) -> None:
    """With `trainer.logger=true` Lightning writes here, and it follows links."""
    logs = trial.folder / "lightning_logs"
    for path in [logs] if logs.is_symlink() else list(logs.rglob("*")):
        if path.is_symlink():
            path.unlink()


def _must_train_for_its_events(trial: Trial, now: Provenance) -> bool:
    """A checkpoint has the metrics, but not what a watcher or a callback logged.

    Those are not worth other weights, which another release or a GPU could give.
    """
    record, config = trial.record, trial.config
    logs_more = is_watched(trial, config) or "callbacks" in config.trainer.others
    same_release = record.provenance.versions.get("mlplab") == now.versions["mlplab"]
    return logs_more and same_release and record.device == "cpu"


def _salvage_record(folder: Path, siblings: Sequence[Trial]) -> Record | None:
    """For a run with no backup. A checkpoint has the config and data; siblings give the rest."""
    for name in ("best.ckpt", "last.ckpt"):
        with suppress(ValueError, yaml.YAMLError, LookupError, TypeError, AttributeError):
            return _record_from(folder, load_checkpoint(folder / "checkpoints" / name), siblings)
    return None


def _record_from(folder: Path, checkpoint: dict[str, Any], siblings: Sequence[Trial]) -> Record:
    config, data = (checkpoint["hyper_parameters"][key] for key in ("config", "data"))
    hydra = read_hydra_file(folder, "hydra.yaml")["hydra"]
    overrides, choices = hydra["overrides"]["task"], choices_in(hydra)
    unknown = Provenance(command=[], versions={}, hardware={}, code={})
    shared: dict[str, Any] = {"swept": {}, "device": "cpu", "threads": 1, "provenance": unknown}
    if siblings:
        like = siblings[0].record
        settings = by_key(overrides) | flatten(config) | choices
        swept = {key: settings.get(key) for key in like.swept}
        shared = {key: getattr(like, key) for key in shared} | {"swept": swept}
    return Record(
        overrides=overrides,
        config=config,
        choices=choices,
        engine=choose_engine(validate(config))[0],
        parameters=sum(tensor.numel() for tensor in checkpoint["state_dict"].values()),
        data=data,
        **shared,
    )
