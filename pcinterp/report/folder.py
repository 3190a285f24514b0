"""A results folder, which belongs to one network, one data set and one set of settings, and has one writer."""

import json
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pcinterp.errors import InputError, blaming, naming
from pcinterp.files import write_json
from pcinterp.report.description import Description
from pcinterp.report.identity import conflicts, contents
from pcinterp.report.pieces import PieceStore
from pcinterp.report.result import FORMAT
from pcinterp.report.storage import ARCHIVE, check_format, read_result

MANIFEST = "settings.json"
OUTPUTS = ("summary.json", ARCHIVE, "classes.csv", "clouds.csv", "regions.csv", "report.html")


@contextmanager
def claimed(folder: Path, description: Description) -> Iterator[PieceStore]:
    """Hold ``folder`` for the result that ``description`` describes, or refuse if anything there would suffer."""
    with ExitStack() as stack:
        with blaming(folder, "cannot be written"):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(folder / ".lock", timeout=0, thread_local=False))
            except Timeout:
                raise InputError("another run is writing there; wait for it, or choose another folder") from None
        yield _record(folder, description)


def _record(folder: Path, wanted: Description) -> PieceStore:
    manifest = _read_manifest(folder)
    finished, pieces = read_result(folder) if (folder / ARCHIVE).exists() else (None, None)
    store = PieceStore(folder, manifest.get("owner") or uuid.uuid4().hex[:12])
    with naming(folder):
        held: list[Any] = [manifest] * (manifest.get("format") == FORMAT) + ([finished.description] if finished else [])
        if not held and (taken := [name for name in (MANIFEST, *OUTPUTS) if (folder / name).exists()]):
            raise InputError(f"already holds a {taken[0]} that this version did not write; choose another folder")
        lost = sorted(contents(finished.description) - contents(wanted)) if finished else []
        for description in held:
            if conflict := next(conflicts(description, wanted), None):
                raise InputError(f"holds results for {conflict}; choose another folder")
        if lost and (pieces is None or store.read(set(pieces)).keys() != set(pieces)):
            raise InputError(f"holds results for {lost[0]}, which would be lost; choose another folder")
    with blaming(folder, "cannot be written"):
        write_json(folder / MANIFEST, {"format": FORMAT, "owner": store.owner, **_merged(manifest, wanted)})
    return store


def _read_manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).exists():
        return {}
    with blaming(folder, f"its {MANIFEST} is not pcinterp's"):
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        check_format(dict(manifest))
    return manifest


def _merged(manifest: dict[str, Any], wanted: Description) -> dict[str, Any]:
    """The pieces of earlier requests stay, so their witnesses do. The first is kept, so that nothing can drift."""
    witnesses: dict[str, Any] = dict(wanted["witnesses"])
    for name, held in manifest.get("witnesses", {}).items():
        now = witnesses.get(name, held)
        witnesses[name] = held | {part: now[part] | held[part] for part in ("poses", "values")}
    return {**wanted, "transforms": manifest.get("transforms", {}) | wanted["transforms"], "witnesses": witnesses}
