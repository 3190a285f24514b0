"""What the formats with named columns share."""

from collections.abc import Mapping

import numpy as np

from pcinterp.errors import InputError

_NORMALS = (("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z"))


def named_columns(table: Mapping[str, np.ndarray]) -> np.ndarray:
    """xyz, and then the normals if there are any, along a new last axis."""
    columns = {name.lower(): column for name, column in table.items()}
    if not {"x", "y", "z"} <= set(columns):
        raise InputError(f"has no columns named x, y and z, only {', '.join(table)[:200]}")
    normals = next((names for names in _NORMALS if set(names) <= set(columns)), ())
    return np.stack([columns[name] for name in ("x", "y", "z", *normals)], -1)


def require_rows(found: int, announced: int, kind: str = "points") -> None:
    if found < announced:
        raise InputError(f"truncated: its header announces {announced:,} {kind}, but it has {found:,}")
