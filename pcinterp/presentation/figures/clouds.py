"""A picture of one cloud, with its regions in colour."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import EllipseCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from scipy.special import expit

from pcinterp.errors import InputError, require_choice, require_range, whole_number
from pcinterp.presentation.colours import RISING, SIGNED, coloured, largest
from pcinterp.presentation.figures import drawing
from pcinterp.presentation.figures.drawing import GREY, finished, panel
from pcinterp.presentation.scene import AZIMUTH, ELEVATION, Scene, kept_poses
from pcinterp.presentation.wording import percent, pose_name, shortened
from pcinterp.report.result import Result

_MOST_POINTS = 8192
_LAMP = np.array([-0.4, 0.75, 0.53])  # from the upper left


def cloud(
    report: Result,
    cloud: int | str = 0,
    transform: str | None = None,
    pose: int | str | None = None,
    *,
    colour: str = "attribution",
    limit: float | None = None,
    azimuth: float = AZIMUTH,
    elevation: float = ELEVATION,
    ax: Axes | None = None,
) -> Figure:
    """One cloud, upright, with each region coloured by its attribution or its sensitivity.

    Args:
        report: what :func:`pcinterp.analyze` found.
        cloud: its number or name.
        transform: the one that ``pose`` and ``colour="sensitivity"`` refer to; by default the most sensitive one.
        pose: its number, or ``"worst"`` for the most damaging one that can be drawn; by default the original.
        colour: ``attribution`` or ``sensitivity``.
        limit: where the colour scale ends, so that several pictures can share one.
        azimuth: the camera's turn about the up axis, in degrees.
        elevation: its height above the horizon, in degrees.
        ax: axes to draw on, in place of a new figure.

    Example:
        >>> import pcinterp, torch
        >>> report = pcinterp.analyze(lambda x: x.amax(1), torch.randn(64, 3), regions=4, transforms=["spin"])
        >>> pcinterp.plot.cloud(report, 0, "spin", "worst").savefig("worst.png")
    """
    require_choice("`colour`", colour, ("attribution", "sensitivity"))
    result, signed = drawing.chosen_cloud(report, cloud), colour == "attribution"
    scene = Scene(result, report.description["data"]["up"], _MOST_POINTS)
    points, normals = scene.points, scene.normals
    found, number, lines = result.original, 0, [shortened(result.name, 44)]
    if pose is not None or transform is not None or not signed:
        transform = drawing.chosen_transform(report, transform)
    if transform and pose is not None:
        found, (number, points, normals) = result.transforms[transform], _posed(scene, transform, pose)
        lines.append(
            shortened(
                f"{transform}: {pose_name(report.description['transforms'][transform], found.parameters[number])}", 50
            )
        )
    values = found.shapley[number] if signed or not transform else result.measures[transform]["sensitivity"][0]
    limit = largest(values) if limit is None else limit
    require_range("`limit`", limit, 1e-30, 1e30)

    name, predicted = (
        shortened(report.class_name(int(label)), 16) for label in (result.label, found.predicted[number])
    )
    chance = percent(expit(found.full[number]))
    lines.append(
        f"predicted {predicted}"
        + (f" ({chance})" if found.predicted[number] == result.label else f"; {name} gets {chance}")
    )
    with panel(ax, 2.9) as axes:
        rgb = coloured(values, signed, limit)[scene.regions] / 255
        _discs(axes, points, normals, rgb, scene.dot_radius, _camera(azimuth, elevation))
        axes.set_title("\n".join(lines))
        scale = ScalarMappable(
            Normalize(-limit * signed, limit), LinearSegmentedColormap.from_list("", SIGNED if signed else RISING)
        )
        bar = axes.figure.colorbar(scale, ax=axes, orientation="horizontal", shrink=0.7, aspect=28, pad=0.02)
        bar.set_label(
            f"attribution for {name} (log-odds)" if signed else f"sensitivity to {shortened(transform or '', 24)}"
        )
        bar.outline.set_visible(False)
        return finished(axes)


def _posed(scene: Scene, transform: str, pose: int | str) -> tuple[int, np.ndarray, np.ndarray]:
    """The pose's number, points and normals."""
    found, kept = scene.cloud.transforms[transform], kept_poses(scene.cloud, transform)
    drawable = list(kept if found.matrices is None else range(len(found.full)))
    if pose == "worst" and drawable:
        pose = min(drawable, key=lambda own: (found.predicted[own] == scene.cloud.label, found.full[own]))
    if pose not in drawable and found.matrices is None:
        raise InputError(f"`pose`: under {transform}, points are kept only for the poses {sorted(kept)}")
    number = whole_number("`pose`", pose, 0, len(found.full) - 1)
    if found.matrices is None:
        return number, scene.placed(kept[number]), scene.normals
    (matrix,) = scene.matrices(found.matrices[[number]])
    left, _, right = np.linalg.svd(matrix[:3])  # normals take only the turn
    return number, scene.points @ matrix[:3] + matrix[3], scene.normals @ left @ right


def _camera(azimuth: float, elevation: float) -> np.ndarray:
    """(3, 3) its columns point to the right, up, and at the viewer."""
    turn, tilt = np.radians([azimuth, elevation])
    level, up = np.array([np.sin(turn), -np.cos(turn), 0]), np.array([0, 0, 1])
    right = np.cross(up, level)
    return np.stack([right, np.cos(tilt) * up - np.sin(tilt) * level, np.cos(tilt) * level + np.sin(tilt) * up], 1)


def _discs(
    axes: Axes, points: np.ndarray, normals: np.ndarray, rgb: np.ndarray, radius: float, camera: np.ndarray
) -> None:
    """Lit discs that lie in the surface, the far ones first, over a shadow. ``templates/drawing.js`` does the same."""
    order = (points @ camera[:, 2]).argsort()
    places, facing = points[order] @ camera, normals[order] @ camera
    flatness, depth = np.linalg.norm(facing, axis=1), places[:, 2]
    lamp = np.sign(facing[:, 2]) * (facing @ _LAMP) + 0.6 * (1 - flatness)
    light = 0.66 + 0.26 * np.maximum(lamp, -0.2) + 0.13 * (depth - depth.min()) / (np.ptp(depth) or 1)
    lit = np.clip(rgb[order] * light[:, None], 0, 1)
    squash = 1 - 0.65 * (flatness - np.abs(facing[:, 2]))
    angles = np.degrees(np.arctan2(-facing[:, 0], facing[:, 1]))
    shadow = (points * [1, 1, 0] + [0, 0, points[:, 2].min() - radius]) @ camera

    def draw(centres: np.ndarray, widths: Any, heights: Any, angles: Any, **looks: Any) -> None:
        placing: dict[str, Any] = {"units": "xy", "offsets": centres[:, :2], "offset_transform": axes.transData}
        axes.add_collection(EllipseCollection(widths, heights, angles, **placing, **looks))

    draw(shadow, 4 * radius, 4 * radius * abs(camera[2, 2]), 0, facecolors=GREY, alpha=0.04, linewidths=0)
    draw(
        places,
        np.full_like(squash, 2 * radius),
        2 * radius * squash,
        angles,
        facecolors=lit,
        edgecolors=0.72 * lit,
        linewidths=0.2,
    )
    both = np.concatenate([places, shadow])[:, :2]
    (left, bottom), (right, top) = both.min(0) - 2 * radius, both.max(0) + 2 * radius
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    axes.set_axis_off()
