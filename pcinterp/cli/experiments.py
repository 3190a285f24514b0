"""Runs a chain of commands, each in a process of its own, and skips those that have finished."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from pcinterp.errors import InputError

_RECORD = "finished.txt"


def command(*arguments: object) -> None:
    words = [str(argument) for argument in arguments]
    print(f"\n$ pcinterp {' '.join(words)}", flush=True)
    if status := subprocess.run([sys.executable, "-m", "pcinterp", *words], check=False).returncode:
        raise InputError(f"pcinterp {words[0]} stopped with status {status}; the same command carries on from there")


def trained(folder: Path, arguments: Sequence[object]) -> Path:
    """The checkpoint folder of a run, which is started or resumed unless it has finished."""
    record, last, wanted = folder / _RECORD, folder / "checkpoints" / "last.ckpt", " ".join(map(str, arguments))
    if not record.exists():
        command("train", *arguments, "--out", folder, *["--ckpt_path", last] * last.exists())
        record.write_text(wanted, encoding="utf-8")
    elif (held := record.read_text(encoding="utf-8")) != wanted:
        raise InputError(f"{folder} holds a run with other arguments ({held}); choose another folder")
    return folder / "checkpoints"
