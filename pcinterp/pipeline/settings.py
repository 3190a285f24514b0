"""Presets, and the settings that they resolve to."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from pcinterp.errors import MAX_BUDGET, MAX_INTERACTION_BUDGET, MAX_REGIONS, InputError, require_choice, require_range
from pcinterp.estimators.attribution import ESTIMATORS
from pcinterp.estimators.rings import PAPER_ACCURACY_RINGS, ring_budget
from pcinterp.games.evaluator import PRECISIONS
from pcinterp.geometry.poses import TRANSFORMS, PoseGrid, Transform


@dataclass(frozen=True)
class Preset:
    grid: PoseGrid
    clouds_per_class: int
    budget_per_region: int
    rings: int
    middle_bands: int | None  # None resolves every order
    every_cloud_interacts: bool  # or only the first of each class


_FEW_POSES = PoseGrid(rotation_steps=2, inner_rotations=True, translation_steps=2, scale_steps=4, whole_walks=False)
PRESETS = {
    "quick": Preset(_FEW_POSES, 1, 32, rings=4, middle_bands=4, every_cloud_interacts=True),
    "paper": Preset(PoseGrid(), 3, 32, rings=PAPER_ACCURACY_RINGS, middle_bands=None, every_cloud_interacts=False),
    "monitor": Preset(_FEW_POSES, 1, 16, rings=2, middle_bands=3, every_cloud_interacts=False),
}


@dataclass(frozen=True)
class Settings:
    """See :func:`pcinterp.analyze`."""

    preset: str = "quick"
    transforms: Sequence[str] = TRANSFORMS
    custom_transforms: Mapping[str, Transform] = field(default_factory=dict)
    num_regions: int = 32
    budget: int | None = None
    interactions: bool = True
    interaction_budget: int | None = None
    seed: int = 0
    estimator: str = "kriging"
    poses: Mapping[str, Any] = field(default_factory=dict)
    normals: bool | None = None
    fast: bool = True
    precision: str = "auto"
    chunk_size: int | None = None

    def __post_init__(self) -> None:
        require_choice("preset", self.preset, PRESETS)
        require_choice("estimator", self.estimator, ESTIMATORS)
        require_choice("precision", self.precision, PRECISIONS)
        require_range("the number of regions", self.num_regions, 2, MAX_REGIONS)
        require_range("seed", self.seed, 0, 2**63)
        require_range("budget", self.budget_for(2), 1, MAX_BUDGET)
        require_range("the interaction budget", self.interaction_budget_for(2), 1, MAX_INTERACTION_BUDGET)
        for name in self.transforms:
            require_choice("a transform", name, TRANSFORMS)
        for name in self.custom_transforms:
            if name in (*TRANSFORMS, "original") or not name.replace("-", "_").isidentifier():
                raise InputError(f"a transform needs a name of its own, of letters, digits, - and _, got {name!r}")
        for name in self.poses:
            require_choice("a pose setting", name, [setting.name for setting in fields(PoseGrid)])
        self.grid  # noqa: B018 - building it checks it

    @property
    def workload(self) -> Preset:
        return PRESETS[self.preset]

    @property
    def grid(self) -> PoseGrid:
        return replace(self.workload.grid, **self.poses)

    @property
    def transform_names(self) -> list[str]:
        return [*(name for name in TRANSFORMS if name in self.transforms), *self.custom_transforms]

    def budget_for(self, regions: int) -> int:
        return self.workload.budget_per_region * regions if self.budget is None else self.budget

    def interaction_budget_for(self, regions: int) -> int:
        return ring_budget(regions, self.workload.rings) if self.interaction_budget is None else self.interaction_budget

    def describe(self) -> dict[str, Any]:
        """Resolved, as JSON values. Budgets are those for ``num_regions``."""
        plain = (
            "preset",
            "num_regions",
            "interactions",
            "seed",
            "estimator",
            "normals",
            "fast",
            "precision",
            "chunk_size",
        )
        return {name: getattr(self, name) for name in plain} | {
            "transforms": self.transform_names,
            "budget": self.budget_for(self.num_regions),
            "interaction_budget": self.interaction_budget_for(self.num_regions),
            "poses": asdict(self.grid),
        }
