"""Finds the built-in transforms, and turns what a user asks for into transforms."""

import copy
import inspect
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, field, fields, make_dataclass
from functools import cache
from importlib import import_module
from typing import Any

from pcinterp import transforms as package
from pcinterp.errors import InputError, blaming, require_choice
from pcinterp.imports import resolve_local
from pcinterp.transforms.base import Transform
from pcinterp.transforms.function import FunctionTransform

PAPER_TRANSFORMS = ("rotation", "translation", "scale", "linearity", "planarity", "scattering")

TransformLike = str | Transform | Callable[..., Any]
Transforms = TransformLike | Iterable[TransformLike] | Mapping[str, TransformLike]


@cache
def built_in() -> dict[str, type[Transform]]:
    """Every public dataclass in this package that is a whole transform, with the paper's first."""
    found: dict[str, Any] = {}
    for entry in pkgutil.iter_modules(package.__path__):
        for kind in vars(import_module(f"{package.__name__}.{entry.name}")).values():
            whole = inspect.isclass(kind) and issubclass(kind, Transform) and not inspect.isabstract(kind)
            if whole and hasattr(kind, "__dataclass_fields__") and not kind.__name__.startswith("_"):
                found[kind.name] = kind
    return {name: found[name] for name in PAPER_TRANSFORMS} | found


def _settings_of(kind: Any) -> dict[str, Field[Any]]:
    return {setting.name: setting for setting in fields(kind)}


_ALL_SETTINGS = {name: setting for kind in built_in().values() for name, setting in _settings_of(kind).items()}
PoseGrid: Any = make_dataclass(
    "PoseGrid", [(name, s.type, field(default=s.default)) for name, s in _ALL_SETTINGS.items()], frozen=True
)
PoseGrid.__module__ = __name__
PoseGrid.__repr__ = lambda grid: (
    f"PoseGrid({', '.join(f'{k}={v!r}' for k, v in vars(grid).items() if v != _ALL_SETTINGS[k].default)})"
)
PoseGrid.__doc__ = """The settings of all built-in transforms, for ``poses=``. Defaults are the paper's.

    Example:
        >>> import pcinterp
        >>> pcinterp.PoseGrid(max_angle=1.57).rotation_steps
        6
    """


def resolve_transforms(wanted: Transforms | None, poses: Any = None) -> tuple[Transform, ...]:
    """The built-in ones come first, in a fixed order. ``poses``, a dict or a :class:`PoseGrid`, changes their grids."""
    if not isinstance(poses, Mapping | PoseGrid | None):
        raise InputError(f"`poses` is a dict of settings or a PoseGrid, got {poses!r:.60}")
    changes = dict(vars(poses) if isinstance(poses, PoseGrid) else poses or {})
    for name in changes:
        require_choice("a pose setting", name, _ALL_SETTINGS)
    if isinstance(wanted, Mapping):
        transforms = [_with(_resolve(item, changes), name=name) for name, item in wanted.items()]
    else:
        listed = PAPER_TRANSFORMS if wanted is None else wanted
        items = [listed] if isinstance(listed, str) or not isinstance(listed, Iterable) else listed
        transforms = [_resolve(item, changes) for item in {_key(item): item for item in items}.values()]
    _check_names(transforms)
    places = {name: place for place, name in enumerate(built_in())}
    return tuple(sorted(transforms, key=lambda transform: places.get(transform.name, len(places))))


def _key(item: TransformLike) -> object:
    return item if isinstance(item, str) else id(item)


def _resolve(item: Any, changes: Mapping[str, Any]) -> Transform:
    if isinstance(item, str) and ":" not in item:
        require_choice("a transform (or your own, as module:name)", item, built_in())
        kind = built_in()[item]
        transform = kind(**{name: value for name, value in changes.items() if name in _settings_of(kind)})
        return transform if transform == kind() else _with(transform, passes=None)  # they were set for its usual poses
    if isinstance(item, str):
        item = resolve_local(item)
    if inspect.isclass(item) and issubclass(item, Transform):
        with blaming(item.__name__, "cannot be made without arguments"):
            return item()
    if not isinstance(item, Transform) and not callable(item):
        raise InputError(f"a transform is a name, a function or a pcinterp.Transform, got {item!r:.60}")
    return item if isinstance(item, Transform) else FunctionTransform(item)


def _with(transform: Transform, **attributes: Any) -> Transform:
    changed = copy.copy(transform)
    vars(changed).update(attributes)  # it may be a frozen dataclass
    return changed


def _check_names(transforms: list[Transform]) -> None:
    names = [transform.name for transform in transforms]
    for transform in transforms:
        name = str(transform.name)
        borrowed = name in PAPER_TRANSFORMS and not isinstance(transform, built_in()[name])
        if borrowed or name == "original" or not name.replace("-", "_").isidentifier():
            raise InputError(f"a transform needs a name of its own, of letters, digits, - and _, got {name!r}")
        if names.count(name) > 1:
            raise InputError(f"two transforms are named {name}; give them as a dict from names to transforms")
