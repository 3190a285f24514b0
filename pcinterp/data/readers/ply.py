"""PLY, in text or binary.

No library with a permissive licence reads all that is in use. trimesh refuses mixed faces and bytes after the data,
meshio refuses PCL's camera element, and miniply rounds doubles and loses triangles after a pentagon.
"""

import struct
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pcinterp.data.readers.meshes import Geometry
from pcinterp.data.readers.tables import named_columns, require_rows
from pcinterp.errors import InputError

_BYTE_ORDERS = {"ascii": None, "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}

Table = dict[str, Any]  # a column for each property


@dataclass
class _Element:
    name: str
    count: int
    types: dict[str, str] = field(default_factory=dict)  # as the codes that NumPy and struct share
    length_types: dict[str, str] = field(default_factory=dict)  # of the properties that are lists


def read_ply(path: Path) -> Geometry:
    with path.open("rb") as file:
        byte_order, elements = _read_header(file)
        while elements and elements[-1].name not in ("vertex", "face"):
            elements.pop()
        if byte_order is None:
            tables = {element.name: _read_text(file, element) for element in elements}
        else:
            tables, data = {}, memoryview(file.read())
            for element in elements:
                tables[element.name], data = _read_binary(data, element, byte_order)
    if "vertex" not in tables:
        raise InputError("has no vertices")
    return Geometry(named_columns(tables["vertex"]), _triangles(tables["face"]) if "face" in tables else None)


def _triangles(faces: Table) -> np.ndarray:
    from trimesh.geometry import triangulate_quads

    if (polygons := faces.get("vertex_indices", faces.get("vertex_index"))) is None:
        raise InputError("its faces have no vertex_indices")
    return triangulate_quads(polygons)


def _read_header(file: BinaryIO) -> tuple[str | None, list[_Element]]:
    """The byte order, which is None for text, and the elements that are not empty."""
    if b"ply" not in file.readline(16).lower():
        raise InputError("not a PLY file")
    byte_order, elements = None, list[_Element]()
    for line in file:
        match line.decode("latin-1").split():
            case ["format", encoding, *_]:
                byte_order = _BYTE_ORDERS[encoding]
            case ["element", name, count]:
                elements.append(_Element(name, int(count)))
            case ["property", "list", length_type, kind, name]:
                elements[-1].types[name], elements[-1].length_types[name] = _code(kind), _code(length_type)
            case ["property", kind, name]:
                elements[-1].types[name] = _code(kind)
            case ["end_header"]:
                return byte_order, [element for element in elements if element.count > 0 and element.types]
    raise InputError("truncated: its header does not end")


def _code(kind: str) -> str:
    """NumPy knows the other names: double, uint8, float32. Its 64-bit long is struct's long long."""
    return np.dtype(_TYPES.get(kind, kind)).char.replace("l", "q").replace("L", "Q")


def _read_text(file: BinaryIO, element: _Element) -> Table:
    lines = list(islice(filter(bytes.strip, file), element.count))
    require_rows(len(lines), element.count, f"{element.name} lines")
    if not element.length_types:
        return dict(zip(element.types, np.loadtxt(lines, usecols=range(len(element.types)), ndmin=2).T, strict=True))
    table: Table = {name: [] for name in element.types}
    parsers = {name: float if code in "fd" else int for name, code in element.types.items()}
    for line in lines:
        words = iter(line.split())
        for name, column in table.items():
            length = int(next(words, 1)) if name in element.length_types else 1
            if len(values := list(map(parsers[name], islice(words, length)))) < length:
                raise InputError(f"truncated: a {element.name} line is too short: {line.decode().strip()[:60]!r}")
            column.append(values if name in element.length_types else values[0])
    return table


def _read_binary(data: memoryview, element: _Element, order: str) -> tuple[Table, memoryview]:
    """The element, and the data after it. Usually each list is as long as in the first row, and one view will do."""
    first, size = _walk(data, element, order, 1)
    fields: list[Any] = []
    for name, code in element.types.items():
        if name in element.length_types:
            fields.append((f"{name} length", order + element.length_types[name]))
        fields.append((name, order + code, np.shape(first[name][0])))
    if size * element.count <= len(data):
        rows = np.frombuffer(data, fields, element.count)
        if all((rows[f"{name} length"] == len(first[name][0])).all() for name in element.length_types):
            return {name: rows[name] for name in element.types}, data[rows.nbytes :]
    if not element.length_types:
        require_rows(len(data) // size, element.count, f"{element.name} rows")
    table, size = _walk(data, element, order, element.count)
    return table, data[size:]


def _walk(data: memoryview, element: _Element, order: str, count: int) -> tuple[Table, int]:
    """The first ``count`` rows, value by value, and their size in bytes."""
    table: Table = {name: [] for name in element.types}
    offset = 0

    def take(codes: str) -> tuple[Any, ...]:
        nonlocal offset
        start, offset = offset, offset + struct.calcsize(order + codes)
        if offset > len(data):
            raise InputError(f"truncated: it ends within its {element.name} rows")
        return struct.unpack_from(order + codes, data, start)

    for _ in range(count):
        for name, code in element.types.items():
            length_type = element.length_types.get(name)
            table[name].append(take(f"{take(length_type)[0]}{code}") if length_type else take(code)[0])
    return table, offset
