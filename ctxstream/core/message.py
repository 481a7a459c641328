"""Checks a message as a caller sends it, and reads our own keys on it."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from types import NoneType

from ctxstream.core.pieces import Json, read
from ctxstream.models.codec import convert
from ctxstream.models.errors import InvalidInput
from ctxstream.models.names import Id, is_id

_CHAT_ROLES = ("user", "assistant", "system")
_SECONDS_BELOW = 10**11  # As seconds that is the year 5138, as milliseconds 1973.
_LAST_MILLISECOND = 253_402_300_799_000
_BAD_TIME = "expected a time such as 2026-05-01T09:30:00Z, or seconds or milliseconds since 1970"


def check_message(message: Json, field: str) -> None:
    if type(message.get("content")) is not str or message.get("role") not in _CHAT_ROLES:
        read(message, field)
    elif len(message) == 2:
        return
    elif len(message) > 3 or "id" not in message:
        read(message, field)
    for key in ("id", "provider_id"):
        if (value := message.get(key)) is not None and not (type(value) is str and is_id(value)):
            convert(value, Id, f"{field}.{key}")
    if (created_at := message.get("created_at")) is not None:
        milliseconds(created_at, f"{field}.created_at")
    importance = message.get("importance")
    if importance is not None and (type(importance) not in (int, float) or not 0 <= importance <= 1):
        raise InvalidInput("expected a number from 0 to 1", field=f"{field}.importance")
    if not isinstance(message.get("pinned"), (bool, NoneType)):
        raise InvalidInput("expected true or false", field=f"{field}.pinned")
    if not isinstance(message.get("metadata"), (dict, NoneType)):
        raise InvalidInput("expected an object", field=f"{field}.metadata")


def message_text(message: Json) -> str:
    """All readable text, with tool calls and results, and without media or reasoning."""
    return read(message).text


def is_system(message: Json) -> bool:
    return message.get("role") in ("system", "developer")


def milliseconds(time: object, field: str = "created_at") -> int:
    """Reads ISO 8601, an HTTP date or an epoch time. A time with no zone is UTC."""
    try:
        if isinstance(time, str) and (len(time) == 8 or not time.strip().replace(".", "", 1).isdigit()):
            text = time.strip().upper().removesuffix("UTC").rstrip().replace("/", "-")
            moment = datetime.fromisoformat(text) if text[:4].isdigit() else parsedate_to_datetime(text[:64])
            value = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000
        elif isinstance(time, str | int | float) and not isinstance(time, bool):
            value = float(time) * (1000 if float(time) < _SECONDS_BELOW else 1)
        else:
            value = -1
    except (ValueError, OverflowError):
        value = -1
    if not 0 <= value <= _LAST_MILLISECOND:
        raise InvalidInput(_BAD_TIME, field=field)
    return round(value)
