"""A table that can be written as text, Markdown, LaTeX and HTML."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from tabulate import tabulate

from pcinterp.presentation import latex
from pcinterp.presentation.wording import Cell, printable


@dataclass(frozen=True, repr=False)
class Table:
    """With its ``note``, it can be read on its own.

    Example:
        >>> from pcinterp.presentation.wording import Cell
        >>> print(Table("Sensitivity", ["transform", "ours"], [["scale", Cell("0.02", "0.01 to 0.04")]]))
        Sensitivity
        transform    ours
        -----------  -------------------
        scale        0.02 (0.01 to 0.04)
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    note: str = ""

    def _cells(self) -> list[list[Cell]]:
        """The header comes first. A clear difference gets a star, as bold type would be read as "best"."""
        cells = [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in [self.header, *self.rows]]
        return [[cell._replace(text=printable(cell.text) + "*" * cell.starred) for cell in row] for row in cells]

    def __repr__(self) -> str:
        header, *rows = ([str(cell) for cell in row] for row in self._cells())
        lines = printable(self.title), tabulate(rows, header, disable_numparse=True), printable(self.note)
        return "\n".join(lines).rstrip()

    def to_markdown(self) -> str:
        header, *rows = ([_markdown(str(cell)) for cell in row] for row in self._cells())
        body = tabulate(rows, header, "github", disable_numparse=True)
        return f"### {_markdown(self.title)}\n\n{body}\n\n{_markdown(self.note)}\n"

    def to_latex(self) -> str:
        header, *rows = self._cells()
        return latex.table(f"{self.title}. {self.note}", header, rows)

    def _repr_html_(self) -> str:
        header, *rows = self._cells()
        lines = ["".join(f'<th scope="col">{_html(cell)}</th>' for cell in header)]
        lines += ["".join(f"<td>{_html(cell)}</td>" for cell in row) for row in rows]
        head, *body = (f"<tr>{line}</tr>" for line in lines)
        return (
            f'<div class="table tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b></p><div><table>'
            f"<thead>{head}</thead><tbody>{''.join(body)}</tbody></table></div>"
            f'<p class="note"><small>{escape(self.note)}</small></p></div>'
        )


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~!])", r"\\\1", printable(text))


def _html(cell: Cell) -> str:
    tag = "mark" if cell.alarming else "span"
    span = f" <small>({escape(cell.span)})</small>" * bool(cell.span)
    return f"<{tag}>{escape(cell.text)}</{tag}>{span}" + f"<div>{escape(cell.remark)}</div>" * bool(cell.remark)
