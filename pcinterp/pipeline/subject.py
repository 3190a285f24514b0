"""One cloud, made ready for analysis."""

from functools import cached_property
from typing import Any

import torch

from pcinterp.data.preprocessing import has_normals
from pcinterp.errors import InputError, blaming
from pcinterp.games.isolation import preserved_generators, seed_generators
from pcinterp.geometry.poses import Poses, custom_poses, listed, make_poses
from pcinterp.geometry.regions import adjacency, as_cloud, as_regions, partition, radius, region_means
from pcinterp.pipeline.settings import Settings
from pcinterp.report import cloud_fingerprint


class Subject:
    def __init__(self, name: str, points: Any, label: int, settings: Settings, regions: Any = None) -> None:
        self.name, self.label, self.settings = name, label, settings
        with blaming(f"cloud {name}", "cannot be used"):
            self.cloud = as_cloud(points)
            self.regions = (
                partition(self.cloud, settings.num_regions) if regions is None else as_regions(regions, len(self.cloud))
            )
            if not radius(self.cloud):
                raise InputError("all its points coincide")
            if settings.normals and self.cloud.shape[1] < 6:
                raise InputError(f"has {self.cloud.shape[1]} channels, too few for normals")
        self.players = int(self.regions.max()) + 1
        self.fingerprint = cloud_fingerprint(self.cloud.numpy(), label, self.regions.numpy())

    @cached_property
    def poses(self) -> dict[str, Poses]:
        settings = self.settings
        normals = has_normals(self.cloud.numpy()) if settings.normals is None else settings.normals
        poses = {"original": listed(self.cloud[None])}
        for name in settings.transform_names:
            if name in settings.custom_transforms:
                with preserved_generators(self.cloud.device):  # a random transform is the same on every rank and run
                    seed_generators(settings.seed % 2**32, self.cloud.device)
                    poses[name] = custom_poses(name, settings.custom_transforms[name], self.cloud)
            else:
                poses[name] = make_poses(name, self.cloud, self.regions, settings.grid, normals)
        return poses

    @cached_property
    def adjacency(self) -> torch.Tensor:
        return adjacency(self.cloud, self.regions)

    def pairs_of(self, region: int) -> tuple[tuple[int, int], ...]:
        """The region with each of its neighbours or, if it has none, with the nearest region."""
        others = [other for other in self.adjacency[region].nonzero()[:, 0].tolist() if other != region]
        if not others:
            means = region_means(self.cloud[:, :3], self.regions)
            others = [int((means - means[region]).norm(dim=1).index_fill(0, torch.tensor(region), torch.inf).argmin())]
        return tuple((region, other) for other in others)
