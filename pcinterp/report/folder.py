"""A results folder, which belongs to one network, one data set and one set of settings."""

import json
import math
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from pcinterp.errors import InputError, blaming
from pcinterp.files import Arrays, read_arrays, write_arrays, write_json

FORMAT = 1
_MANIFEST = "settings.json"
_FREE_SETTINGS = ("transforms", "interactions", "fast", "chunk_size")  # these change no stored number
OUTPUTS = ("summary.json", "attributions.npz", "classes.csv", "clouds.csv", "regions.csv", "report.html")


def check_format(content: dict[str, Any]) -> None:
    if content["format"] > FORMAT:
        raise InputError(f"has results format {content['format']}, which needs a newer pcinterp")


def _differences(held: Any, wanted: Any, name: str) -> Iterator[str]:
    if isinstance(held, dict) and isinstance(wanted, dict):
        for key in [key for key in held if key in wanted]:
            yield from _differences(held[key], wanted[key], key)
    elif held != wanted:
        yield "other weights" if name == "weights" else f"{name}={held}, not {wanted}"


def _identity(description: dict[str, Any]) -> dict[str, Any]:
    settings = {key: value for key, value in description["settings"].items() if key not in _FREE_SETTINGS}
    network = {key: description["network"].get(key) for key in ("weights", "arch", "options")}
    return {"network": network, "settings": settings, "data": description["data"].get("preprocessing", {})}


def _contents(manifest: dict[str, Any]) -> set[str]:
    settings = manifest["settings"]
    return {*manifest["clouds"], *settings["transforms"], *["interactions"] * settings["interactions"]}


class ResultFolder:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)

    def claim(
        self,
        description: dict[str, Any],
        clouds: dict[str, tuple[str, float]],
        in_source: Callable[[str], str | None] | None = None,
    ) -> None:
        """Record what the folder is for, or refuse if it holds something else.

        ``clouds`` maps each name to a fingerprint and v(N), which gives away a network whose code has changed.
        Clouds that the folder holds beyond these must be ``in_source``, which gives their fingerprints.
        """
        wanted = json.loads(json.dumps({"format": FORMAT, **description, "clouds": clouds}))
        with blaming(self.path, f"its {_MANIFEST} is not pcinterp's"):
            if (self.path / _MANIFEST).exists():
                held = json.loads((self.path / _MANIFEST).read_text(encoding="utf-8"))
                check_format(held)
                if difference := next(_differences(_identity(held), _identity(wanted), ""), None):
                    raise InputError(f"holds results for {difference}; choose another folder")
                for name, (fingerprint, value) in held["clouds"].items():
                    now, score = clouds.get(name) or (in_source and in_source(name), value)
                    if now != fingerprint:
                        raise InputError(f"holds results for other data (the cloud {name!r}); choose another folder")
                    if not math.isclose(score, value, rel_tol=0.01, abs_tol=0.02):  # devices round differently
                        raise InputError(
                            f"holds results for a network that scores {name!r} otherwise; choose another folder"
                        )
                only_copy = (self.path / "attributions.npz").exists() and not (self.path / "pieces").exists()
                if only_copy and (lost := sorted(_contents(held) - _contents(wanted))):
                    raise InputError(f"holds results for {lost[0]}, which would be lost; choose another folder")
                wanted["clouds"] = held["clouds"] | clouds
            elif taken := [name for name in OUTPUTS if (self.path / name).exists()]:
                raise InputError(f"already holds a {taken[0]} of unknown origin; choose another folder")
            write_json(self.path / _MANIFEST, wanted)

    def _piece(self, key: str) -> Path:
        return self.path / "pieces" / f"{key}.npz"

    def has(self, key: str) -> bool:
        return self._piece(key).exists()

    def read(self, key: str) -> Arrays:
        with blaming(self._piece(key), "damaged; delete it to have it computed again"):
            return read_arrays(self._piece(key))

    def write(self, key: str, arrays: Arrays) -> None:
        with blaming(self._piece(key), "cannot be written"):
            write_arrays(self._piece(key), arrays)
