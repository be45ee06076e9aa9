"""What a run prints before it trains, and after."""

import shlex
from collections.abc import Sequence

from rich.console import Console

from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.config.search import Sampling, Search
from mlplab.config.settings import flatten
from mlplab.config.validate import validate
from mlplab.runs.run import Run
from mlplab.runs.trial import Record, Trial
from mlplab.terminal import short_path
from mlplab.text import counted, printable
from mlplab.training.choice import choose_engine

_ALWAYS = ["model.activation", "model.init", "optimizer.name", "optimizer.lr", "data.batch_size"]
_ALWAYS += ["trainer.max_epochs", "seed"]
_IF_SET = ["model.dropout", "model.norm", "optimizer.momentum", "optimizer.weight_decay"]
_IF_SET += ["schedule.name", "schedule.warmup", "loss.label_smoothing", "patience"]
_IF_SET += ["trainer.gradient_clip_val", "trainer.precision", "data.shift", "data.flip"]


def announce_start(
    console: Console,
    run: Run,
    trials: Sequence[Trial],
    workers: int,
    search: Search | None,
    code: str | None,
) -> None:
    records = [trial.record for trial in trials]
    data = [
        f"{info.name}: {info.rows['train']:,} training, {info.rows['val']:,} validation and "
        f"{info.rows['test']:,} test rows"
        for info in (record.data for record in records)
    ]
    engines = _distinct([_engine(record) for record in records])
    if search is not None:
        size = counted(len(trials), "trial") + " so far" * isinstance(search, Sampling)
        engines = f"{size}, {engines}, {counted(workers, 'worker')}"
    else:
        engines += f", {counted(records[0].threads, 'thread')}"
    lines = {
        "Data": _distinct(data, "; "),
        "Network": _distinct([_network(record) for record in records]),
        "Recipe": _recipe(records),
        "Training": engines,
    }
    if search is not None and search.name != "grid":
        settings = search.model_dump(exclude={"name"}, exclude_none=True)
        lines["Search"] = " ".join([search.name, *(f"{k}={v:g}" for k, v in settings.items())])
    if code:
        lines["Code"] = code
    lines["Folder"] = short_path(run.folder)
    for label, text in lines.items():
        console.print(f"{label:9}{printable(text)}")
        if label == "Data":
            for line in records[0].data.details.get("summary", []):
                console.print(f"{'':9}{printable(line)}")
    slow = (validate(record.config) for record in records if record.engine == "autograd")
    for reason in dict.fromkeys(choose_engine(config)[1] for config in slow):
        if reason:
            console.print(f"Using the autograd engine: {printable(reason)}.")


def announce_end(console: Console, run: Run, leaderboard: Leaderboard) -> None:
    console.print()
    leaderboard.show(console)
    folder = shlex.quote(short_path(run.folder))
    console.print(f"\nRead the report: mlplab report {folder}")
    console.print(f"See the curves:  mlplab board {folder}")


def _engine(record: Record) -> str:
    stepper = f" ({record.stepper})" if record.stepper else ""
    return f"{record.engine} engine{stepper} on {record.device}"


def _network(record: Record) -> str:
    model = record.config["model"]
    if not model["_target_"].startswith("mlplab."):
        return model["_target_"]
    sizes = [record.data.in_features, *model["hidden_sizes"], record.data.out_features]
    return "-".join(map(str, sizes))


def _recipe(records: Sequence[Record]) -> str:
    settings = [flatten(record.config) for record in records]
    parts = []
    for key in _ALWAYS + _IF_SET:
        values = [found[key] for found in settings if key in found]
        in_use = any(value not in (None, 0, "none", "constant") for value in values)
        if in_use or (values and key in _ALWAYS):
            name = key.removesuffix(".name").rpartition(".")[2]
            parts.append(f"{name}={_distinct(list(map(str, values)), ',')}")
    return " ".join(parts)


def _distinct(values: Sequence[str], separator: str = ", ") -> str:
    distinct = list(dict.fromkeys(values))
    return separator.join(distinct if len(distinct) <= 8 else [*distinct[:3], "...", distinct[-1]])
