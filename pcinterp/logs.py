"""The few lines that an analysis says. ``logging.getLogger("pcinterp").setLevel("WARNING")`` quietens them."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _UnlessConfigured(logging.Handler):
    """Speaks only in a program that has not set up logging of its own."""

    def emit(self, record: logging.LogRecord) -> None:
        if not logging.getLogger().handlers and log.handlers == [self]:
            print(f"pcinterp: {self.format(record)}", file=sys.stderr, flush=True)


log = logging.getLogger("pcinterp")
log.addHandler(_UnlessConfigured())
log.setLevel(log.level or logging.INFO)


def duration(seconds: float) -> str:
    """A rough time, in words."""
    if seconds < 55:
        return f"about {max(1, round(seconds))} s" if seconds < 10 else f"about {round(seconds / 5) * 5} s"
    return f"about {round(seconds / 60)} min" if seconds < 6000 else f"about {seconds / 3600:.1f} h"


@contextmanager
def silenced(silent: bool) -> Iterator[None]:
    """For the ranks that would only repeat what the first one says."""
    level = log.level
    log.setLevel(logging.ERROR if silent else level)
    try:
        yield
    finally:
        log.setLevel(level)
