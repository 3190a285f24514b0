"""Files that hold a mesh, or only its vertices."""

import codecs
import io
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pcinterp.data.preprocessing import DEFAULT_POINTS
from pcinterp.errors import InputError


class Geometry(NamedTuple):
    vertices: np.ndarray  # xyz, then their normals if the file has them
    triangles: np.ndarray | None = None


def sample_points(geometry: Geometry, count: int | None) -> np.ndarray:
    """Points with normals, spread over a mesh by area. Vertices with no faces are a cloud already."""
    if geometry.triangles is None or not len(geometry.triangles):
        return geometry.vertices
    import trimesh

    vertices, triangles = geometry.vertices[:, :3], geometry.triangles
    if triangles.min() < 0 or triangles.max() >= len(vertices):
        raise InputError(f"a face names a vertex that is not among its {len(vertices):,}")
    if not np.isfinite(corners := vertices[np.unique(triangles)]).all():
        raise InputError("a vertex is NaN or infinite")
    mesh = trimesh.Trimesh(vertices, triangles, process=False)
    if not mesh.area > 1e-12 * np.ptp(corners, axis=0).max() ** 2:
        raise InputError("the mesh has no area")
    points, faces = trimesh.sample.sample_surface(mesh, count or DEFAULT_POINTS, seed=0)[:2]
    return np.hstack([points, mesh.face_normals[faces]])


def read_mesh(path: Path) -> Geometry:
    if path.suffix.lower() == ".off":
        _require_whole_off(path.read_bytes())
    return _parse(os.fspath(path), path.suffix.lower())


def read_obj(path: Path) -> Geometry:
    from trimesh.exchange.obj import load_obj

    # trimesh passes over a line that does not start with its keyword and a space.
    data = re.sub(rb"\n +", b"\n", path.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\t", b" "))
    if b"\nf " in data or b"\nv " not in data:
        return _parse(io.BytesIO(data), ".obj")
    found = load_obj(io.BytesIO(data), skip_materials=True)  # a trimesh.PointCloud would drop the normals
    vertices, normals = found["vertices"], found.get("vertex_normals", ())
    return Geometry(np.hstack([vertices, normals]) if len(normals) == len(vertices) else vertices)


def _parse(file: str | io.BytesIO, suffix: str) -> Geometry:
    import trimesh

    scene = trimesh.load_scene(file, suffix[1:], process=False, skip_materials=True)
    if not scene.geometry:
        raise InputError("holds no geometry; it may be truncated")
    shape: Any = scene.to_geometry() if len(scene.geometry) > 1 else next(iter(scene.geometry.values()))
    return Geometry(np.asarray(shape.vertices), getattr(shape, "faces", None))


def _require_whole_off(data: bytes) -> None:
    """trimesh reads what is left of a truncated file without a word."""
    lines = [line for line in data.partition(b"OFF")[2].splitlines() if line.partition(b"#")[0].strip()]
    if not lines:
        raise InputError("has no OFF header")
    announced, found = sum(map(int, lines[0].split()[:2])), len(lines) - 1
    if found < announced:
        raise InputError(f"truncated: its header announces {announced:,} lines, but it has {found:,}")
