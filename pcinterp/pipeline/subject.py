"""One cloud, made ready for analysis."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from pcinterp.data.preprocessing import has_normals
from pcinterp.errors import InputError, naming
from pcinterp.estimators.attribution import shapley_plan
from pcinterp.estimators.plans import ShapleyPlan
from pcinterp.fingerprints import cloud_fingerprint
from pcinterp.geometry.cloud import Cloud
from pcinterp.geometry.regions import adjacency, as_regions, partition, radius, region_means
from pcinterp.pipeline.settings import Settings


class Subject:
    def __init__(
        self, name: str, points: Tensor, label: int, settings: Settings, regions: Any = None, up: str | None = None
    ) -> None:
        self.name, self.points, self.label, self.settings = name, points, label, settings
        with naming(f"cloud {name}"):
            self.regions = partition(points, settings.num_regions) if regions is None else as_regions(regions, points)
            if not radius(points):
                raise InputError("all its points coincide")
            if settings.normals and points.shape[1] < 6:
                raise InputError(f"has {points.shape[1]} channels, too few for normals")
        normals = has_normals(points.numpy()) if settings.normals is None else settings.normals
        self.cloud = Cloud(points, self.regions, normals, up)
        self.players = int(self.regions.max()) + 1
        self.fingerprint = cloud_fingerprint(points.numpy(), label, self.regions.numpy())

    def plan(self, budget: int) -> ShapleyPlan:
        return shapley_plan(self.players, budget, self.settings.seed, self.settings.estimator)

    @cached_property
    def adjacency(self) -> Tensor:
        return adjacency(self.points, self.regions)

    def pairs_of(self, region: int) -> tuple[tuple[int, int], ...]:
        """The region with each of its neighbours or, if it has none, with the nearest region."""
        others = [other for other in self.adjacency[region].nonzero()[:, 0].tolist() if other != region]
        if not others:
            means = region_means(self.points[:, :3], self.regions)
            others = [int((means - means[region]).norm(dim=1).index_fill(0, torch.tensor(region), torch.inf).argmin())]
        return tuple((region, other) for other in others)
