"""LaTeX that compiles under any engine. Tables need no package, and figures only graphicx."""

import re
import unicodedata
from collections.abc import Sequence

from pcinterp.presentation.wording import Cell, printable

_SYMBOLS = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}"}
_SYMBOLS |= {">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", '"': "''", "`": r"\`{}"}
_SYMBOLS |= {"±": r"$\pm$", "×": r"$\times$", "°": r"$^\circ$", "–": "--", "—": "---", "’": "'", "ß": r"\ss{}"}
_SYMBOLS |= {"æ": r"\ae{}", "Æ": r"\AE{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}"}
_SYMBOLS |= {character: f"\\{character}" for character in "&%$#_{}"}
_SYMBOLS |= {
    letter: f"$\\{unicodedata.name(letter).split()[-1].lower().replace('lamda', 'lambda')}$"
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)

_LINE = 90  # characters of small type in the line of a plain article
_PAGE = 30  # lines in one float
_LONG_WORD = 12


def _character(character: str) -> str:
    """One that pdfLaTeX's fonts lack is written as its code."""
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"


def escape(text: str) -> str:
    """A long word, such as a path, may break anywhere."""
    words = printable(unicodedata.normalize("NFC", text)).split(" ")
    joints = (r"\allowbreak{}" * (len(word) > _LONG_WORD and not re.fullmatch("[A-Za-z-]+", word)) for word in words)
    escaped = " ".join(joint.join(map(_character, word)) for joint, word in zip(joints, words, strict=True))
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", escaped)


def _cell(cell: Cell, stacked: bool) -> str:
    text = escape(cell.text)
    if stacked:
        span = escape(cell.span) if "-" in cell.span else escape(cell.span).replace(" to ", "--")
        return rf"\raggedright {text}" + rf"\\ {{\scriptsize {span}}}" * bool(cell.span)
    return text + f" ({escape(cell.span)})" * bool(cell.span)


def table(caption: str, header: Sequence[Cell], rows: Sequence[Sequence[Cell]]) -> str:
    """In a table that is too wide, cells wrap and each range goes under its figure. One too long is continued."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(header, *rows, strict=True)]
    stacked = sum(widths) + 3 * len(widths) > _LINE
    columns = rf"p{{\dimexpr\linewidth/{len(widths)}-2\tabcolsep\relax}}" if stacked else "l"

    def line(cells: Sequence[Cell]) -> str:
        return " & ".join(_cell(cell, stacked) for cell in cells) + r" \tabularnewline"

    lines, most = [], _PAGE // (1 + stacked)
    for start in range(0, len(rows), most):
        lines += [r"\begin{table}", r"\centering\small\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.1}"]
        lines += [rf"\caption{{{'Continued. ' * bool(start)}{escape(caption)}}}\smallskip"]
        lines += [rf"\begin{{tabular}}{{{columns * len(widths)}}}", r"\hline", line(header), r"\hline"]
        lines += [*map(line, rows[start : start + most]), r"\hline", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


def figure(file: str, caption: str) -> str:
    lines = [r"\begin{figure}", r"\centering", rf"\includegraphics{{{file}}}", rf"\caption{{{escape(caption)}}}"]
    return "\n".join([*lines, r"\end{figure}", ""])
