"""Rows of plain values as CSV, JSON or Markdown."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from mlplab.text import csv_line, harmless, markdown_table

Rows = Sequence[Mapping[str, Any]]


def to_csv(rows: Rows) -> str:
    return "".join(f"{csv_line(line)}\n" for line in _cells(rows))


def to_json(rows: Rows) -> str:
    return harmless(json.dumps(rows, indent=1, ensure_ascii=False)) + "\n"


def to_markdown(rows: Rows) -> str:
    header, *lines = _cells(rows)
    return markdown_table(header, lines)


def _cells(rows: Rows) -> list[list[Any]]:
    def cell(value: Any) -> Any:
        return " ".join(value) if isinstance(value, list) else "" if value is None else value

    header = list(dict.fromkeys(key for row in rows for key in row)) or ["trial"]
    return [header, *([cell(row.get(key)) for key in header] for row in rows)]
