"""Values as text, the same in a message, a terminal, a page and a figure."""

import re
from collections.abc import Callable, Iterable, Sequence

_PLAIN_CELL = re.compile(r"\w[\w .:/@+-]*|[+-]\d+(\.\d+)?")


def printable(text: object) -> str:
    """One line. Control characters would steer a terminal, and make an SVG unreadable."""
    line = str(text)
    return line if line.isprintable() else "".join(c if c.isprintable() else " " for c in line)


def harmless(text: str) -> str:
    """With every character that would steer a terminal spelt out, as JSON spells it."""
    return re.sub(r"[\0-\10\13-\37\177-\237]", lambda found: f"\\u{ord(found[0]):04x}", text)


def measurement(value: float, like: float | None = None) -> str:
    """With the precision that suits `like`: a spread is written as its mean is."""
    size = abs(value if like is None else like)
    if size >= 1e7 or 0 < size < 1e-4:
        return f"{value:.2e}"
    return f"{value:,.{4 if size < 10 else 2 if size < 1000 else 0}f}"


def setting(value: object) -> str:
    """As an override spells it, but for the last digits of a value that a search drew."""
    if isinstance(value, float):
        return f"{value:g}" if float(f"{value:g}") == value else f"{value:.3g}"
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    return printable(value)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quoted(text: str) -> str:
    """For a message: short, and with no control character for a terminal to obey."""
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


def listed(names: Sequence[str], most: int = 8, spell: Callable[[str], str] = quoted) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(spell, names[:most])) + more


def some(names: Sequence[str], most: int = 5) -> str:
    """Names that need no quotes, such as trials'."""
    return listed(names, most, printable)


def csv_cell(text: str) -> str:
    """Quoted where it must be, and never a formula.

    A spreadsheet runs text that begins like a formula, unless an apostrophe comes first. It may
    also start a cell after a semicolon or a tab.
    """
    if _PLAIN_CELL.fullmatch(text):
        return text
    text = harmless(text.replace("\r", "\n"))
    text = text.encode(errors="backslashreplace").decode()  # a file's name may be any bytes
    text = re.sub(r"(^|[;\t\n])(?=[\s\"]*[=+\-@])", r"\1'", text)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",\n]', text) else text


def csv_line(cells: Iterable[object]) -> str:
    """A lone empty cell is quoted, because readers skip a blank line."""
    return ",".join(csv_cell(c) if isinstance(c, str) else str(c) for c in cells) or '""'


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a small table, indented."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def markdown_text(text: object) -> str:
    """Entities, since Markdown's dialects disagree on what a backslash escapes."""
    special = r"[\\`*|<>&\[\]~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(special, lambda found: f"&#{ord(found[0])};", printable(text))


def markdown_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(markdown_text, cells))} |\n" for cells in lines)
