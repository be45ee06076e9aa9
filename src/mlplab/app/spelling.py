"""Overrides as people type them, in the spelling that Hydra reads."""

import re
from collections.abc import Iterable

from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from mlplab.app.compose import parse
from mlplab.config.search import MAX_TRIALS
from mlplab.errors import InputError

FOLDERS = ["hydra.run.dir", "hydra.sweep.dir"]
LISTS_OF_NAMES = ["data.drop", "data.keep", "data.categorical", "data.missing"]
_PATHS = [*FOLDERS, "data.root", "data.path", "data.test_path", "data.group_path", "init_from"]
_NAMES = ["data.target", "data.group", "data.time", "data.sheet"]
_TEXT_KEYS = {*_PATHS, *_NAMES, *LISTS_OF_NAMES}
# These must name something that exists, so a stray word joined to one cannot pass unnoticed.
_CHECKED = _TEXT_KEYS - {*FOLDERS, "data.root", "data.missing"}
_OVERRIDE = re.compile(r"~|\+*[\w./@-]+=")
_WINDOWS_PATH = re.compile(r"[A-Za-z]:\\|\\\\\w")
# A quotation that is a whole item, an escape, or any other character.
_PIECE = re.compile(r"""(?<![^\[,(])\s*(['"])(?:\\.|(?!\1).)*\1|\\.|.""", re.DOTALL)


def respell(words: Iterable[str]) -> list[str]:
    """Hydra refuses `[Höhe,mass (g)]`, and reads `1.50` as 1.5. A name is taken as it was typed."""
    return [_with_names_quoted(_spaced(line)) for line in _rejoined(words)]


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _rejoined(words: Iterable[str]) -> list[str]:
    """Put back together a list or a name that the shell has split at its spaces."""
    lines: list[str] = []
    for word in words:
        key, _, value = lines[-1].partition("=") if lines else ("", "", "")
        unfinished = value.count("[") > value.count("]") or key.lstrip("+") in _CHECKED
        if unfinished and not _OVERRIDE.match(word):
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def _spaced(line: str) -> str:
    """`geomspace(0.001,0.1,5)` is five values, evenly spaced on a log scale, as in NumPy."""
    key, _, value = line.partition("=")
    if not (call := re.fullmatch(r"(geom|log)space\((.*)\)", value.strip())):
        return line
    try:
        first, last, count = call[2].split(",")
        low, high, steps = float(first), float(last), int(count) - 1
    except ValueError:
        low = high = steps = 0
    if call[1] == "log" or not (0 < steps < MAX_TRIALS and 0 < min(low, high) < low + high < 1e300):
        raise InputError(
            f"{line}: write geomspace(FIRST,LAST,COUNT), such as geomspace(0.001,0.1,5). "
            f"Both ends must be above 0, and the count from 2 to {MAX_TRIALS:,}."
        )
    values = [low * (high / low) ** (step / steps) for step in range(steps + 1)]
    whole = first.strip().isdecimal() and last.strip().isdecimal()
    spelt = [str(round(v)) if whole else repr(float(f"{v:.3g}")) for v in values]
    return f"{key}={','.join(dict.fromkeys(spelt))}"


def _with_names_quoted(line: str) -> str:
    spelt_key, _, value = line.partition("=")
    if spelt_key in ("name", "notes"):  # these describe a whole sweep, so a comma is only a comma
        return f"{spelt_key}={_name(value) if ',' not in value else _sentence(value)}"
    if spelt_key == "tags":
        return f"tags={_list_of_names(value if value.startswith('[') else f'[{value}]')}"
    if (key := spelt_key.lstrip("+")) not in _TEXT_KEYS:
        return line
    if key in LISTS_OF_NAMES:
        return f"{spelt_key}={','.join(map(_list_of_names, _items(value)))}"
    # Commas separate values to try, except in the likes of `Größe, netto` or `a,b (1).csv`.
    several = _parsed(value) or (key in _NAMES and ", " not in value)
    return f"{spelt_key}={','.join(map(_name, _items(value) if several else [value]))}"


def _sentence(text: str) -> str:
    return text if text.startswith(("'", '"')) else quoted(text)


def _list_of_names(text: str) -> str:
    if not (text.startswith("[") and text.endswith("]")):
        return text if text.startswith("[") and "]" not in text else _name(text)
    items = [item for item in _items(text[1:-1]) if item]
    return f"[{','.join(quoted(item) if item == 'null' else _name(item) for item in items)}]"


def _name(text: str) -> str:
    if text.startswith(("'", '"')):
        return text
    override = None if _WINDOWS_PATH.match(text) else _parsed(text)
    if override is None:
        return quoted(text)
    value = None if override.is_sweep_override() else override.value()
    return quoted(text) if isinstance(value, int | float) and str(value) != text else text


def _items(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    items, depth = [""], 0
    for match in _PIECE.finditer(text):
        if match[0] in ("[", "(", "{"):
            depth += 1
        elif match[0] in ("]", ")", "}"):
            depth = max(0, depth - 1)
        if match[0] == "," and not depth:
            items.append("")
        else:
            items[-1] += match[0]
    return [item.strip() for item in items]


def _parsed(value: str) -> Override | None:
    try:
        return parse(f"key={value}")
    except HydraException:
        return None
