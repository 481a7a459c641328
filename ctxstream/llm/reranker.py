"""Scores how well each text answers a query, with a local ONNX cross-encoder."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ctxstream.llm.onnx_model import OnnxModel


class Reranker:
    def __init__(self, name: str) -> None:
        self._model = OnnxModel(name)
        self._threads = ThreadPoolExecutor(2, "reranker")

    async def score(self, query: str, texts: Sequence[str]) -> list[float]:
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._score, query, texts)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _score(self, query: str, texts: Sequence[str]) -> list[float]:
        return [float(self._model.run((query, text)).reshape(-1)[-1]) for text in texts]
