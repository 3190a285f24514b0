"""``pcinterp.analyze``."""

from collections.abc import Mapping, Sequence
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pcinterp.errors import InputError, blaming
from pcinterp.logs import silenced
from pcinterp.memory.arrays import is_arrays
from pcinterp.pipeline.builder import prepare
from pcinterp.pipeline.opening import is_path
from pcinterp.pipeline.ranks import Ranks
from pcinterp.pipeline.request import DataRequest, Network, NetworkRequest, Request
from pcinterp.pipeline.settings import Settings
from pcinterp.presentation.report import Report
from pcinterp.transforms.catalogue import Transforms, resolve_transforms


def analyze(
    network: Network | None,
    data: Any = None,
    labels: Any = None,
    preset: str = "quick",
    *,
    out: str | PathLike[str] | None = None,
    # The network
    arch: str | None = None,
    options: Mapping[str, Any] | None = None,
    model: str | None = None,
    weights_key: str | None = None,
    input: str | None = None,
    output: str | None = None,
    select: int | str | None = None,
    class_names: Sequence[str] | str | PathLike[str] | None = None,
    # The data
    split: str = "test",
    variant: str | None = None,
    points: int | None = None,
    normalize: bool | None = None,
    channels: int | None = None,
    up: str | None = None,
    network_up: str | None = None,
    label: int | str | None = None,
    clouds: int | None = None,
    names: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    exclude_classes: Sequence[str] | None = None,
    correct_only: bool = False,
    allow_low_accuracy: bool = False,
    # The measures
    transforms: Transforms | None = None,
    poses: Any = None,
    regions: Any = None,
    num_regions: int = 32,
    normals: bool | None = None,
    budget: int | None = None,
    full_table: bool = False,
    interactions: bool = True,
    interaction_budget: int | None = None,
    estimator: str = "kriging",
    seed: int = 0,
    # The hardware
    accelerator: str | torch.device = "auto",
    distributed: bool = False,
    fast: bool = True,
    precision: str = "auto",
    chunk_size: int | None = None,
    progress: bool = False,
) -> Report:
    """Measure how much a network's attributions move when its input is turned, shifted, scaled or deformed.

    Each keyword is also the flag of ``pcinterp analyze`` with that name.

    Args:
        network: a checkpoint's path, or a module or function from (B, N, C) to logits.
        data: one cloud (N, C), a batch (B, N, C) or a list of clouds, which are all measured just as they are; a
            Dataset or DataLoader of torch or PyG; or a path or ``"shapes"``, prepared as the network was trained.
        labels: the class that each cloud is scored for, by number or name; by default the data's own, or else the
            predicted one.
        preset: ``quick``, ``paper`` or ``monitor``. All measure the same poses, and differ in precision and clouds.
        out: a folder for the results, which also lets an interrupted call carry on.
        arch: the backbone, where a checkpoint does not tell.
        options: settings that a checkpoint does not hold, such as ``{"k": 40}``, or the arguments of ``model``.
        model: ``module:callable``, which builds your own model for the checkpoint.
        weights_key: which weights to take, where a checkpoint holds several sets.
        input: what your model takes; see :func:`pcinterp.wrap`.
        output: what it gives.
        select: where its scores are, in a tuple or dict.
        class_names: the network's classes in order, a data set's name, or a file that lists them.
        split: ``test``, ``val`` or ``train``, of data on disk.
        variant: which one, where the data has several.
        points: points a cloud; 0 keeps each cloud's own.
        normalize: centre the clouds and scale them to the unit ball.
        channels: channels a point: 3, or 6 with normals.
        up: the data's up axis, ``x``, ``y`` or ``z``.
        network_up: the up axis of the network's training data.
        label: one label for all the clouds.
        clouds: how many, class by class in turn; by default 10 to 40, or all that are given as arrays.
        names: only these clouds. For arrays, it gives them their names.
        classes: only these classes. For arrays, with no ``class_names``, it names the network's classes.
        exclude_classes: not these classes.
        correct_only: only clouds that are classified correctly.
        allow_low_accuracy: go on when the accuracy on data from disk suggests a mistake.
        transforms: names of built-in ones, :class:`pcinterp.Transform` objects, or functions from a cloud (N, C) to
            its poses (P, N, C); as a dict, with names of your choice. By default the paper's six.
        poses: changes to the built-in transforms, as a dict or a :class:`pcinterp.PoseGrid`.
        regions: how many regions a cloud, or a partition (N,) for each cloud, such as part labels.
        num_regions: the same as a number in ``regions``.
        normals: whether channels 3 to 5 turn with the cloud; by default, if they are unit vectors.
        budget: coalitions a pose in the table of values; by default 32 a region.
        full_table: play all of that table, rather than a part from which the rest is filled in.
        interactions: also measure the interaction curves.
        interaction_budget: coalitions a curve.
        estimator: ``kriging``, or the paper's ``permutation``, which plays the full table.
        seed: chooses the coalitions.
        accelerator: the device for a checkpoint; ``auto`` is CUDA if there is one. A module stays where it is.
        distributed: share the work among the ranks of ``torch.distributed``, which must all make this call.
        fast: use a fast path, if there is one that gives the same numbers.
        precision: ``auto`` allows float16 products on CUDA; ``float32`` does not.
        chunk_size: the most clouds in one forward pass.
        progress: show a progress bar.

    Example:
        >>> import torch
        >>> import pcinterp
        >>> def network(clouds):  # scores that only depend on the cloud's shape
        ...     return (clouds - clouds.mean(1, keepdim=True)).amax(1)
        >>> report = pcinterp.analyze(network, torch.randn(2, 64, 3), regions=5, transforms=["translation"])
        >>> report.summary()["sensitivity"]["translation"]["mean"] < 1e-5
        True
    """
    if data is None and not isinstance(points, Number | None):  # the clouds themselves may be given by this name
        data, points = points, None
    if data is None:
        raise InputError("give the data to analyse")
    if not is_path(data) and is_arrays(data) and class_names is None and classes is not None:
        class_names, classes = [str(name) for name in classes], None
    if isinstance(regions, Number) or getattr(regions, "ndim", None) == 0:
        num_regions, regions = regions, None

    ranks = Ranks(distributed)
    device = device_for(network, model, data, accelerator, ranks)
    request = Request(
        NetworkRequest(network, arch, options or {}, model, weights_key, input, output, select, class_names, device),
        DataRequest(
            data,
            labels=label if labels is None else labels,
            partitions=regions,
            split=split,
            variant=variant,
            points=points,
            normalize=normalize,
            channels=channels,
            up=up,
            network_up=network_up,
            clouds=clouds,
            names=names,
            classes=classes,
            exclude_classes=exclude_classes,
            correct_only=correct_only,
            allow_low_accuracy=allow_low_accuracy,
        ),
        Settings(
            preset,
            resolve_transforms(transforms, poses),
            num_regions=num_regions,
            budget=budget,
            full_table=full_table,
            interactions=interactions,
            interaction_budget=interaction_budget,
            seed=seed,
            estimator=estimator,
            normals=normals,
            fast=fast,
            precision=precision,
            chunk_size=chunk_size,
        ),
    )
    with silenced(ranks.rank > 0):
        return ranks.own(lambda: prepare(request)).run(ranks, None if out is None else Path(out), progress)


def device_for(
    network: Network | None, model: str | None, data: Any, accelerator: str | torch.device, ranks: Ranks
) -> torch.device | None:
    """Where a checkpoint is opened. A function with no weights runs where its data is."""
    if not (model or is_path(network)):
        return data.device if isinstance(data, Tensor) else None
    if accelerator == "auto":
        accelerator = "cuda" if torch.cuda.is_available() else "cpu"
    with blaming("`accelerator`", "not a kind of device"):
        device = torch.device(accelerator)
    if not torch.get_device_module(device).is_available():
        raise InputError(f"`accelerator`: there is no {device.type} device")
    if device.type == "cuda" and device.index is None and ranks.size > 1:
        return torch.device("cuda", torch.distributed.get_node_local_rank(ranks.rank) % torch.cuda.device_count())
    return device
