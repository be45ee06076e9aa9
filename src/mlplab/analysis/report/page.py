"""A leaderboard to the page's sections, and those to HTML."""

import base64
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
from jinja2.runtime import Markup

from mlplab.analysis.leaderboard import advice
from mlplab.analysis.leaderboard import cells as grid
from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.analysis.leaderboard.entry import Entry
from mlplab.analysis.leaderboard.standings import Standings
from mlplab.analysis.report.charts import charts
from mlplab.analysis.report.paths import without_absolute_paths
from mlplab.errors import InputError
from mlplab.figures.diagnosis import Captioned
from mlplab.figures.saving import render
from mlplab.runs.output import write_output
from mlplab.runs.ranking import WHAT_PARTS_CONTESTS
from mlplab.text import printable, some

_DRAWN = 3  # data sets or splits that get figures: each takes a second or two


@dataclass
class PageSection:
    standings: Standings
    charts: list[Captioned] = field(default_factory=list)
    model: list[Captioned] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    @property
    def featured(self) -> Entry | None:
        """The winner, or the only configuration there is."""
        entries = self.standings.entries
        return entries[0] if len(entries) == 1 else self.standings.winner


class ReportPage:
    def __init__(self, folder: str | Path, *, trust: bool = False) -> None:
        self.name = Path(folder).expanduser().resolve().name
        self.sections = [PageSection(standings) for standings in Leaderboard.read(folder).standings]
        for section in self.sections[:_DRAWN]:
            section.charts = list(charts(section.standings))
            if winner := section.standings.winner:
                try:
                    section.model = _model_figures(winner, trust)
                except InputError as error:
                    section.left_out.append(f"Left out the model's predictions. {error}")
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
        templates.filters |= {"image": _image, "some": some}
        page = templates.get_template("page.html.jinja").render(
            name=self.name,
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


def _model_figures(winner: Entry, trust: bool) -> list[Captioned]:
    from mlplab.analysis.report.winner import model_figures

    # The first repeat, not the best: the figures should not flatter.
    return model_figures(winner.counted.trials[0], trust=trust)


def _fit_to_share(value: object) -> str:
    """Every value on the page passes through here. Markup is the template's own."""
    return value if isinstance(value, Markup) else without_absolute_paths(printable(value))


def _image(found: Captioned) -> str:
    """An SVG in an <img> runs no script, fetches nothing, and keeps its ids to itself."""
    return Markup(
        f"data:image/svg+xml;base64,{base64.b64encode(render(found.figure, 'svg')).decode()}"
    )
