"""The ``pcinterp`` command. Each subcommand imports its heavy libraries only once its arguments are parsed."""

import argparse
import logging
import sys
from collections.abc import Sequence
from importlib import import_module

from pcinterp.errors import InputError

_COMMANDS = {
    "analyze": "measure what a trained network has learnt",
    "train": "train a classifier, analysing it as it learns",
    "compare": "set several results side by side",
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
    command = parser.parse_args(arguments[:1]).command
    log = logging.getLogger("pcinterp")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stdout)], False
    log.setLevel(logging.INFO)
    try:
        import_module(f"pcinterp.cli.{command}").run(list(arguments[1:]))
    except InputError as error:
        sys.exit(f"pcinterp {command}: {error}")
    except OSError as error:
        sys.exit(f"pcinterp {command}: {error.filename or 'error'}: {error.strerror or error}")
    except KeyboardInterrupt:
        sys.exit(130)
