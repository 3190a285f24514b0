"""A named, labelled list of clouds that are read only when asked for."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from pcinterp.data.preprocessing import DEFAULT_POINTS, Preprocessing
from pcinterp.data.readers import read_points
from pcinterp.errors import InputError, blaming, require_range
from pcinterp.files import atomic

UNLABELLED = -1
_CACHE_FORMAT = 1
_WORTH_WORKERS = 16 * 2**20  # bytes to convert; below this, starting processes costs more than it saves


def cache_folder() -> Path:
    return Path(os.environ.get("PCINTERP_CACHE") or user_cache_path("pcinterp"))


@dataclass(frozen=True, eq=False)
class CloudSet:
    origin: str  # where it came from, for messages
    names: Sequence[str]
    labels: np.ndarray
    items: Sequence[Path | np.ndarray]
    classes: Sequence[str] | None = None
    up: str | None = None
    ordered: bool = False  # every prefix of a cloud is an even sample of it
    divided: bool = True  # the source has a training and a test set of its own
    dataset: str | None = None  # the public data set that this is, if known

    def __len__(self) -> int:
        return len(self.names)

    def subset(self, indices: Sequence[int] | np.ndarray) -> "CloudSet":
        names, items = [self.names[i] for i in indices], [self.items[i] for i in indices]
        return replace(self, names=names, labels=self.labels[np.asarray(indices, int)], items=items)

    def in_turn(self) -> list[int]:
        """All indices, class by class in turn, each class in the data's order."""
        return classes_in_turn(self.labels)

    def split(self, fraction: float, seed: int) -> tuple["CloudSet", "CloudSet"]:
        """The training and validation parts. Each class of two or more clouds has some in both."""
        require_range("val_fraction", fraction, 1e-6, 0.9)
        rng, held = np.random.RandomState(seed), np.zeros(len(self), bool)
        for label in np.unique(self.labels):
            members = rng.permutation(np.flatnonzero(self.labels == label))
            held[members[: min(max(round(fraction * len(members)), 1), len(members) - 1)]] = True
        return self.subset(np.flatnonzero(~held)), self.subset(np.flatnonzero(held))

    def load(self, preprocessing: Preprocessing) -> list[np.ndarray]:
        """Every cloud, (N, channels) float32. Files are converted once, in parallel, into the cache."""
        settings = preprocessing, self.up, self.ordered
        waiting = [item for item in self.items if isinstance(item, Path) and not _cache_path(item, *settings).exists()]
        if len(waiting) > 1 and sum(path.stat().st_size for path in waiting) > _WORTH_WORKERS:
            from joblib import Parallel, delayed
            from tqdm.auto import tqdm

            jobs = (delayed(_convert)(path, _cache_path(path, *settings), *settings) for path in waiting)
            for _ in tqdm(Parallel(-1, return_as="generator")(jobs), "Converting", len(waiting), disable=None):
                pass
        clouds = []
        for name, item in zip(self.names, self.items, strict=True):
            if isinstance(item, Path):
                clouds.append(_convert(item, _cache_path(item, *settings), *settings))
            else:
                with blaming(f"{self.origin}, cloud {name}", "cannot be used"):
                    clouds.append(preprocessing(item, self.up, self.ordered))
        return clouds


def classes_in_turn(labels: np.ndarray) -> list[int]:
    by_class = [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]
    return [index for turn in zip_longest(*by_class) for index in turn if index is not None]


def _cache_path(path: Path, *settings: object) -> Path:
    with blaming(path, "cannot be read"):
        status = path.stat()
    key = _CACHE_FORMAT, str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns, settings
    digest = hashlib.sha256(repr(key).encode()).hexdigest()
    return cache_folder() / "clouds" / digest[:2] / f"{digest[2:32]}.npy"


def _convert(path: Path, cached: Path, preprocessing: Preprocessing, up: str | None, ordered: bool) -> np.ndarray:
    if cached.exists():
        with blaming(cached, "damaged; delete it"):
            return np.load(cached, allow_pickle=False)
    with blaming(path, "damaged or truncated"):
        cloud = preprocessing(read_points(path, preprocessing.num_points or DEFAULT_POINTS), up, ordered)
    try:
        with atomic(cached) as partial:
            np.save(partial, cloud)
    except OSError as error:
        raise InputError(f"{cache_folder()}: cannot write the cache ({error.strerror}); set PCINTERP_CACHE") from error
    return cloud
