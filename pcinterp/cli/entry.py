"""The ``pcinterp`` command. Each subcommand imports its heavy libraries only once its arguments are parsed."""

import argparse
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from pcinterp import __version__
from pcinterp.errors import InputError
from pcinterp.logs import log

_TRACEBACK = "--traceback"
_HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage")
_COMMANDS = {
    "analyze": "measure what a trained network has learnt",
    "train": "train a classifier, analysing it as it learns",
    "compare": "set several results side by side",
    "export": "write a result's clouds as coloured PLY files",
    "demo": "train, analyse and compare two small networks, with no download",
    "study": "run the paper's whole study, from training to comparison",
    "dashboard": "build a W&B workspace that compares runs",
}


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    listing = "\n".join(f"  {name:11}{purpose}" for name, purpose in _COMMANDS.items())
    parser = argparse.ArgumentParser(
        "pcinterp",
        description=f"Shows what a 3D point-cloud classifier has learnt.\n\ncommands:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=_COMMANDS, metavar="COMMAND", help="see pcinterp COMMAND --help")
    parser.add_argument(_TRACEBACK, action="store_true", help="with any command: show where an error came from")
    parser.add_argument("--version", action="version", version=f"pcinterp {__version__}")
    words = [word for word in arguments if word != _TRACEBACK]
    command = parser.parse_args(words[:1]).command
    if command == "analyze" and "torch" not in sys.modules and _HUGE_PAGES.exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # page faults would slow the dense path
    module = import_module(f"pcinterp.cli.{command}")
    as_flags = getattr(module, "as_flags", str)
    try:
        with _printing(as_flags):
            module.run(words[1:])
    except (InputError, OSError) as error:
        if _TRACEBACK in arguments:
            raise
        named = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}" if named else as_flags(str(error))  # type: ignore[union-attr]
        sys.exit(f"pcinterp {command}: {message}")
    except KeyboardInterrupt:
        sys.exit(130)


@contextmanager
def _printing(as_flags: Callable[[str], str]) -> Iterator[None]:
    """The library's lines go to standard output."""

    class Printer(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            print(as_flags(record.getMessage()), flush=True)

    log.addHandler(printer := Printer())
    propagate, log.propagate = log.propagate, False
    try:
        yield
    finally:
        log.removeHandler(printer)
        log.propagate = propagate
