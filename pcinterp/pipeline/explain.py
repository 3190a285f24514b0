"""``pcinterp.explain``."""

from collections.abc import Mapping, Sequence
from numbers import Number
from os import PathLike
from typing import Any

import torch

from pcinterp.errors import InputError
from pcinterp.logs import log
from pcinterp.pipeline.api import device_for
from pcinterp.pipeline.builder import prepare
from pcinterp.pipeline.ranks import Ranks
from pcinterp.pipeline.request import DataRequest, Network, NetworkRequest, Request
from pcinterp.pipeline.settings import Settings
from pcinterp.presentation.explanation import Explanation


def explain(
    network: Network | None,
    cloud: Any,
    label: int | str | None = None,
    *,
    # The network
    arch: str | None = None,
    options: Mapping[str, Any] | None = None,
    model: str | None = None,
    weights_key: str | None = None,
    input: str | None = None,
    output: str | None = None,
    select: int | str | None = None,
    class_names: Sequence[str] | str | PathLike[str] | None = None,
    # The cloud
    name: str | None = None,
    split: str = "test",
    points: int | None = None,
    normalize: bool | None = None,
    channels: int | None = None,
    up: str | None = None,
    network_up: str | None = None,
    # The estimate
    regions: Any = 32,
    budget: int | None = None,
    estimator: str = "kriging",
    seed: int = 0,
    # The hardware
    accelerator: str | torch.device = "auto",
    fast: bool = True,
    precision: str = "auto",
    chunk_size: int | None = None,
) -> Explanation:
    """Find how much each region of one cloud adds to the network's score for a class.

    The keywords that are not listed here are those of :func:`pcinterp.analyze`.

    Args:
        network: a checkpoint's path, or a module or function from (B, N, C) to logits.
        cloud: points (N, C), which are taken as they are; a PyG ``Data``; or a file, which is prepared as the network
            was trained.
        label: the class to explain, by number or name; by default the cloud's own, or else the predicted one.
        name: which cloud, where ``cloud`` is a data set on disk. For an array, what to call it.
        regions: how many, or each point's region (N,), such as part labels.
        budget: forward passes; by default 32 a region. Four times as many about halve ``stderr``.

    Example:
        >>> import pcinterp, torch
        >>> def network(clouds):  # class 0 is for tall clouds
        ...     height = clouds[..., 2].amax(1)
        ...     return torch.stack([height, torch.zeros_like(height)], 1)
        >>> cloud = torch.rand(100, 3)
        >>> cloud[7, 2] = 5.0
        >>> found = pcinterp.explain(network, cloud, label=0, regions=6)
        >>> bool(found.values.argmax() == found.regions[7])
        True
    """
    ranks, counted = Ranks(False), isinstance(regions, Number)
    device = device_for(network, model, cloud, accelerator, ranks)
    analysis = prepare(
        Request(
            NetworkRequest(
                network, arch, options or {}, model, weights_key, input, output, select, class_names, device
            ),
            DataRequest(
                [cloud] if hasattr(cloud, "pos") else cloud,
                labels=label,
                partitions=None if counted else regions,
                split=split,
                points=points,
                normalize=normalize,
                channels=channels,
                up=up,
                network_up=network_up,
                clouds=2,  # enough to see that there are too many
                names=None if name is None else [name],
                allow_low_accuracy=True,  # it stays a warning, since a wrong prediction is worth explaining
            ),
            Settings(
                transforms=(),
                interactions=False,
                num_regions=regions if counted else 32,
                budget=budget,
                seed=seed,
                estimator=estimator,
                fast=fast,
                precision=precision,
                chunk_size=chunk_size,
            ),
        )
    )
    if len(analysis.subjects) > 1:
        raise InputError("explain takes one cloud; choose one of a data set's with `name`, or use pcinterp.analyze")
    for warning in analysis.description["warnings"]:
        log.warning("%s", warning)
    log.info("Scoring %s coalitions by %s.", f"{analysis.coalitions:,}", analysis.evaluator.describe_route())
    return Explanation(analysis.run(ranks, announce=False))
