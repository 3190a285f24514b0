"""Runs a chain of commands, each in a process of its own, and skips those that have finished."""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from pcinterp.errors import InputError

_RECORD = "finished.txt"


def command(*arguments: object, log: Path | None = None) -> None:
    """With ``log``, all that it prints is added to that file instead."""
    words = [str(argument) for argument in arguments]
    with log.open("a", encoding="utf-8") if log else nullcontext() as file:
        print(f"\n$ pcinterp {' '.join(words)}", file=file, flush=True)
        status = subprocess.call([sys.executable, "-m", "pcinterp", *words], stdout=file, stderr=file)
    if status and log:
        raise InputError(f"{log.read_text(encoding='utf-8', errors='replace').strip().splitlines()[-1]} (see {log})")
    if status:
        raise InputError(f"pcinterp {words[0]} stopped with status {status}; the same command carries on from there")


def trained(folder: Path, arguments: Sequence[object], log: Path | None = None) -> Path:
    """The checkpoint folder of a run, which is started or resumed unless it has finished."""
    record, wanted = folder / _RECORD, " ".join(map(str, arguments))
    if not record.exists():
        command("train", *arguments, "--out", folder, "--ckpt_path", "last", log=log)
        record.write_text(wanted, encoding="utf-8")
    elif (held := record.read_text(encoding="utf-8")) != wanted:
        raise InputError(f"{folder} holds a run with other arguments ({held}); choose another folder")
    return folder / "checkpoints"
