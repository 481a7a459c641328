"""Replies of the audit routes."""

from typing import Literal

from msgspec import Struct

from ctxstream.models.context import Block, Format
from ctxstream.models.events import DeadLetter
from ctxstream.models.memory import Quote
from ctxstream.models.policy import Mode

Outcome = Literal["kept", "summarized", "trimmed", "pinned", "recalled", "retracted"]


class ContextInfo(Struct, kw_only=True):
    """What the manifest says of a context."""

    id: str
    version: int
    time: str
    policy: str
    policy_version: int
    mode: Mode
    format: Format
    tokens: int
    budget: int
    summary_version: int  # 0 for none.
    last_seq: int
    history_tokens: int  # What sending everything would have cost.
    trimmed_tokens: int
    repeated_tokens: int


class ContextPage(Struct):
    contexts: list[ContextInfo]
    next: str | None  # Pass as `after`.


class Fate(Struct):
    first_seq: int
    last_seq: int
    fate: Outcome
    reason: str


class Part(Struct):
    block: str
    role: str
    text: str
    seq: int | None = None


class Explanation(ContextInfo, kw_only=True):
    conversation: str
    blocks: list[Block]
    fates: list[Fate]  # Ranges that cover every message, in order.
    parts: list[Part]  # The prompt in order.


class SummaryInfo(Struct, kw_only=True):
    version: int
    through: int
    text: str
    writer: str
    values: tuple[Quote, ...] = ()
    key_messages: tuple[Quote, ...] = ()
    outdated: bool = False  # A message that it covers was edited or retracted since.
    time: str = ""


class SummaryPage(Struct):
    summaries: list[SummaryInfo]
    next: int | None


class DeadLetterInfo(Struct):
    id: str
    time: str
    tenant: str | None
    conversation: str | None
    reason: str


class DeadLetterPage(Struct):
    dead_letters: list[DeadLetterInfo]
    next: str | None


class StoredDeadLetter(DeadLetter, kw_only=True):
    time: str = ""
