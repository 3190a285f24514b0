"""LAS and LAZ, read a chunk at a time, as a survey can have billions of points."""

from pathlib import Path

import numpy as np

from pcinterp.data.readers.tables import require_rows
from pcinterp.errors import MAX_POINTS, InputError

_CHUNK = 2**18
_MOST_KEPT = 8 * MAX_POINTS


def read_las(path: Path, wanted: int | None) -> np.ndarray:
    """xyz and intensity. A big file is thinned at random, to several times the most points that a cloud may have."""
    import laspy

    rng, kept, found = np.random.RandomState(0), [np.zeros((0, 4))], 0
    with laspy.open(path, read_evlrs=False) as reader:
        count = reader.header.point_count
        if wanted is None and count > _MOST_KEPT:
            raise InputError(f"has {count:,} points, over the limit of {MAX_POINTS:,}; let it be resampled")
        for chunk in reader.chunk_iterator(_CHUNK):
            found += len(chunk)
            chosen = rng.random_sample(len(chunk)) < _MOST_KEPT / count
            columns = chunk.x, chunk.y, chunk.z, chunk.intensity
            kept.append(np.column_stack([np.asarray(column)[chosen] for column in columns]))
    require_rows(found, count)
    return np.concatenate(kept)
