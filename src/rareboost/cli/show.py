from typing import Annotated

from typer import Option

from rareboost.cli.options import ModelFile


def show(
    model: ModelFile,
    whole: Annotated[bool, Option("--all", help="Print every rule of a long model.")] = False,
) -> None:
    """Print a model's rules, its threshold and how well it did in training."""
    from rareboost.trained_model import load

    loaded = load(model)
    print(loaded.describe() if whole else loaded)
