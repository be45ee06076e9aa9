"""Which cells of a column are the same category, and which are missing."""

import unicodedata
from collections import defaultdict
from typing import NamedTuple

from mlplab.data.table.frame import Cells, Spelling, Text, as_text, fold
from mlplab.text import listed, quoted

TRUTHS = dict.fromkeys(["true", "yes", "t", "y", "1"], 1.0)
TRUTHS |= dict.fromkeys(["false", "no", "f", "n", "0"], 0.0)
_ANSWERS = {*TRUTHS, "m", "ok"}  # as short as codes, but typed in either case


class Matching(NamedTuple):
    """By default, letter case does not count and `NA` is missing."""

    cased: bool = False
    keeps_na: bool = False

    def key(self, cell: str, spelling: Spelling) -> str:
        """Equal for cells of one category, and empty for a missing cell."""
        folded = fold(cell)
        if folded in spelling.markers and not (self.keeps_na and folded == "na"):
            return ""
        return _tidy(cell) if self.cased and cell.lower() != cell.upper() else folded

    def apply(self, cells: Cells, spelling: Spelling) -> Text:
        return as_text(cells).map(lambda cell: self.key(cell, spelling))


def choose_matching(name: str, cells: Cells, spelling: Spelling) -> tuple[Matching, list[str]]:
    """With a note for each thing that it had to guess."""
    text = as_text(cells).map(_tidy)
    spellings: dict[str, dict[str, int]] = defaultdict(dict)
    for cell, rows in zip(text.levels, text.counts().tolist(), strict=True):
        spellings[cell.casefold()][cell] = rows
    present = {word: found for word, found in spellings.items() if word not in spelling.markers}
    clashes = [found for found in present.values() if len(found) > 1]
    cased = not present.keys() <= _ANSWERS and not all(map(_is_untidy, clashes))
    others = [cell for found in present.values() for cell in found]
    keeps_na = "na" not in map(fold, spelling.missing) and any(
        _is_code_among(cell, others) for cell in spellings.get("na", ())
    )

    notes = []
    if clashes:
        sets = listed(["/".join(sorted(found)) for found in clashes], 5)
        verb = "kept apart" if cased else "merged"
        notes.append(f"{quoted(name)}: {verb} spellings that differ in letter case: {sets}")
    if keeps_na:
        notes.append(
            f"{quoted(name)}: {listed(list(spellings['na']))} is read as a code like the others. "
            "If it means missing, give data.missing=[NA]"
        )
    return Matching(cased, keeps_na), notes


def _tidy(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).split())


def _is_untidy(spellings: dict[str, int]) -> bool:
    """Whether these are one word typed in several ways, as Male and male are and Aa and aa not."""
    total = sum(spellings.values())
    common = [cell for cell, rows in spellings.items() if rows > max(1, 0.01 * total)]
    if len(common) < 2:
        return True
    word = common[0].casefold()
    if word in _ANSWERS:
        return True
    mixed = [c for c in common if c not in (c.lower(), c.upper(), c.title(), c.capitalize())]
    return len(mixed) < 2 < len(set(filter(str.isalpha, word)))


def _is_code_among(cell: str, others: list[str]) -> bool:
    """As NA is among EU and APAC, and Na among K and Ca."""
    short = all(len(other) <= 5 and other.casefold() not in _ANSWERS - {"n"} for other in others)
    alike = [other for other in others if len(other) > 1 and other.isalpha()]
    if cell.isupper():
        return short and any(map(str.isupper, alike))
    return short and any(len(c) == 2 and c.istitle() == cell.istitle() for c in alike)
