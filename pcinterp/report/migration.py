"""Brings results of format 1 up to date. What that format did not record stays unknown."""

from typing import Any

import numpy as np
import torch

from pcinterp.files import Arrays
from pcinterp.fingerprints import cloud_fingerprint
from pcinterp.geometry.cloud import Cloud
from pcinterp.transforms.catalogue import PAPER_TRANSFORMS, resolve_transforms
from pcinterp.transforms.function import FunctionTransform
from pcinterp.transforms.pictures import affine_maps


def from_format_1(index: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    settings = dict(index["settings"])
    grid, names = settings.pop("poses"), settings["transforms"]
    ours = {own.name: own for own in resolve_transforms([name for name in names if name in PAPER_TRANSFORMS], grid)}
    users = FunctionTransform(lambda cloud: cloud).describe() | {"strength": ["pose", ""]}

    arrays, witnesses = dict(arrays), {}
    for number, (name, label) in enumerate(index["clouds"]):
        points, regions = arrays[f"{number}/points"], arrays[f"{number}/regions"]
        values = {"whole": arrays[f"{number}/original/full"].tolist()}
        witnesses[name] = {"cloud": cloud_fingerprint(points, label, regions), "poses": {}, "values": values}
        arrays |= {f"{number}/original/strength": np.zeros(1), f"{number}/original/pictured": np.zeros(0, int)}
        for transform in names:
            key = f"{number}/transforms/{transform}"
            cloud = Cloud(torch.from_numpy(points), torch.from_numpy(regions))
            added = _added_arrays(ours.get(transform), cloud, arrays[f"{key}/parameters"], arrays[f"{key}/full"])
            arrays |= {f"{key}/{field}": array for field, array in added.items()}

    network, data = index["network"], index["data"]
    preprocessing = data.get("preprocessing", {})
    return index | {
        "network": {"name": None, "adversarial": False, "route": None, "arithmetic": None} | network,
        "data": {"origin": None, "split": None, "source": None, "dataset": None, "classes": None, "labelled": True}
        | data
        | {"up": preprocessing.get("up"), "preprocessing": preprocessing},
        "settings": settings | {"full_table": True},
        "transforms": {name: ours[name].describe() if name in ours else users for name in names},
        "witnesses": witnesses,
        "warnings": [],
        "coalitions": None,
        "pieces": None,
    }, arrays


def _added_arrays(transform: Any, cloud: Cloud, parameters: np.ndarray, full: np.ndarray) -> Arrays:
    """Format 1 kept the points of the worst rotation, and of both ends of each deformation."""
    if transform is None:
        return {"strength": parameters[:, 0], "pictured": np.zeros(0, int)}
    rows = torch.from_numpy(parameters)
    added = {"strength": transform.strength(rows).numpy()}
    if transform.picture == "local":
        return added | {"pictured": np.array([parameters.argmax(), parameters.argmin()])}
    matrices = torch.cat([affine_maps(cloud, transform.apply(cloud, part)) for part in rows.split(256)])
    return added | {
        "pictured": np.array([full.argmin()] * (transform.name == "rotation"), int),
        "matrices": matrices.numpy(),
    }
