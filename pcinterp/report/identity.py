"""Whether what a folder holds was made by the same network, data and settings as what is asked for now."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from pcinterp.report.description import Description, Witness

_FREE_SETTINGS = ("transforms", "interactions", "fast", "chunk_size")  # these change no stored number

# Gaps in v, as shares of its spread: what rounding leaves, and what one flipped neighbour can do.
_SAME_ARITHMETIC, _OTHER_ARITHMETIC, _ONE_FLIP = 2e-4, 4e-3, 0.04


def differing(held: Any, wanted: Any, name: str = "") -> Iterator[str]:
    """Keys that only one side has do not count, so that a new setting does not cut off older results."""
    if isinstance(held, dict) and isinstance(wanted, dict):
        for key in [key for key in held if key in wanted]:
            yield from differing(held[key], wanted[key], key)
    elif held != wanted:
        yield f"{name}={held}, not {wanted}"


def conflicts(held: Description, wanted: Description) -> Iterator[str]:
    """Each to follow "holds results for"."""
    if held["network"]["weights"] != wanted["network"]["weights"]:
        yield "other weights"
    yield from differing(_fixed(held), _fixed(wanted))
    same_source = wanted["data"]["source"] is not None and held["data"]["source"] == wanted["data"]["source"]
    same_arithmetic = held["network"]["arithmetic"] == wanted["network"]["arithmetic"]
    for name, witness in held["witnesses"].items():
        now = wanted["witnesses"].get(name)
        if not same_source if now is None else now["cloud"] != witness["cloud"]:
            yield f"other data (the cloud {name!r})"
        elif now:
            yield from _testimony(name, witness, now, _SAME_ARITHMETIC if same_arithmetic else _OTHER_ARITHMETIC)


def _fixed(description: Description) -> dict[str, Any]:
    return {
        "options": description["network"]["options"],
        "settings": {key: value for key, value in description["settings"].items() if key not in _FREE_SETTINGS},
        "transforms": {name: own["settings"] for name, own in description["transforms"].items()},
        "preprocessing": description["data"]["preprocessing"],
    }


def _testimony(cloud: str, held: Witness, now: Witness, rounding: float) -> Iterator[str]:
    for transform in held["poses"].keys() & now["poses"].keys():
        if not math.isclose(held["poses"][transform], now["poses"][transform], rel_tol=1e-5, abs_tol=1e-9):
            yield f"other poses under {transform}"
    if shared := [key for key, values in held["values"].items() if len(values) == len(now["values"].get(key, ()))]:
        before, after = (np.concatenate([witness["values"][key] for key in shared]) for witness in (held, now))
        everything = np.concatenate(list(now["values"].values()))
        gaps = np.abs(before - after) / max(everything.std(), 0.01 * np.abs(everything).max(), 1e-30)
        if np.median(gaps) > rounding or (gaps > 10 * rounding).sum() > 1 or gaps.max() > _ONE_FLIP:
            yield f"a network that scores {cloud!r} otherwise"


def contents(description: Description) -> set[str]:
    settings = description["settings"]
    return {
        *(f"the cloud {name!r}" for name in description["witnesses"]),
        *settings["transforms"],
        *["interactions"] * settings["interactions"],
    }
