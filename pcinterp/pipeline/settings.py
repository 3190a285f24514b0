"""What is measured and how precisely: the presets, and the settings that they resolve to."""

import math
from dataclasses import dataclass, field

from pcinterp.errors import MAX_BUDGET, MAX_INTERACTION_BUDGET, MAX_REGIONS, require_choice, whole_number
from pcinterp.estimators.attribution import ESTIMATORS, default_budget
from pcinterp.estimators.rings import PAPER_ACCURACY_RINGS, ring_budget
from pcinterp.games.evaluator import PRECISIONS
from pcinterp.report.description import SettingsDescription
from pcinterp.transforms.base import Transform
from pcinterp.transforms.catalogue import resolve_transforms

FEWEST_CLOUDS = 10
_USUAL_WIDTH = 1024  # the table at 32 regions, which transforms state their passes for
_ALWAYS_FULL = 64
_WIDEST_SHARED = 2048  # filling in is cubic in the width


@dataclass(frozen=True)
class Preset:
    passes: float  # as a multiple of what each transform asks for
    range_error: float  # of the regions' sensitivities, for transforms that leave their passes open
    clouds_per_class: int
    most_clouds: int
    rings: int
    middle_bands: int | None  # None resolves every order
    interacting_clouds: int | None  # the first of each class, up to so many; None is every cloud


PRESETS = {
    "quick": Preset(1.0, 0.12, 1, 40, rings=4, middle_bands=4, interacting_clouds=None),
    "paper": Preset(3.1, 0.07, 3, 40, rings=PAPER_ACCURACY_RINGS, middle_bands=None, interacting_clouds=10),
    "monitor": Preset(0.315, 0.25, 1, 10, rings=2, middle_bands=3, interacting_clouds=3),
}


@dataclass(frozen=True)
class Settings:
    """See :func:`pcinterp.analyze`."""

    preset: str = "quick"
    transforms: tuple[Transform, ...] = field(default_factory=lambda: resolve_transforms(None))
    num_regions: int = 32
    budget: int | None = None
    full_table: bool = False
    interactions: bool = True
    interaction_budget: int | None = None
    seed: int = 0
    estimator: str = "kriging"
    normals: bool | None = None
    fast: bool = True
    precision: str = "auto"
    chunk_size: int | None = None

    def __post_init__(self) -> None:
        require_choice("`preset`", self.preset, PRESETS)
        require_choice("`estimator`", self.estimator, ESTIMATORS)
        require_choice("`precision`", self.precision, PRECISIONS)
        for key, name, low, high in (
            ("num_regions", "the number of regions", 2, MAX_REGIONS),
            ("seed", "`seed`", 0, 2**63),
            ("budget", "`budget`", 1, MAX_BUDGET),
            ("interaction_budget", "`interaction_budget`", 1, MAX_INTERACTION_BUDGET),
            ("chunk_size", "`chunk_size`", 1, 2**31),
        ):
            if (value := getattr(self, key)) is not None or key in ("num_regions", "seed"):
                object.__setattr__(self, key, whole_number(name, value, low, high))

    @property
    def workload(self) -> Preset:
        return PRESETS[self.preset]

    @property
    def shares_work(self) -> bool:
        return not self.full_table and self.estimator == "kriging"

    def budget_for(self, regions: int) -> int:
        return self.budget or default_budget(regions)

    def width_for(self, regions: int) -> int:
        """Coalitions a pose in a transform's table."""
        return min(self.budget_for(regions), _WIDEST_SHARED if self.shares_work else MAX_BUDGET)

    def passes_for(self, transform: Transform, poses: int, regions: int) -> float:
        """How much of a transform's table is played at first."""
        width = min(self.budget_for(regions), 2**regions)
        if not self.shares_work or width <= _ALWAYS_FULL:
            return math.inf
        asked = transform.passes or max(1000 * math.sqrt(poses), 8 * _USUAL_WIDTH)
        wider = width / _USUAL_WIDTH  # a narrow table has less to share, so it keeps a larger part
        return self.workload.passes * max(asked, 40 * poses) * max(wider, math.sqrt(wider))

    def interaction_budget_for(self, regions: int) -> int:
        return self.interaction_budget or ring_budget(regions, self.workload.rings)

    def describe(self) -> SettingsDescription:
        return {
            "preset": self.preset,
            "transforms": [transform.name for transform in self.transforms],
            "num_regions": self.num_regions,
            "budget": self.budget_for(self.num_regions),
            "full_table": not self.shares_work,
            "estimator": self.estimator,
            "seed": self.seed,
            "interactions": bool(self.interactions),
            "interaction_budget": self.interaction_budget_for(self.num_regions),
            "normals": None if self.normals is None else bool(self.normals),
            "fast": bool(self.fast),
            "precision": self.precision,
            "chunk_size": self.chunk_size,
        }
