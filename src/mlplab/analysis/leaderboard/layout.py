"""Standings laid out for a terminal, or as Markdown."""

import textwrap
from collections import Counter
from typing import NamedTuple

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table

from mlplab.analysis.leaderboard.advice import with_commands
from mlplab.analysis.leaderboard.cells import (
    CellColumn,
    failures,
    ranking_grid,
    split_grid,
    summary,
    verdict,
)
from mlplab.analysis.leaderboard.standings import Standings
from mlplab.text import markdown_table, markdown_text, printable, some

_GAP = 2  # between columns


class Layout(NamedTuple):
    heading: str
    columns: list[CellColumn]
    lines: list[str]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*([cell.text for cell in c.cells] for c in self.columns), strict=True))


def lay_out(standings: Standings, top: int | None) -> Layout:
    caveats = [*standings.notes, *failures(standings)]
    if len(standings.entries) == 1:
        [entry] = standings.entries
        if entry.baseline:
            caveats.insert(0, f"Baseline: {printable(entry.baseline[0])}")
        columns = split_grid(standings, entry) if entry.counted.scored else []
        return Layout(f"{standings.title}: {summary(standings, entry)}", columns, caveats)
    lines = verdict(standings) + caveats
    if standings.minor:
        chosen, minor = (
            some([standings.headers[key] for key in keys], 20)
            for keys in (standings.chosen, standings.minor)
        )
        lines.insert(0, f"Not shown, since {chosen} sets them: {minor}. --format csv has them.")
    if top is not None and (hidden := standings.entries[top:]):
        states = Counter(entry.state for entry in hidden)
        kinds = ", ".join(f"{number:,} {status}" for status, number in states.items())
        lines.insert(0, f"Not shown: {kinds} (mlplab leaderboard --all lists them)")
    return Layout(f"{standings.title}: {standings.heading}", ranking_grid(standings, top), lines)


def show(standings: Standings, top: int | None, console: Console) -> None:
    """In a terminal, each piece of advice is followed by the command that acts on it."""

    def say(text: str, style: str = "") -> None:
        text = printable(text).replace(" ± ", "\0±\0")  # a mean stays on its deviation's line
        text = textwrap.fill(text, console.width, subsequent_indent="  ", break_on_hyphens=False)
        console.print(text.replace("\0", " "), style=style)

    layout = lay_out(standings, top)
    lines = with_commands(standings, layout.lines)
    say(layout.heading, "bold")
    kept = _fitted(layout.columns, console.width)
    if kept:
        # A rule of box.SIMPLE_HEAD is one wide, so with one of padding the gap is two.
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
        for column in kept:
            # Too many settings fold onto more lines; a number is never cut.
            whole = column.align == "right"
            table.add_column(column.header, justify=column.align, overflow="fold", no_wrap=whole)
        for row in layout._replace(columns=kept).rows:
            table.add_row(*row)
        console.print(table, soft_wrap=False)
    if lines:
        console.print()
    if left_out := [column.header for column in layout.columns if column not in kept]:
        say(f"No room for: {', '.join(left_out)}", "dim")
    for line, commands in lines:
        say(line)
        for command in commands:
            console.print(f"  {printable(command)}", style="cyan", soft_wrap=True)  # to be copied


def _fitted(columns: list[CellColumn], width: int) -> list[CellColumn]:
    def needed(column: CellColumn) -> int:
        return max(map(cell_len, [column.header, *(cell.text for cell in column.cells)])) + _GAP

    kept = list(columns)
    for column in sorted(columns, key=lambda column: column.spare)[::-1]:
        if column.spare and sum(map(needed, kept)) - _GAP > width:
            kept.remove(column)
    return kept


def markdown(layout: Layout) -> str:
    parts = [f"**{markdown_text(layout.heading)}**\n"]
    if layout.columns:
        parts.append(markdown_table([column.header for column in layout.columns], layout.rows))
    if layout.lines:
        parts.append("".join(f"- {markdown_text(line)}\n" for line in layout.lines))
    return "\n".join(parts)
