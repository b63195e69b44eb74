"""The version of rareboost."""

__version__ = "0.1.0"
