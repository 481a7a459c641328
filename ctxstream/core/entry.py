"""A stored message in memory, counted once."""

import re

from ctxstream.core.importance import score
from ctxstream.core.media import media_tokens
from ctxstream.core.message import milliseconds
from ctxstream.core.pieces import MEDIA, Json, Piece, Reading, Role, read
from ctxstream.core.tokens import CALL_OVERHEAD, MESSAGE_OVERHEAD, O200K, count
from ctxstream.models.messages import OWN_KEYS

_PLAIN_KEYS = OWN_KEYS | {"role", "content", "name"}
_PLAIN_ROLES = ("user", "assistant", "system")
_VALID_NAME = re.compile(r"[^\s<>/\\|]{1,64}").fullmatch


class Entry:
    __slots__ = (
        "_importance",
        "at",
        "bare",
        "body",
        "cost",
        "id",
        "name",
        "pinned",
        "reading",
        "role",
        "seq",
        "text",
        "tokens",
        "version",
    )

    seq: int
    id: str
    version: int
    at: int  # Milliseconds since the epoch.
    body: bytes
    role: Role
    name: str
    text: str
    tokens: int  # Of `text` alone, in o200k_base.
    cost: int  # With overhead and media: about what the message takes in a prompt.
    pinned: bool
    reading: Reading | None  # None for plain chat: a role, some text and perhaps a name.
    bare: bool  # Plain, with none of our keys, so that `body` is already an OpenAI message.
    _importance: float | None

    @property
    def speaker(self) -> str:
        return self.name or self.role

    @property
    def awaits_reply(self) -> bool:
        return self.role in ("user", "tool")

    @property
    def importance(self) -> float:
        if self._importance is None:
            self._importance = 1.0 if self.pinned else score(self.role, self.text)
        return self._importance

    @importance.setter
    def importance(self, value: float) -> None:
        self._importance = value

    def read(self) -> Reading:
        if self.reading:
            return self.reading
        raw = {"role": self.role, "content": self.text}
        return Reading(self.role, "openai", [Piece("text", self.text)], raw, self.name)


def make_entry(
    message: Json, body: bytes, *, seq: int, id: str, version: int, at: int, tokens: int | None = None
) -> Entry:
    """`message` has passed `check_message` and has no `id`; `body` is its JSON."""
    entry = Entry()
    entry.seq, entry.id, entry.version, entry.at, entry.body = seq, id, version, at, body
    entry.name, entry.pinned, entry._importance, entry.reading = "", False, None, None
    role, text = message.get("role"), message.get("content")
    plain = entry.bare = type(text) is str and role in _PLAIN_ROLES and text != "" and not text.isspace()
    overhead = MESSAGE_OVERHEAD
    if len(message) > 2:
        if (created_at := message.get("created_at")) is not None:
            entry.at = milliseconds(created_at)
        entry.pinned, entry._importance = message.get("pinned") is True, message.get("importance")
        name = message.get("name")
        plain = plain and (not name or _VALID_NAME(name) is not None)
        if plain and not message.keys() <= _PLAIN_KEYS:
            # An SDK writes out every field of a reply, set or not.
            plain = all(value is None or value == [] or key in _PLAIN_KEYS for key, value in message.items())
        entry.bare = plain and len(message) == 3 and bool(name)
        if plain and name:
            entry.name = name
            overhead += O200K.repeated(name) + 1
    if plain:
        entry.role, entry.text = message["role"], message["content"]
    else:
        reading = entry.reading = read(message)
        entry.role, entry.text, entry.name = reading.role, reading.text, reading.name
        overhead += _beyond_text(reading.pieces)
    entry.tokens = count(entry.text) if tokens is None else tokens
    entry.cost = entry.tokens + overhead
    return entry


def _beyond_text(pieces: list[Piece]) -> int:
    return sum(
        media_tokens(piece)
        if piece.kind in MEDIA
        else CALL_OVERHEAD * (piece.kind == "call") + _beyond_text(piece.inner)
        for piece in pieces
    )
