"""The base class of all that a model file holds."""

import msgspec


class Frozen(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Immutable data. Field names are the file's keys, and pickles rely on their order."""
