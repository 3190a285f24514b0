"""``pcinterp.analyze``."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any

from torch import Tensor

from pcinterp.errors import InputError
from pcinterp.games.evaluator import Evaluator
from pcinterp.geometry.poses import TRANSFORMS, Transform
from pcinterp.geometry.regions import as_tensor
from pcinterp.pipeline.analysis import Analysis
from pcinterp.pipeline.settings import Settings
from pcinterp.pipeline.subject import Subject
from pcinterp.pipeline.workers import Ranks
from pcinterp.report import Report
from pcinterp.report.folder import ResultFolder


def make_settings(preset: str, transforms: Any = None, **options: Any) -> Settings:
    """``transforms`` lists built-in names and users' functions, or maps names to functions."""
    listed = TRANSFORMS if transforms is None else [transforms] if isinstance(transforms, str) else transforms
    if not isinstance(listed, Mapping):
        listed = {
            item if isinstance(item, str) else getattr(item, "__name__", type(item).__name__).strip("<>"): item
            for item in listed
        }
        if not isinstance(transforms, str | None) and len(listed) < len(set(transforms)):
            raise InputError("two transforms have the same name; give them as a dict from names to functions")
    custom = {name: item for name, item in listed.items() if callable(item)}
    return Settings(preset, [name for name in listed if name not in custom], custom, **options)


def analyze(
    network: Callable[..., Any],
    points: Any,
    labels: Any,
    preset: str = "quick",
    *,
    names: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    regions: Any = None,
    transforms: Sequence[str | Transform] | Mapping[str, str | Transform] | None = None,
    out: str | PathLike[str] | None = None,
    progress: bool = False,
    distributed: bool = False,
    **settings: Any,
) -> Report:
    """Measure every cloud given, as it is: nothing is renormalised.

    Args:
        network: maps (B, N, C) to logits; see :func:`pcinterp.wrap` for other forms.
        points: (B, N, C), or a list of clouds (N, C), with xyz first.
        labels: the class that each cloud is scored for.
        preset: ``quick``, ``paper`` or ``monitor``; it sets the poses and the default budgets.
        regions: a partition (N,) for each cloud, such as part labels; by default ``num_regions`` are made.
        transforms: names of built-in ones, and functions from a cloud (N, C) to its poses (P, N, C).
        out: a folder for the results, which also lets an interrupted call carry on.
        distributed: share the work among the ranks of ``torch.distributed``, which must all make this call.
        **settings: ``num_regions``, ``budget`` (coalitions a pose), ``interactions``, ``interaction_budget``,
            ``seed``, ``estimator``, ``poses`` (fields of :class:`pcinterp.PoseGrid`), ``normals`` (whether channels
            3 to 5 turn with the cloud; by default, if they are unit vectors), ``fast``, ``precision``, ``chunk_size``.
    """
    resolved = make_settings(preset, transforms, **settings)
    if getattr(points, "ndim", 3) != 3:
        raise InputError(
            f"points must be (clouds, points, channels) or a list of clouds, got the shape {tuple(points.shape)}"
        )
    numbers = as_tensor(labels).flatten()
    if (numbers != numbers.long()).any():
        raise InputError(f"labels must be whole numbers, got {numbers.tolist()}")
    names = [f"cloud_{i}" for i in range(len(points))] if names is None else names
    regions = [None] * len(points) if regions is None else regions
    for name, given in (("labels", numbers), ("names", names), ("regions", regions)):
        if len(given) != len(points):
            raise InputError(f"there are {len(points)} clouds but {len(given)} {name}")
    subjects = [Subject(str(names[i]), points[i], int(numbers[i]), resolved, regions[i]) for i in range(len(points))]
    device = points.device if isinstance(points, Tensor) else None
    evaluator = Evaluator(network, resolved.fast, resolved.precision, resolved.chunk_size, device)
    analysis = Analysis(
        evaluator, subjects, resolved, data={"classes": None if classes is None else list(map(str, classes))}
    )
    ranks, folder = Ranks(distributed), None if out is None else ResultFolder(out)
    if folder:
        analysis.claim(folder, ranks)
    return analysis.run(ranks, folder, progress)
