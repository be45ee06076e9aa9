"""A leaderboard to the page's sections, and those to HTML."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import jinja2
from jinja2.runtime import Markup

from mlplab.analysis.leaderboard import advice
from mlplab.analysis.leaderboard import cells as grid
from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.analysis.leaderboard.entry import Entry
from mlplab.analysis.leaderboard.standings import Standings
from mlplab.analysis.paths import without_absolute_paths
from mlplab.analysis.report.charts import charts
from mlplab.errors import InputError
from mlplab.figures.saving import render
from mlplab.figures.style import Captioned, Panel, compose
from mlplab.inference.blend import Blend, read_blend
from mlplab.runs.output import write_output
from mlplab.runs.ranking import WHAT_PARTS_CONTESTS
from mlplab.runs.run import Run
from mlplab.runs.trial import Trial
from mlplab.text import measurement, printable, setting, some

_DRAWN = 3  # data sets or splits that get figures: each takes a second or two


@dataclass
class PageSection:
    standings: Standings
    charts: list[Captioned] = field(default_factory=list)
    blend: Blend | None = None
    split: str = "test"  # the rows that `model` and `metrics` are from
    metrics: dict[str, float] = field(default_factory=dict)
    model: list[Captioned] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    @property
    def featured(self) -> Entry | None:
        """The winner, or the only configuration there is."""
        entries = self.standings.entries
        return entries[0] if len(entries) == 1 else self.standings.winner

    @cached_property
    def trials(self) -> list[Trial]:
        return [trial for entry in self.standings.entries for trial in entry.listed.trials]

    @property
    def labels(self) -> list[tuple[str, tuple[str, ...], str]]:
        """The name, tags and notes of each run that has any."""
        configs = (trial.record.config for trial in self.trials)
        found = (
            (c.get("name") or "", tuple(c.get("tags", [])), c.get("notes") or "") for c in configs
        )
        return [label for label in dict.fromkeys(found) if any(label)]

    @property
    def ranking(self) -> list[grid.CellColumn]:
        """Rank and score come first, where the page can keep them in view."""
        standings = self.standings
        first = ("#", standings.monitor)
        columns = sorted(grid.ranking_grid(standings), key=lambda c: c.header not in first)
        return columns + [grid.setting_column(standings, key) for key in standings.minor]

    @property
    def notes(self) -> list[advice.Advice]:
        notes = [*self.standings.notes, *grid.failures(self.standings), *self.left_out]
        return advice.with_commands(self.standings, notes)

    def add_blend(self) -> None:
        """The blend of the one sweep that these trials come from, if it is made of them."""
        folder, *others = {trial.folder.parent for trial in self.trials}
        if others or folder not in self.standings.whole_sweeps:
            return
        trials = list(Run(folder).open_trials([]))
        try:
            blend = read_blend(folder, trials)
        except InputError as error:
            self.left_out.append(f"Left out the blend. {error}")
            return
        if blend and blend.weights.keys() <= {trial.name for trial in self.trials}:
            self.blend = blend
            if warning := blend.staleness(trials):
                self.left_out.append(warning)

    def add_model(self, *, trust: bool) -> None:
        """Of the blend, or else of the winner's first repeat: the best repeat would flatter."""
        if self.blend:
            by_name = {trial.name: trial for trial in self.trials}
            trials = [by_name[name] for name in self.blend.weights]
        elif self.standings.winner:
            trials = self.standings.winner.counted.trials[:1]
        else:
            return
        from mlplab.analysis.report.model import model_figures

        try:
            self.split, self.metrics, self.model = model_figures(trials, self.blend, trust=trust)
        except InputError as error:
            self.left_out.append(f"Left out the model's predictions. {error}")


class ReportPage:
    def __init__(
        self, *folders: str | Path, where: Sequence[str] = (), trust: bool = False
    ) -> None:
        self.name = some([Path(folder).expanduser().resolve().name for folder in folders])
        self.where = where
        leaderboard = Leaderboard.read(*folders, where=where)
        self.sections = [PageSection(standings) for standings in leaderboard.standings]
        for section in self.sections:
            section.add_blend()
        for section in self.sections[:_DRAWN]:
            section.charts = list(charts(section.standings))
            section.add_model(trust=trust)
        for section in self.sections[_DRAWN:]:
            section.left_out.append(
                f"Left out the figures for {section.standings.title}: only the first {_DRAWN} "
                "data sets or splits get them."
            )

    def write(self, path: Path) -> None:
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            finalize=_fit_to_share,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters |= {"image": _image, "setting": setting, "measurement": measurement}
        page = templates.get_template("page.html.jinja").render(
            name=self.name,
            where=self.where,
            apart=WHAT_PARTS_CONTESTS,
            sections=self.sections,
            grid=grid,
            advice=advice,
        )
        write_output(path, page.encode(errors="replace"))

    def save_figures(self, folder: Path, kind: str) -> list[Path]:
        paths = []
        for number, section in enumerate(self.sections, 1):
            prefix = f"{number}_" if len(self.sections) > 1 else ""
            for found in section.charts + section.model:
                paths.append(folder / f"{prefix}{found.name}.{kind}")
                write_output(paths[-1], render(found.figure, kind))
        return paths


def _fit_to_share(value: object) -> str:
    """Every value on the page passes through here. Markup is the template's own."""
    return value if isinstance(value, Markup) else without_absolute_paths(printable(value))


def _image(panel: Panel) -> str:
    """An SVG in an <img> runs no script, fetches nothing, and keeps its ids to itself."""
    svg = render(compose([panel]), "svg")
    return Markup(f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}")
