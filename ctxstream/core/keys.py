"""Names derived from content, so that every worker and every replay arrives at the same ones."""

from hashlib import sha256
from uuid import UUID

from ctxstream.models.errors import NotFound
from ctxstream.models.events import event_key

DIGEST_BYTES = 16


def digest(data: bytes) -> bytes:
    return sha256(data).digest()[:DIGEST_BYTES]


def conversation_key(tenant: str, conversation: str) -> UUID:
    return UUID(bytes=digest(event_key(tenant, conversation)))


def context_id(key: UUID, version: int, payload_digest: bytes) -> str:
    return f"{key.hex}-{version}-{payload_digest.hex()}"


def parse_context_id(text: str) -> tuple[UUID, int, bytes]:
    try:
        key, version, payload_digest = text.split("-")
        return UUID(key), min(int(version), 2**31 - 1), bytes.fromhex(payload_digest)
    except ValueError:
        raise NotFound("no such context") from None
