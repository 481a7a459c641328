"""Identifiers that callers choose."""

from typing import Annotated

from msgspec import Meta

from ctxstream.models import limits

# The lookahead ends the match, because `$` would let a trailing newline through.
_END = r"(?![\s\S])"

# No slash, so that the Kafka key `tenant/conversation` has one reading.
Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*" + _END, max_length=limits.NAME_LENGTH)]
Id = Annotated[str, Meta(pattern=r"^[^\x00-\x1f\x7f]+" + _END, max_length=limits.ID_LENGTH)]

DEFAULT_TENANT = "default"
DEFAULT_POLICY = "default"
