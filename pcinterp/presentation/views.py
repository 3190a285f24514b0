"""The data of a page's 3D view, which ``templates/poses.js`` reads."""

import base64
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy.special import expit

from pcinterp.presentation.colours import RISING, SIGNED
from pcinterp.presentation.runs import Runs
from pcinterp.presentation.scene import AZIMUTH, ELEVATION, Scene, along, along_what, kept_poses
from pcinterp.presentation.wording import shown_unit
from pcinterp.report.description import TransformDescription
from pcinterp.report.records import Attributions, CloudResult

Held = list[CloudResult | None]  # one cloud under each network

# These bound a page's size, whatever was analysed.
MOST_CLOUDS = 60
_POINTS, _POINTS_IN_ALL = 4096, 62_000
_POSES, _VALUES_IN_ALL = 256, 9_000_000
_KEPT_POINTS_IN_ALL = 1_800_000


def _packed(values: np.ndarray, kind: str = "int16") -> dict[str, Any]:
    """Whole numbers in base 64, and the step that they count."""
    values = np.nan_to_num(np.asarray(values, float))
    step = float(np.abs(values).max(initial=0)) / np.iinfo(kind).max or 1.0
    data = np.rint(values / step).astype(np.dtype(kind).newbyteorder("<")).tobytes()
    return {"kind": kind, "step": step, "data": base64.b64encode(data).decode()}


def _poses(scene: Scene, clouds: Sequence[CloudResult], transform: str, most: int) -> tuple[list[int], dict[str, Any]]:
    """The poses to step through, in order, and how to draw them. Each network's most damaging one is among them."""
    found = clouds[0].transforms[transform]
    order = along(found).round(9).argsort(kind="stable").tolist()
    matrices = next((own for cloud in clouds if (own := cloud.transforms[transform].matrices) is not None), None)
    by_network = [kept_poses(cloud, transform) for cloud in clouds] if matrices is None else []
    kept = {pose: points for own in by_network for pose, points in own.items()}
    spread = np.linspace(0, len(order) - 1, min(most, len(order))).round().astype(int)
    wanted = set(kept) or {order[place] for place in spread}
    wanted |= {cloud.transforms[transform].most_damaging(cloud.label) for cloud in clouds}
    numbers = [pose for pose in order if pose in wanted]
    geometry: dict[str, Any] = {
        "count": len(order),
        "parameters": [_packed(own, "int32") for own in found.parameters[numbers].T],
    }
    if matrices is not None:
        return numbers, geometry | {"matrices": _packed(scene.matrices(matrices[numbers]))}
    moves = [_packed(scene.placed(kept[pose]) - scene.points, "int8") if pose in kept else None for pose in numbers]
    return numbers, geometry | {"moves": moves}


def _outcomes(found: Attributions, numbers: list[int]) -> dict[str, Any]:
    return {"chance": _packed(expit(found.full[numbers])), "predicted": found.predicted[numbers].tolist()}


def _reading(runs: Runs, cloud: CloudResult, first: CloudResult, poses: dict[str, list[int]]) -> dict[str, Any]:
    """What one network makes of the cloud, with its regions numbered as in ``first``."""
    regions = cloud.regions[np.unique(first.regions, return_index=True)[1]]
    original, transforms = cloud.original.shapley[0, regions], list[dict[str, Any]]()
    for name, numbers in poses.items():
        found = cloud.transforms[name]
        transforms.append(
            _outcomes(found, numbers)
            | {"changes": _packed(found.shapley[numbers][:, regions] - original, "int8")}
            | {"sensitivity": _packed(cloud.measures[name]["sensitivity"][0, regions])}
            | {"worst": numbers.index(found.most_damaging(cloud.label))}
            | {"wrong": int((found.predicted != cloud.label).sum())}
        )
    seen = {cloud.label, cloud.predicted, *(label for own in transforms for label in own["predicted"])}
    return _outcomes(cloud.original, [0]) | {
        "label": cloud.label,
        "labelled": runs.labelled,
        "classes": {label: runs.first.class_name(label) for label in seen},
        "attribution": _packed(original),
        "transforms": transforms,
    }


