"""`rareboost show`: print a model."""

from typing import Annotated

from typer import Option

import rareboost as rb
from rareboost.cli.options import ModelFile


def show(
    model: ModelFile,
    whole: Annotated[bool, Option("--all", help="Print every rule of a long model.")] = False,
) -> None:
    """Print a model's rules, its threshold and how well it did in training."""
    loaded = rb.load(model)
    print(loaded.describe() if whole else loaded)
