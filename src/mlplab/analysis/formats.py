"""Rows of plain values as CSV, JSON or Markdown."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

from mlplab.figures.text import markdown_table

Rows = Sequence[Mapping[str, Any]]


def to_csv(rows: Rows) -> str:
    text = io.StringIO()
    lines = ([_inert(cell) for cell in line] for line in _cells(rows))
    csv.writer(text, lineterminator="\n").writerows(lines)
    return text.getvalue()


def to_json(rows: Rows) -> str:
    return json.dumps(rows, indent=1, ensure_ascii=False) + "\n"


def to_markdown(rows: Rows) -> str:
    header, *lines = _cells(rows)
    return markdown_table(header, lines)


def _cells(rows: Rows) -> list[list[Any]]:
    def cell(value: Any) -> Any:
        return " ".join(value) if isinstance(value, list) else "" if value is None else value

    header = list(dict.fromkeys(key for row in rows for key in row)) or ["trial"]
    return [header, *([cell(row.get(key)) for key in header] for row in rows)]


def _inert(cell: Any) -> Any:
    """A spreadsheet runs text that begins like a formula, unless an apostrophe comes first."""
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\r", "\n")  # which the writer quotes, so that it cannot start a row
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
