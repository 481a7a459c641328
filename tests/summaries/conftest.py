import asyncio

import pytest

from ctxstream.llm.summarizer import make_summarizer
from ctxstream.models.policy import Policy
from ctxstream.settings import Settings
from tests.fake_llm import FakeLLM


@pytest.fixture(scope="module")
def _server():
    with FakeLLM() as server:
        yield server


@pytest.fixture
def model(_server):
    _server.reset("The user made plans.")
    return _server


@pytest.fixture
def call(model):
    """Runs one method of a summarizer that uses the fake model."""

    def run(method, *arguments, **settings):
        async def go():
            summarizer = make_summarizer(Settings(llm_base_url=model.base_url, llm_model="light", **settings))
            try:
                return await getattr(summarizer, method)(*arguments)
            finally:
                await summarizer.aclose()

        return asyncio.run(go())

    return run


@pytest.fixture
def summarize(call):
    def run(entries, previous=None, policy=None, known=(), **settings):
        return call("summarize", previous, entries, policy or Policy(), known, **settings)

    return run
