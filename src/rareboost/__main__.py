"""Lets `python -m rareboost` run the command line."""

from rareboost.cli import run

run()
