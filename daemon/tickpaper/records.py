"""The base of every type that is stored."""

from msgspec import Struct


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    """Decoding one fails on a key that it lacks, so a renamed field can never lose data in silence."""
