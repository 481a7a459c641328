"""Turns texts into vectors of length 1, with a local ONNX model or an OpenAI-compatible endpoint."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ctxstream.llm.onnx_model import OnnxModel
from ctxstream.settings import Settings

Vectors = NDArray[np.float32]

_REQUEST_SECONDS = 30


class Embedder(Protocol):
    async def embed(self, texts: Sequence[str]) -> Vectors: ...

    async def embed_query(self, text: str) -> Vectors:
        """One vector. It does not queue behind `embed`."""

    async def aclose(self) -> None: ...


def make_embedder(settings: Settings) -> Embedder | None:
    if settings.embedding_base_url:
        settings.require("embedding_model")
        return RemoteEmbedder(settings)
    return LocalEmbedder(settings.embedding_model) if settings.embedding_model else None


class LocalEmbedder:
    def __init__(self, name: str) -> None:
        self._model = OnnxModel(name)
        self._background = ThreadPoolExecutor(1, "embedder")
        self._queries = ThreadPoolExecutor(2, "query-embedder")

    async def embed(self, texts: Sequence[str]) -> Vectors:
        return await asyncio.get_running_loop().run_in_executor(self._background, self._embed, texts)

    async def embed_query(self, text: str) -> Vectors:
        return (await asyncio.get_running_loop().run_in_executor(self._queries, self._embed, [text])).reshape(-1)

    async def aclose(self) -> None:
        for threads in (self._background, self._queries):
            threads.shutdown(wait=False, cancel_futures=True)

    def _embed(self, texts: Sequence[str]) -> Vectors:
        outputs = [np.atleast_2d(self._model.run(text)) for text in texts]
        return _unit(np.array([tokens[0] if self._model.pools_first_token else tokens.mean(0) for tokens in outputs]))


class RemoteEmbedder:
    def __init__(self, settings: Settings) -> None:
        from ctxstream.llm.chat import IsolatedOpenAI  # Importing the SDK takes half a second.

        self._model = settings.embedding_model
        self._client = IsolatedOpenAI(settings.embedding_base_url, settings.embedding_api_key, _REQUEST_SECONDS)

    async def embed(self, texts: Sequence[str]) -> Vectors:
        reply = await self._client.embeddings.create(model=self._model, input=list(texts), encoding_format="float")
        by_index = {item.index: item.embedding for item in reply.data}
        return _unit(np.array([by_index[index] for index in range(len(texts))], np.float32))

    async def embed_query(self, text: str) -> Vectors:
        return (await self.embed([text])).reshape(-1)

    async def aclose(self) -> None:
        await self._client.close()


def _unit(vectors: Vectors) -> Vectors:
    if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
        raise ValueError("the model's output is not a list of vectors")
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12), np.float32)
