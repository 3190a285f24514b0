"""Reads one file as points (N, C) in float64, with xyz first. Meshes are sampled by area."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pcinterp.data.text import read_text
from pcinterp.errors import MAX_FILE_BYTES, InputError

MESHES = (".off", ".ply", ".obj", ".stl")


def require_file(path: Path, limit: int = MAX_FILE_BYTES) -> None:
    size = path.stat().st_size
    if not size:
        raise InputError("the file is empty")
    if size > limit:
        raise InputError(f"the file has {size / 2**30:.1f} GiB, over the limit of {limit // 2**30} GiB")


def _require_whole(path: Path) -> None:
    """trimesh reads what is left of a truncated OFF or text PLY file without a word."""
    data = path.read_bytes()
    if path.suffix.lower() == ".off":
        lines = [line for line in data.partition(b"OFF")[2].splitlines() if line.partition(b"#")[0].strip()]
        announced, found = sum(map(int, lines[0].split()[:2])), len(lines) - 1
    elif path.suffix.lower() == ".ply" and b"format ascii" in data[:200]:
        header, _, body = data.partition(b"end_header")
        announced = sum(int(line.split()[2]) for line in header.splitlines() if line.startswith(b"element"))
        found = sum(bool(line.strip()) for line in body.splitlines())
    else:
        return
    if found < announced:
        raise InputError(f"truncated: its header announces {announced:,} lines, but it has {found:,}")


def _read_mesh(path: Path, samples: int) -> np.ndarray:
    import trimesh

    _require_whole(path)
    scene = trimesh.load_scene(os.fspath(path), process=False, skip_materials=True)
    if not scene.geometry:
        raise InputError("holds no geometry; it may be truncated")
    shape: Any = scene.to_geometry()
    if not np.isfinite(shape.vertices).all():
        raise InputError("a vertex is NaN or infinite")
    if not isinstance(shape, trimesh.Trimesh) or not len(shape.faces):
        return _with_ply_normals(np.asarray(shape.vertices), next(iter(scene.geometry.values())).metadata)
    if not shape.area > 1e-12 * np.ptp(shape.vertices, axis=0).max() ** 2:
        raise InputError("the mesh has no area")
    points, faces = trimesh.sample.sample_surface(shape, samples, seed=0)[:2]
    return np.hstack([points, shape.face_normals[faces]])


def _with_ply_normals(points: np.ndarray, metadata: dict) -> np.ndarray:
    vertex = metadata.get("_ply_raw", {}).get("vertex", {})
    if {"nx", "ny", "nz"} <= set(vertex.get("properties", ())):
        return np.column_stack([points, *(vertex["data"][name] for name in ("nx", "ny", "nz"))])
    return points


def _read_pcd(path: Path) -> np.ndarray:
    from pypcd4 import PointCloud

    cloud = PointCloud.from_path(path)
    normals = [name for name in ("normal_x", "normal_y", "normal_z") if name in cloud.fields]
    points = cloud.numpy(["x", "y", "z", *normals])
    if len(points) < cloud.metadata.points:
        raise InputError(
            f"truncated: its header announces {cloud.metadata.points:,} points, but it has {len(points):,}"
        )
    # In an organised cloud, which is a depth image, NaN is how the format marks a pixel with no return.
    return points[~np.isnan(points[:, :3]).all(1)] if cloud.metadata.height > 1 else points


_CLOUD_READERS: dict[str, Callable[[Path], np.ndarray]] = {
    ".pcd": _read_pcd,
    ".npy": lambda path: np.load(path, allow_pickle=False),
    **dict.fromkeys((".xyz", ".pts", ".txt", ".csv", ".tsv"), read_text),
}
EXTENSIONS = (*MESHES, *_CLOUD_READERS)


def read_points(path: Path, samples: int) -> np.ndarray:
    suffix = path.suffix.lower()
    require_file(path)
    if suffix not in EXTENSIONS:
        raise InputError(f"unknown file type; the known ones are .npz, .h5, {', '.join(EXTENSIONS)}")
    return _read_mesh(path, samples) if suffix in MESHES else _CLOUD_READERS[suffix](path)
