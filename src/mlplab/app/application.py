"""The Hydra application, shared by the command line and the Python API."""

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from mlplab.app.axes import check_range, grid_axes
from mlplab.app.compose import as_tree, is_group, make_job
from mlplab.app.errors import as_input_errors
from mlplab.app.hooks import PairedCallbacks, log_as_hydra, log_one_job
from mlplab.app.launch import run_jobs, train_job
from mlplab.app.primary import primary_config
from mlplab.app.spelling import FOLDERS, quoted, respell
from mlplab.config.keys import by_key
from mlplab.errors import InputError
from mlplab.project import CONF, enter_projects, find_project
from mlplab.sweeps.job import Job

_USUAL_FOLDER = "outputs/${now:%Y-%m-%d_%H-%M-%S_%f}"  # as in conf/config.yaml


class App:
    def __init__(self, *config_dirs: str | Path | None, config_name: str = "config") -> None:
        """A file in one of `config_dirs` comes before a built-in file of the same name."""
        version.setbase("1.3")
        self.folders = [Path(d).expanduser().absolute() for d in config_dirs if d is not None]
        if (project := find_project()) and (project / "conf").is_dir():
            self.folders.append(project / "conf")
        search_path = create_config_search_path(str(CONF))
        for folder in reversed(self.folders):
            if not folder.is_dir():
                raise InputError(f"{folder}: no such folder of configs")
            search_path.prepend("command-line", f"file://{folder}")
        self.hydra = Hydra("train", ConfigLoaderImpl(search_path))
        self.loader = self.hydra.config_loader
        self.config_name = config_name

    def primary(self, overrides: Sequence[str]) -> str:
        return primary_config(self.config_name, self.folders, CONF, by_key(overrides))

    def run(self, overrides: Sequence[str], *, multirun: bool) -> Path:
        """Train a single run, or hand a sweep to the sweeper. Returns the run's folder."""
        overrides = respell(overrides)
        with as_input_errors(overrides):
            config, swept = self._compose(overrides)
            if folder := _named_folder(config):
                overrides = [*overrides, f"hydra.run.dir={quoted(folder)}"]
                config, _ = self._compose(overrides)
            log_as_hydra(config)
            if not (multirun or config.hydra.mode == RunMode.MULTIRUN):
                if swept:
                    raise InputError(
                        f"{swept[0]}: to try each of these values, add -m (in Python, use sweep). "
                        "For one list, write [a,b]; hidden sizes may also be written 256x128."
                    )
                config.hydra.mode = RunMode.RUN
                job = make_job(as_tree(config), config, Path(config.hydra.run.dir).absolute())
                if job.search.name != "grid":
                    raise InputError(f"search.name={job.search.name}: a search needs -m")
                if not job.config.data.fold_overrides():
                    return self._single(job, config)
                if _chosen_folders(config) == {"run"}:  # folds make a sweep of what was one run
                    config, _ = self._compose(
                        [*overrides, f"hydra.run.dir={quoted(str(job.folder))}"]
                    )
            return self._sweep(config)

    def folder_for(self, overrides: Sequence[str], *, multirun: bool) -> Path:
        """Where a run with these overrides would go, if it began now."""
        with as_input_errors(overrides):
            config, _ = self._compose(respell(overrides))
            is_sweep = multirun or config.hydra.mode == RunMode.MULTIRUN
            usual = config.hydra.sweep.dir if is_sweep else config.hydra.run.dir
            return Path(_named_folder(config) or usual).absolute()

    def _single(self, job: Job, config: DictConfig) -> Path:
        callbacks, name = PairedCallbacks(config), self.config_name
        log_one_job(job, config)
        callbacks.on_run_start(config=config, config_name=name)
        try:
            [ending] = run_jobs([job], HydraContext(self.loader, callbacks), config)
        except BaseException as error:
            ending = callbacks.end_running_jobs(error)
            raise
        finally:
            callbacks.on_run_end(config=config, config_name=name, job_return=ending)
        return job.folder

    def _sweep(self, config: DictConfig) -> Path:
        config.hydra.mode = RunMode.MULTIRUN
        callbacks, folder = PairedCallbacks(config), Path(config.hydra.sweep.dir).absolute()
        sweeper = Plugins.instance().instantiate_sweeper(
            hydra_context=HydraContext(self.loader, callbacks),
            task_function=train_job,
            config=config,
        )
        if config.search.name != "grid" and not getattr(sweeper, "searches", False):
            raise InputError(f"search={config.search.name} needs hydra/sweeper=mlplab")
        launcher = getattr(sweeper, "launcher", None)
        if getattr(sweeper, "max_batch_size", None) and getattr(launcher, "trains_together", False):
            raise InputError("hydra.sweeper.max_batch_size: this launcher takes all jobs at once")
        callbacks.on_multirun_start(config=config, config_name=self.config_name)
        try:
            sweeper.sweep(list(as_tree(config)["hydra"]["overrides"]["task"]))
        except BaseException as error:
            callbacks.end_running_jobs(error)
            raise
        finally:
            callbacks.on_multirun_end(config=config, config_name=self.config_name)
        return folder

    def _compose(self, overrides: Sequence[str]) -> tuple[DictConfig, list[str]]:
        """The master config, and the overrides that sweep."""
        parsed = OverridesParser.create(config_loader=self.loader).parse_overrides(list(overrides))
        for override in parsed:
            check_range(override)
        # Hydra composes a swept group's default, which may lack keys that its swept options have.
        lines = [
            f"{o.get_key_element()}={grid_axes([o])[o.get_key_element()][0]}"
            if o.is_sweep_override()
            and not o.is_hydra_override()
            and is_group(self.loader, o.key_or_group)
            else str(o.input_line)
            for o in parsed
        ]
        # An experiment, a search or folds can make a sweep with no -m, so either key will do.
        folders = {key: value for key, value in by_key(overrides).items() if key in FOLDERS}
        if len(folders) == 1:
            [folder] = folders.values()
            lines += [f"{key}={folder}" for key in FOLDERS if key not in folders]
        name = self.primary(overrides)
        try:
            config = self.loader.load_configuration(name, lines, RunMode.MULTIRUN)
        except KeyError as error:
            raise InputError(f"hydra.job.env_copy: the variable {error} is not set") from None
        config.hydra.overrides.task = [o.input_line for o in parsed if not o.is_hydra_override()]
        return config, [str(o.input_line) for o in parsed if o.is_sweep_override()]


