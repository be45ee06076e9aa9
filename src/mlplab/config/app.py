"""The Hydra application, shared by the command line and the Python API."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from mlplab.config.callbacks import Train, run_jobs
from mlplab.config.compose import Job, as_tree, make_job, parse
from mlplab.config.grid import grid_axes
from mlplab.config.hydra_errors import as_input_errors
from mlplab.config.settings import by_key
from mlplab.errors import InputError

# A checkout has conf/ at its top; a wheel has it inside the package.
_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
_FOLDERS = ["hydra.run.dir", "hydra.sweep.dir"]
_NAMES = [*_FOLDERS, "data.root", "data.path", "data.test_path"]
_NAMES += [
    f"data.{key}" for key in ("target", "group", "time", "sheet", "drop", "keep", "categorical")
]


class App:
    def __init__(self, config_dir: str | Path | None = None, config_name: str = "config") -> None:
        version.setbase("1.3")
        search_path = create_config_search_path(str(CONF))
        if config_dir is not None:
            if not Path(config_dir).is_dir():
                raise InputError(f"--config-dir {config_dir}: no such folder")
            address = f"file://{Path(config_dir).absolute()}"
            search_path.prepend("command-line", address, SearchPathQuery(provider="schema"))
        self.hydra = Hydra("train", ConfigLoaderImpl(search_path))
        self.loader = self.hydra.config_loader
        self.config_name = config_name

    def run(
        self,
        overrides: Sequence[str],
        *,
        multirun: bool,
        single: Train,
        task: Callable[[DictConfig], Any],
    ) -> Path:
        """Train a single run, or hand a sweep to the sweeper. Returns the run's folder.

        `task` is what Hydra's own launchers call for each job.
        """
        overrides = [_quoted_if_need_be(line) for line in overrides]
        with as_input_errors(overrides):
            config, swept = self._compose(overrides)
            context = HydraContext(self.loader, Callbacks(config))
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
                    return self._single(job, single, context, config)
            return self._sweep(task, context, config)

    def _single(self, job: Job, train: Train, context: HydraContext, config: DictConfig) -> Path:
        context.callbacks.on_run_start(config=config, config_name=self.config_name)
        [ending] = run_jobs([job], train, context, config)
        context.callbacks.on_run_end(config=config, config_name=self.config_name, job_return=ending)
        return job.folder

    def _sweep(
        self, task: Callable[[DictConfig], Any], context: HydraContext, config: DictConfig
    ) -> Path:
        config.hydra.mode = RunMode.MULTIRUN
        folder = Path(config.hydra.sweep.dir).absolute()
        sweeper = Plugins.instance().instantiate_sweeper(
            hydra_context=context, task_function=task, config=config
        )
        context.callbacks.on_multirun_start(config=config, config_name=self.config_name)
        sweeper.sweep(list(as_tree(config)["hydra"]["overrides"]["task"]))
        context.callbacks.on_multirun_end(config=config, config_name=self.config_name)
        return folder

    def _compose(self, overrides: Sequence[str]) -> tuple[DictConfig, list[str]]:
        """The master config, and the overrides that sweep."""
        parsed = OverridesParser.create(config_loader=self.loader).parse_overrides(list(overrides))
        # Hydra composes a swept group's default, which may lack keys that its swept options have.
        lines = [
            f"{o.get_key_element()}={grid_axes([o])[o.get_key_element()][0]}"
            if o.is_sweep_override()
            and not o.is_hydra_override()
            and self.loader.get_group_options(o.key_or_group)
            else str(o.input_line)
            for o in parsed
        ]
        # An experiment, a search or folds can make a sweep with no -m, so either key will do.
        folders = {key: value for key, value in by_key(overrides).items() if key in _FOLDERS}
        if len(folders) == 1:
            [folder] = folders.values()
            lines += [f"{key}={folder}" for key in _FOLDERS if key not in folders]
        config = self.loader.load_configuration(self.config_name, lines, RunMode.MULTIRUN)
        config.hydra.overrides.task = [o.input_line for o in parsed if not o.is_hydra_override()]
        return config, [str(o.input_line) for o in parsed if o.is_sweep_override()]


def run_command(
    arguments: Sequence[str], single: Train, task: Callable[[DictConfig], Any]
) -> Path | None:
    """`mlplab train`. Returns the run's folder, or None where a flag only asked a question."""
    parser = get_args_parser()
    parser.prog = "mlplab train"
    args = parser.parse_intermixed_args(arguments)
    if args.config_path or args.experimental_rerun:
        raise InputError("Use --config-dir for your own configs, and `mlplab reproduce` to rerun")
    app = App(args.config_dir, args.config_name or "config")
    hydra, name = app.hydra, app.config_name
    args.overrides = [_quoted_if_need_be(line) for line in args.overrides]
    with as_input_errors(args.overrides):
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
            return app.run(args.overrides, multirun=args.multirun, single=single, task=task)
    return None


def current_job(config: DictConfig) -> Job:
    """The job that one of Hydra's own launchers is running in this process."""
    hydra = HydraConfig.get()
    whole = OmegaConf.create({**OmegaConf.to_container(config), "hydra": hydra})  # type: ignore[dict-item]
    tree = as_tree(whole)
    return make_job(tree, config, Path(hydra.runtime.output_dir))


def _quoted_if_need_be(line: str) -> str:
    """Hydra refuses an unquoted `Größe (cm)`. Where a file or a column is meant, so be it."""
    key, _, value = line.partition("=")
    if key.lstrip("+") not in _NAMES:
        return line
    try:
        parse(line)
    except HydraException:
        if not value.startswith(("[", "'", '"')):
            return f"{key}={QuotedString(value, Quote.single).with_quotes()}"
    return line
