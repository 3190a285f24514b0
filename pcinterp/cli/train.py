"""``pcinterp train``."""


def run(arguments: list[str]) -> None:
    from pcinterp.recipes.training_cli import train

    train(arguments)