def run_command(arguments: Sequence[str]) -> Path | None:
    """`mlplab train`. Returns the run's folder, or None where a flag only asked a question."""
    parser = get_args_parser()
    parser.prog = "mlplab train"
    args = parser.parse_intermixed_args(arguments)
    _check_flags(args)
    enter_projects()
    app = App(args.config_path, args.config_dir, config_name=args.config_name or "config")
    args.overrides = respell(args.overrides)
    with as_input_errors(args.overrides):
        hydra, name = app.hydra, app.primary(args.overrides)
        if args.help:
            hydra.app_help(name, parser, args)
        elif args.hydra_help:
            hydra.hydra_help(name, parser, args)
        elif args.cfg:
            hydra.show_cfg(name, args.overrides, args.cfg, args.package, args.resolve)
        elif args.info:
            hydra.show_info(args.info, name, args.overrides)
        elif args.shell_completion:
            hydra.shell_completion(name, args.overrides)
        else:
            return app.run(args.overrides, multirun=args.multirun)
    return None


def _chosen_folders(config: DictConfig) -> set[str]:
    """Which of `run` and `sweep` have a folder other than the usual one."""
    own = as_tree(config)["hydra"]
    return {kind for kind in ("run", "sweep") if own[kind]["dir"] != _USUAL_FOLDER}


def _named_folder(config: DictConfig) -> str | None:
    """The usual folder with the run's name at its end, unless the user has chosen a folder."""
    words = re.findall(r"\w+", str(config.get("name") or ""))
    if not words or _chosen_folders(config):
        return None
    return f"{config.hydra.run.dir}_{'-'.join(words)[:50]}"


def _check_flags(args: Namespace) -> None:
    if args.experimental_rerun:
        raise InputError(
            "--experimental-rerun: use `mlplab reproduce TRIAL`, or --config-path TRIAL/.hydra"
        )
    if (args.resolve or args.package) and not (args.cfg or args.help):
        raise InputError("--resolve and --package go with --cfg, as in --cfg job --resolve")
    if sum(map(bool, [args.run, args.multirun, args.cfg, args.info, args.shell_completion])) > 1:
        raise InputError("Choose one of --run, --multirun, --cfg, --info and --shell-completion")