def _cloud(everyone: Sequence[Runs], each: Held, transforms: Sequence[str], points: int, values: int) -> dict[str, Any]:
    """One cloud, with at most so many ``points``, and so many ``values`` for each network and transform."""
    held = [cloud for cloud in each if cloud]
    scene = Scene(held[0], everyone[0].first.description["data"]["up"], points)
    most_poses = int(np.clip(values // len(held[0].adjacency), 8, _POSES))
    posed = {name: _poses(scene, held, name, most_poses) for name in transforms}
    numbers = {name: own for name, (own, _) in posed.items()}
    return {
        "points": _packed(scene.points),
        "normals": _packed(scene.normals, "int8"),
        "regions": scene.regions.tolist(),
        "dot": scene.dot_radius,
        "poses": [geometry for _, geometry in posed.values()],
        "readings": [own and _reading(runs, own, held[0], numbers) for runs, own in zip(everyone, each, strict=True)],
    }


def _transform(name: str, description: TransformDescription) -> dict[str, Any]:
    return {
        "name": name,
        "explanation": description["explanation"],
        "local": description["picture"] == "local",
        "order": along_what(description)[0],
        "parameters": [[parameter, *shown_unit(unit)] for parameter, unit in description["units"].items()],
    }


def _held(everyone: Sequence[Runs]) -> dict[int, Held]:
    """By their places under the first network: the clouds that it shares with another, or all if it is alone."""
    base, *others = everyone
    if not others:
        return {place: [cloud] for place, cloud in enumerate(base.clouds)}
    return {
        place: [runs.clouds[runs.places[key]] if key in runs.places else None for runs in everyone]
        for key, place in base.places.items()
        if any(key in other.places for other in others)
    }


def _points_allowed(clouds: Sequence[Held], transforms: Sequence[str]) -> int:
    """Fewer are drawn where there are many clouds, or many poses whose points go into the page."""
    kept = 0
    for each, name in product(clouds, transforms):
        found = [cloud.transforms[name] for cloud in each if cloud]
        kept += len({pose for own in found if own.matrices is None for pose in own.pictured.tolist()})
    return max(256, min(_POINTS, _POINTS_IN_ALL // len(clouds), _KEPT_POINTS_IN_ALL // max(kept, 1)))


def viewer(everyone: Sequence[Runs], transforms: Sequence[str], focus: str | None) -> dict[str, Any] | None:
    """It opens on the transform ``focus``, and on a cloud that is right as it is and highly sensitive to that."""
    base, held = everyone[0], _held(everyone)
    if not held:
        return None
    sensitivity = np.nan_to_num(base.by_cloud("sensitivity", focus)) if focus else np.zeros(len(base.clouds))
    shown = sorted(sorted(held, key=lambda place: -sensitivity[place])[:MOST_CLOUDS])
    right = base.by_cloud("clean_accuracy")
    first = max(shown, key=lambda place: (right[place], sensitivity[place]))
    up = "xyz".index(base.first.description["data"]["up"] or "z")
    index = {
        "clouds": [base.clouds[place].name for place in shown],
        "networks": [runs.name for runs in everyone],
        "transforms": [_transform(name, base.first.description["transforms"][name]) for name in transforms],
        "start": {"cloud": shown.index(first), "transform": transforms.index(focus) if focus else 0},
        "camera": {"azimuth": AZIMUTH, "elevation": ELEVATION},
        "axes": ["xyz"[(up + step) % 3] for step in (1, 2, 3)],
        "scales": {"signed": SIGNED, "rising": RISING},
    }
    points = _points_allowed([held[place] for place in shown], transforms)
    values = _VALUES_IN_ALL // (len(shown) * len(everyone) * max(len(transforms), 1))
    clouds = [_cloud(everyone, held[place], transforms, points, values) for place in shown]
    return {"index": index, "clouds": clouds, "shown": shown, "left_out": len(held) - len(shown)}
