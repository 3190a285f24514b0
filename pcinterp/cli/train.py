"""``pcinterp train``."""

import re

_SECTIONS = {
    "analysis": ("every_n_epochs", "clouds", "preset", "budget", "network", "input", "output", "select", "settings"),
    "data": ("root", "variant", "normalize", "channels", "up"),
    "model": ("arch", "init_from"),
}


def as_flags(message: str) -> str:
    """The library names its keywords in backticks."""
    for section, keywords in _SECTIONS.items():
        message = re.sub(rf"`({'|'.join(keywords)})(=[^`]+)?`", rf"--{section}.\1\2", message)
    return message


def run(arguments: list[str]) -> None:
    from pcinterp.recipes.training_cli import train

    train(arguments)
