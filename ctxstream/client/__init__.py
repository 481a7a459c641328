"""The Python SDK: `Client` and `AsyncClient` over HTTP, `Producer` over Kafka."""

from ctxstream.client.asynchronous import AsyncClient
from ctxstream.client.blocking import Client
from ctxstream.client.producer import Producer
from ctxstream.models.context import Context
from ctxstream.models.errors import (
    Conflict,
    CtxstreamError,
    DoesNotFit,
    Forbidden,
    InvalidInput,
    NotFound,
    RateLimited,
    TooLarge,
    Unauthorized,
    Unavailable,
)

__all__ = [
    "AsyncClient",
    "Client",
    "Conflict",
    "Context",
    "CtxstreamError",
    "DoesNotFit",
    "Forbidden",
    "InvalidInput",
    "NotFound",
    "Producer",
    "RateLimited",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
]
