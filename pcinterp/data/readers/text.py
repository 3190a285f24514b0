"""Reads a cloud from text, one point a line, in the forms that people and spreadsheets save."""

import re
from bisect import bisect
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
from charset_normalizer import from_path

from pcinterp.errors import InputError

_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf|infinity)", re.IGNORECASE)
_COMMENT = re.compile(r"//|%|#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error, such as #DIV/0!
_FILLER = " \t,;|"


def _separator(line: str) -> str | None:
    """None stands for white space. Beside any other separator, a comma can only be a decimal mark."""
    for mark in ";|\t":
        if line.count(mark) >= 2:
            return mark if mark != "\t" or "\t\t" not in line else None
    return "," if re.search(r",\s|\s,", line) or len(line.split()) < 3 else None


def _cells(line: str, separator: str | None) -> list[str]:
    return [cell.strip() for cell in line.split(separator)]


def _is_point(line: str) -> bool:
    cells = [cell for cell in _cells(line, _separator(line)) if cell]
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return (numbers >= 3 and 2 * numbers > len(cells)) or (numbers == 2 and len(cells) <= 3 and not cells[0].isalpha())


def _columns(preamble: list[str], lines: list[str], separator: str | None) -> tuple[list[int], bool]:
    """The columns that hold numbers, with xyz first, and whether a header named those."""
    rows = [_cells(line, separator) for line in lines[:20]]  # so that one bad cell does not shift the columns
    first, seen = rows[0], Counter(i for row in rows for i, cell in enumerate(row) if _NUMBER.fullmatch(cell))
    numeric = [i for i in range(len(first)) if 2 * seen[i] >= len(rows)]
    for line in reversed(preamble):
        cells = _cells(line.lstrip("#/ "), separator)
        names = [
            re.sub(r"^(pos(ition)?|points?|coord)[ _.:]*|\s*[(\[].*|_(m|cm|mm)$", "", cell.lower()) for cell in cells
        ]
        if {"x", "y", "z"} <= set(names) and len(line.rstrip(_FILLER).split(separator)) <= len(first) + 1:
            xyz = [names.index(axis) for axis in "xyz"]
            return xyz + [i for i in numeric if i > max(xyz)], True
    start = next(i for i, cell in enumerate(first) if cell)
    return (numeric if len(numeric) >= 3 else list(range(start, start + 3))), False


def _unquoted(text: str) -> str:
    """Inside quotes, a comma groups thousands if the file has decimal points, and is the decimal mark if not."""
    if '"' in text and re.search(r"\d\.\d", text):
        text = re.sub(r'"[-+]?\d{1,3}(,\d{3})+(\.\d*)?"', lambda number: number[0].replace(",", ""), text)
    elif '"' in text:
        text = re.sub(r'"([-+]?\d+),(\d+(?:[eE][-+]?\d+)?)"', r"\1.\2", text)
    return text.replace('"', "").replace("−", "-")


def _parse(body: list[tuple[int, str]], separator: str | None, columns: list[int]) -> np.ndarray:
    lines = [line for _, line in body]
    if separator != "," and not any("." in line for line in lines):
        lines = [line.replace(",", ".") for line in lines]

    def read(part: list[str]) -> np.ndarray | None:
        with suppress(ValueError):
            return np.loadtxt(part, delimiter=separator, usecols=columns, ndmin=2, comments=None)
        return None

    width = len(lines[0].split(separator))
    uneven = next((i for i, line in enumerate(lines) if len(line.rstrip(_FILLER).split(separator)) > width), None)
    if uneven is None and (points := read(lines)) is not None:
        return points
    if uneven is not None and read(lines[:1]) is not None:
        raise InputError(f"line {body[uneven][0]} has more cells than line {body[0][0]}: {body[uneven][1][:60]!r}")
    number, line = body[bisect(range(1, len(lines)), False, key=lambda count: read(lines[:count]) is None)]
    raise InputError(f"line {number} does not hold {len(columns)} numbers: {line[:60]!r}")


def decoded(path: Path) -> str:
    return str(from_path(path, cp_isolation=["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]).best() or "")


def read_text(path: Path) -> np.ndarray:
    text = decoded(path)
    if re.match(r"\s*ncols\s+\d+\s+nrows", text, re.IGNORECASE):
        raise InputError("is a grid of heights (ESRI ASCII), not a list of points; export it as XYZ")
    numbered = [(i, line.strip(" ")) for i, line in enumerate(_unquoted(text).splitlines(), 1) if line.strip(_FILLER)]
    start = next((i for i, (_, line) in enumerate(numbered) if not _COMMENT.match(line) and _is_point(line)), None)
    if start is None:
        raise InputError("has no lines of three or more numbers")
    body = [(number, line) for number, line in numbered[start:] if not _COMMENT.match(line)]
    lines, preamble = [line for _, line in body], [line for _, line in numbered[:start]]
    separator = _separator(lines[0])
    columns, named = _columns(preamble, lines, separator)
    points = _parse(body, separator, columns)
    if preamble and preamble[-1].isdigit() and path.suffix.lower() == ".pts" and int(preamble[-1]) > len(points):
        raise InputError(f"truncated: it announces {preamble[-1]} points but has {len(points)}")
    if not named and points.shape[1] > 3 and len(points) > 3 and (np.diff(points[:, 0]) == 1).all():
        raise InputError("its first column counts the rows; add a header that names the columns x, y and z")
    if separator == "," and points.shape[1] >= 6 and _split_decimals(lines, points):
        raise InputError("it seems to have decimal commas between commas; save it with decimal points or semicolons")
    return points


def _split_decimals(lines: list[str], points: np.ndarray) -> bool:
    """Whether whole numbers pair up like ``-1,05``, in a way that coordinates and colours would not."""
    paired = not any("." in line for line in lines) and (points[:, 1:6:2] >= 0).all()
    return bool(paired and ((points[:, 4] < 0).any() or any(re.search(r",0\d", line) for line in lines)))
