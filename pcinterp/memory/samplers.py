"""Which items of its data set a loader gives, on any rank. A split is often made with a sampler."""

import copy
from itertools import islice
from typing import Any

import numpy as np
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, RandomSampler, WeightedRandomSampler


def visited(loader: DataLoader[Any]) -> np.ndarray:
    """Their indices, in rising order."""
    sampler: Any = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    if type(sampler) is BatchSampler:
        sampler = sampler.sampler
    if isinstance(sampler, DistributedSampler):
        shared_out: Any = sampler.dataset
        sampler = getattr(shared_out, "_sampler", range(len(shared_out)))  # Lightning wraps a user's sampler in one
    if isinstance(sampler, RandomSampler):
        return np.arange(len(sampler.data_source))
    if isinstance(sampler, WeightedRandomSampler):
        return np.flatnonzero(sampler.weights.numpy())
    if getattr(sampler, "num_replicas", 1) > 1:  # it would give only this rank's
        return np.arange(len(loader.dataset))  # type: ignore[arg-type]
    sampler = copy.copy(sampler)
    if getattr(sampler, "generator", None) is not None:
        sampler.generator = copy.deepcopy(sampler.generator)  # the user's own must not move on
    drawn = islice(sampler, 2 * len(loader.dataset))  # type: ignore[arg-type]
    return np.unique(np.concatenate([np.zeros(0, int), *map(np.ravel, drawn)]))
