import secrets

import pytest

from tests.deployment import Api


@pytest.fixture
def create(service):
    """Makes a tenant as an operator does."""

    def create(**limits):
        made = service.admin.post("/v1/tenants", {"id": "t" + secrets.token_hex(5), "limits": limits})
        return Api(service.url, made["api_key"], made["id"])

    return create
