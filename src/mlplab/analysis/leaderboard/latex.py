"""Tables for a paper. They need booktabs and no other package, and compile with pdfLaTeX."""

import unicodedata
from collections.abc import Iterable, Sequence

from mlplab.analysis.leaderboard.layout import lay_out
from mlplab.analysis.leaderboard.standings import Standings
from mlplab.text import printable

_SPELLINGS = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    # At the start of a row, LaTeX would read these as options of the line break before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "≈": r"$\approx$",
    "ß": r"\ss{}",
    "æ": r"\ae{}",
    "ø": r"\o{}",
    "ł": r"\l{}",
    "Æ": r"\AE{}",
    "Ø": r"\O{}",
    "Ł": r"\L{}",
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def ranking(standings: Standings, top: int | None) -> str:
    """The heading and the notes are comments, from which the author can write a caption."""
    layout = lay_out(standings, top)
    comments = "".join(f"% {escaped(line)}\n" for line in [layout.heading, *layout.lines])
    if not layout.columns:
        return comments
    header = [column.header for column in layout.columns]
    return comments + tabular(header, layout.rows, "".join(c.align[0] for c in layout.columns))


def tabular(header: Sequence[object], rows: Iterable[Sequence[object]], alignment: str) -> str:
    def line(cells: Sequence[object]) -> str:
        return " & ".join(map(escaped, cells)) + r" \\"

    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", line(header), r"\midrule"]
    return "\n".join([*lines, *map(line, rows), r"\bottomrule", r"\end{tabular}", ""])


def escaped(text: object) -> str:
    spelt = "".join(map(_character, unicodedata.normalize("NFC", printable(text))))
    return spelt.replace("--", "-{}-").replace("--", "-{}-")  # or they would become a dash


def _character(character: str) -> str:
    """One that pdfLaTeX has no glyph for is given by its number."""
    if character in _SPELLINGS or character.isascii():
        return _SPELLINGS.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"U+{ord(character):04X}"
