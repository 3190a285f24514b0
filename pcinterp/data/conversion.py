"""Turns files and rows of arrays into preprocessed clouds. Files are converted once, into a cache."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from platformdirs import user_cache_path

from pcinterp.caches import writable
from pcinterp.data.preprocessing import Preprocessing
from pcinterp.data.readers import read_points
from pcinterp.data.readers.stacks import Row, Stack
from pcinterp.data.returns import at_origin, is_pile, no_returns
from pcinterp.errors import blaming, naming
from pcinterp.files import atomic

Item = Path | Row | np.ndarray

_CACHE_FORMAT = 2
_WORTH_WORKERS = 16 * 2**20  # bytes to convert; below this, starting processes costs more than it saves


def cache_folder() -> Path:
    return writable(os.environ.get("PCINTERP_CACHE") or user_cache_path("pcinterp"))


class Converted(NamedTuple):
    cloud: np.ndarray
    own_points: int  # before resampling
    dropped: int = 0  # points with no return
    zeros: int = 0  # points piled at the origin, and left there


@dataclass(frozen=True)
class Converter:
    preprocessing: Preprocessing
    up: str | None
    ordered: bool

    def __call__(self, items: Sequence[Item], subjects: Sequence[str]) -> list[Converted]:
        """``subjects`` name the items that are not files, for messages."""
        self._fill_cache([item for item in items if isinstance(item, Path)])
        rows = _read_rows([item for item in items if isinstance(item, Row)])
        converted = []
        for item, subject in zip(items, subjects, strict=True):
            if isinstance(item, Path):
                converted.append(self._file(item, self._cache_path(item)))
                continue
            with naming(subject):
                if isinstance(item, Row):
                    converted.append(self._stored(rows[item], padded=item.stack.batched))
                else:
                    converted.append(Converted(self.preprocessing(item, self.up, self.ordered), len(item)))
        return converted

    def _stored(self, points: np.ndarray, padded: bool) -> Converted:
        dropped = no_returns(points, padded)
        cloud = self.preprocessing(points, self.up, self.ordered, without=dropped)
        zeros = at_origin(points) & ~dropped
        return Converted(cloud, int((~dropped).sum()), int(dropped.sum()), int(zeros.sum()) * is_pile(zeros))

    def _fill_cache(self, paths: list[Path]) -> None:
        waiting = {path: cached for path in paths if not (cached := self._cache_path(path)).exists()}
        if len(waiting) > 1 and sum(path.stat().st_size for path in waiting) > _WORTH_WORKERS:
            from joblib import Parallel, delayed
            from tqdm import tqdm

            jobs = (delayed(self._file)(path.absolute(), cached) for path, cached in waiting.items())
            for _ in tqdm(Parallel(-1, return_as="generator")(jobs), "Converting", len(waiting), disable=None):
                pass

    def _cache_path(self, path: Path) -> Path:
        with blaming(path, "cannot be read"):
            status = path.stat()
        key = _CACHE_FORMAT, str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns, self
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        return cache_folder() / "clouds" / digest[:2] / f"{digest[2:32]}.arrays"

    def _file(self, path: Path, cached: Path) -> Converted:
        if cached.exists():
            with blaming(cached, "damaged; delete it"), cached.open("rb") as file:
                return Converted(np.load(file, allow_pickle=False), *np.load(file, allow_pickle=False).tolist())
        with blaming(path, "damaged or truncated"):
            points = read_points(path, self.preprocessing.num_points)
        with naming(path):
            converted = self._stored(points, padded=False)
        with suppress(OSError), atomic(cached) as partial, partial.open("wb") as output:  # the disk may be full
            np.save(output, converted.cloud)
            np.save(output, converted[1:])
        return converted


def _read_rows(rows: list[Row]) -> dict[Row, np.ndarray]:
    """Each stack is opened once, and read from front to back."""
    wanted: dict[Stack, set[int]] = defaultdict(set)
    for stack, number in rows:
        wanted[stack].add(number)
    clouds: dict[Row, np.ndarray] = {}
    for stack, numbers in wanted.items():
        ordered = sorted(numbers)
        with blaming(stack.points.path, "damaged or truncated"):
            clouds |= {Row(stack, number): cloud for number, cloud in zip(ordered, stack.read(ordered), strict=True)}
    return clouds
