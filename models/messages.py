"""A message is a provider's JSON object, stored whole, plus a few optional keys of ours."""

from typing import Annotated, Any

from msgspec import Meta

Message = Annotated[
    dict[str, Any],
    Meta(
        description="An OpenAI chat message, an OpenAI Responses item or an Anthropic message, with optional "
        "`id`, `created_at`, `source`, `importance` (0 to 1), `pinned` and `metadata`.",
        examples=[{"role": "user", "content": "Where is order 48213?"}],
    ),
]

# `provider_id` holds the provider's `id` for an item that the caller stores under an id of its own.
OWN_KEYS = frozenset({"id", "provider_id", "seq", "created_at", "source", "importance", "pinned", "metadata"})
