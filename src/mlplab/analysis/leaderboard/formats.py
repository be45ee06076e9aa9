"""Rows of plain values as CSV, JSON, Markdown or LaTeX."""

import json
from typing import Any

from mlplab.analysis.leaderboard.latex import tabular
from mlplab.text import csv_line, harmless, markdown_table

Row = dict[str, Any]


def to_csv(rows: list[Row]) -> str:
    return "".join(f"{csv_line(line)}\n" for line in _cells(rows))


def to_json(rows: list[Row]) -> str:
    return harmless(json.dumps(rows, indent=1, ensure_ascii=False)) + "\n"


def to_markdown(rows: list[Row]) -> str:
    header, *lines = _cells(rows)
    return markdown_table(header, lines)


def to_latex(rows: list[Row]) -> str:
    header, *lines = _cells(rows)
    return tabular(header, lines, "l" * len(header))


WRITERS = {"csv": to_csv, "json": to_json, "markdown": to_markdown, "latex": to_latex}


def _cells(rows: list[Row]) -> list[list[Any]]:
    def cell(value: Any) -> Any:
        return " ".join(value) if isinstance(value, list) else "" if value is None else value

    header = list(dict.fromkeys(key for row in rows for key in row)) or ["trial"]
    return [header, *([cell(row.get(key)) for key in header] for row in rows)]
