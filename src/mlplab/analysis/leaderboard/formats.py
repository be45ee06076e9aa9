"""Rows of plain values as CSV, JSON or Markdown."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

from mlplab.text import harmless, inert, markdown_table

Rows = Sequence[Mapping[str, Any]]


def to_csv(rows: Rows) -> str:
    text = io.StringIO()
    lines = ([inert(c) if isinstance(c, str) else c for c in line] for line in _cells(rows))
    csv.writer(text, lineterminator="\n").writerows(lines)
    return text.getvalue()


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
