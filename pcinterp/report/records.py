"""What an analysis finds for one cloud."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcinterp.files import Arrays
from pcinterp.metrics import functional

CURVES = ("original", "adversarial", "adversarial_predicted", "most_sensitive_region", "least_sensitive_region")
MEASURES = ("sensitivity", "correlation", "non_smoothness")
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Attributions:
    """Shapley values at the P poses of one transform."""

    parameters: np.ndarray  # (P, k) in the transform's units
    strength: np.ndarray  # (P,) how strong each pose is
    shapley: np.ndarray  # (P, n)
    stderr: np.ndarray  # (P, n)
    draws: np.ndarray  # (P, draws, n) imitations of the sampling error
    full: np.ndarray  # (P,) v(N)
    empty: np.ndarray  # (P,) v(∅)
    predicted: np.ndarray  # (P,) the class predicted for the whole cloud
    pictured: np.ndarray  # (k,) the poses whose points are in ``CloudResult.shown``
    imprint: np.ndarray | None = None  # (P, 2) how far the points moved, in radii, and a number that tells poses apart
    matrices: np.ndarray | None = None  # (P, 4, 3) if each pose is [x, y, z, 1] @ its matrix

    def __repr__(self) -> str:
        return f"Attributions({len(self.shapley)} poses, {self.shapley.shape[1]} regions)"

    def with_draws(self) -> Tensor:
        """(1 + draws, P, n): the estimate, then the estimate plus each draw; zeros if it is only rounding noise."""
        shapley = torch.from_numpy(self.shapley)
        variants = torch.cat([shapley[None], shapley + torch.from_numpy(self.draws).transpose(0, 1)])
        return variants * bool(shapley.abs().sum(1).mean() > _ROUNDING * np.abs(self.full).max())

    @property
    def worst(self) -> int:
        """The pose with the lowest v(N)."""
        return int(self.full.argmin())

    def most_damaging(self, label: int) -> int:
        """The same, among the poses that are misclassified if there are any."""
        return int(np.lexsort((self.full, self.predicted == label))[0])

    @property
    def nearly_balanced(self) -> bool:
        """Whether v(N) - v(∅) is so small, beside the attributions, that it blows non-smoothness up."""
        return bool(np.abs(self.full - self.empty).mean() < 0.1 * np.abs(self.shapley).sum(1).mean())


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """Signed interactions in K bands of orders."""

    bands: np.ndarray  # (K, 2) first and last order
    values: np.ndarray  # (K,)
    stderr: np.ndarray  # (K,)

    def __repr__(self) -> str:
        return f"Curve({len(self.values)} bands of orders)"


@dataclass(frozen=True, eq=False, repr=False)
class Faithfulness:
    """v of the original pose as its n regions come or go, the one with the highest attribution first.

    Entry k of each curve (n + 1,) is after k regions.
    """

    deletion: np.ndarray
    insertion: np.ndarray
    random_insertion: np.ndarray  # the mean over orders

    def __repr__(self) -> str:
        return f"Faithfulness(deletion gain {self.deletion_gain:.3g}, insertion gain {self.insertion_gain:.3g})"

    @property
    def random_deletion(self) -> np.ndarray:
        return self.random_insertion[::-1]

    @property
    def deletion_gain(self) -> float:
        """How far the curve lies below that of a random order, on average. Faithful attributions give more than 0."""
        return float((self.random_deletion - self.deletion).mean())

    @property
    def insertion_gain(self) -> float:
        """How far the curve lies above that of a random order, on average."""
        return float((self.insertion - self.random_insertion).mean())


@dataclass(frozen=True, eq=False, repr=False)
class CloudResult:
    name: str
    label: int
    points: np.ndarray  # (N, C)
    regions: np.ndarray  # (N,)
    adjacency: np.ndarray  # (n, n)
    descriptors: np.ndarray  # (n, 3) linearity, planarity and scattering
    original: Attributions
    transforms: dict[str, Attributions]
    curves: dict[str, Curve]
    shown: Arrays  # (k, N, 3) by transform: the points of its ``pictured`` poses
    faithfulness: Faithfulness | None = None

    def __repr__(self) -> str:
        sizes = f"{len(self.points)} points, {len(self.adjacency)} regions, {len(self.transforms)} transforms"
        return f"CloudResult({self.name[:60]!r}, label {self.label}, predicted {self.predicted}, {sizes})"

    @property
    def predicted(self) -> int:
        return int(self.original.predicted[0])

    @cached_property
    def measures(self) -> dict[str, Arrays]:
        """By transform and measure, its value followed by that under each error draw."""
        adjacency = torch.from_numpy(self.adjacency)
        variants = {name: attributions.with_draws() for name, attributions in self.transforms.items()}
        return {
            name: {
                "sensitivity": functional.sensitivity(shapley).numpy(),
                "strength": functional.strength(shapley).numpy(),
                "correlation": functional.correlation(shapley).numpy(),
                "non_smoothness": functional.non_smoothness(shapley, adjacency).numpy(),
            }
            for name, shapley in variants.items()
        }

    def to_arrays(self) -> Arrays:
        arrays = {name: getattr(self, name) for name in _PLAIN}
        arrays |= {f"shown/{name}": poses for name, poses in self.shown.items()}
        groups: dict[str, Any] = {"original": self.original, "faithfulness": self.faithfulness}
        groups |= {f"transforms/{name}": found for name, found in self.transforms.items()}
        groups |= {f"curves/{name}": found for name, found in self.curves.items()}
        for group, record in groups.items():
            parts = vars(record).items() if record else ()
            arrays |= {f"{group}/{name}": array for name, array in parts if array is not None}
        return arrays

    @classmethod
    def from_arrays(cls, name: str, label: int, arrays: Arrays) -> "CloudResult":
        groups = split_keys(arrays)
        return cls(
            name,
            label,
            **{field: arrays[field] for field in _PLAIN},
            original=Attributions(**groups["original"]),
            transforms={key: Attributions(**part) for key, part in split_keys(groups.get("transforms", {})).items()},
            curves={key: Curve(**part) for key, part in split_keys(groups.get("curves", {})).items()},
            shown=groups.get("shown", {}),
            faithfulness=Faithfulness(**groups["faithfulness"]) if "faithfulness" in groups else None,
        )


_PLAIN = ("points", "regions", "adjacency", "descriptors")


def split_keys(arrays: Arrays) -> dict[str, Arrays]:
    """Group ``a/b`` keys by their first part."""
    groups: dict[str, Arrays] = {}
    for key, array in arrays.items():
        group, _, rest = key.partition("/")
        groups.setdefault(group, {})[rest] = array
    return groups


def sampling_error(variants: np.ndarray) -> np.ndarray:
    """The standard error of a figure, from its value (first) and its values under the error draws."""
    return variants[1:].std(0, ddof=1)
