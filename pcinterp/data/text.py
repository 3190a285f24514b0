"""Reads a cloud from text, one point a line, in the forms that people and spreadsheets save."""

import re
from pathlib import Path

import numpy as np
from charset_normalizer import from_path

from pcinterp.errors import InputError

_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf|infinity)", re.IGNORECASE)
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


def _columns(preamble: list[str], first: list[str], separator: str | None) -> tuple[list[int], bool]:
    """The columns that hold numbers, with xyz first, and whether a header named those."""
    numeric = [i for i, cell in enumerate(first) if _NUMBER.fullmatch(cell)]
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


def _parse(lines: list[str], separator: str | None, columns: list[int]) -> np.ndarray:
    if separator != ",":
        lines = [line.replace(",", ".") for line in lines]
    return np.loadtxt(lines, delimiter=separator, usecols=columns, ndmin=2, comments=None)


def read_text(path: Path) -> np.ndarray:
    text = str(from_path(path, cp_isolation=["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]).best() or "")
    # Quotes go, but a quoted decimal comma has to stay a decimal mark.
    text = re.sub(r'"([-+]?\d+),(\d+(?:[eE][-+]?\d+)?)"', r"\1.\2", text).replace('"', "").replace("−", "-")
    numbered = [(number, line.strip(" ")) for number, line in enumerate(text.splitlines(), 1) if line.strip(_FILLER)]
    comments = ("#", "//", "%")
    start = next((i for i, (_, line) in enumerate(numbered) if not line.startswith(comments) and _is_point(line)), None)
    if start is None:
        raise InputError("has no lines of three or more numbers")
    body = [(number, line) for number, line in numbered[start:] if not line.startswith(comments)]
    lines, preamble = [line for _, line in body], [line for _, line in numbered[:start]]
    separator = _separator(lines[0])
    columns, named = _columns(preamble, _cells(lines[0], separator), separator)
    try:
        points = _parse(lines, separator, columns)
    except ValueError as error:
        row = re.search(r"at row (\d+)", str(error))
        near = body[max(int(row[1]) - 1, 0) :][:2] if row else body
        number, line = next((entry for entry in near if not _readable(entry[1], separator, columns)), near[0])
        raise InputError(f"line {number} does not hold {len(columns)} numbers: {line[:60]!r}") from error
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


def _readable(line: str, separator: str | None, columns: list[int]) -> bool:
    try:
        _parse([line], separator, columns)
    except ValueError:
        return False
    return True
