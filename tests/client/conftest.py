import pytest

from ctxstream.client import Client
from tests.fake_llm import FakeLLM


@pytest.fixture
def client(api, service):
    with Client(api.url, api.key, admin_key=service.admin_key) as client:
        yield client


@pytest.fixture
def llm():
    with FakeLLM() as llm:
        yield llm
