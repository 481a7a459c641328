from ctxstream.server.app import ROUTES
from tests.deployment import Api, eventually
from tests.tenancy.walk import filled

OPEN = {"/healthz", "/readyz", "/openapi.json", "/events.schema.json"}


def test_no_route_that_holds_data_answers_without_its_kind_of_key(service, api):
    for route in ROUTES:
        if route.path in OPEN or (route.access == "public" and route.path.startswith("/console")):
            continue
        other_kind = service.admin if route.access == "tenant" else api
        path = filled(route.path)
        for header in "", "Bearer", "Bearer wrong", f"Basic {api.key}":
            assert api.request(route.method, path, headers={"Authorization": header}).status == 401, route.path
        assert route.access == "any" or other_kind.request(route.method, path).status == 403, route.path


def test_rotation_and_revocation_reach_every_worker(service, create):
    old = create()
    path = f"/v1/tenants/{old.tenant}"
    made = service.admin.post(path + "/keys")
    new = Api(service.url, made["api_key"])

    def statuses(api):
        return [api.at(worker).request("GET", "/v1/conversations").status for worker in service.workers]

    assert statuses(old) == statuses(new) == [200, 200]
    first, second = service.admin.get(path)["keys"]
    assert second["key_id"] == made["key_id"]
    service.admin.delete(f"{path}/keys/{first['key_id']}")
    eventually(lambda: statuses(old) == [401, 401], 5)
    assert statuses(new) == [200, 200]
    assert new.key not in str(service.query("SELECT encode(hash, 'escape'), * FROM api_keys"))


def test_a_key_is_revoked_only_under_its_own_tenant(service, create):
    one, other = create(), create()
    key_id = service.admin.get(f"/v1/tenants/{one.tenant}")["keys"][0]["key_id"]
    assert service.admin.request("DELETE", f"/v1/tenants/{other.tenant}/keys/{key_id}").status == 404
    assert one.get("/v1/conversations")["conversations"] == []


def test_tenants_are_created_once_and_listed_in_pages(service, create):
    made = {create().tenant for _ in range(3)}
    assert service.admin.request("POST", "/v1/tenants", {"id": min(made)}).status == 409
    assert service.admin.request("POST", "/v1/tenants", {"id": "a/b"}).json()["field"] == "id"
    assert service.admin.request("POST", "/v1/tenants/absent/keys").status == 404
    assert service.admin.request("PUT", "/v1/tenants/absent/limits", {}).status == 404
    page = service.admin.get("/v1/tenants?limit=2")
    listed = page["tenants"]
    while page["next"]:
        page = service.admin.get(f"/v1/tenants?limit=2&after={page['next']}")
        listed += page["tenants"]
    assert sorted(tenant["id"] for tenant in listed) == sorted(
        row.id for row in service.query("SELECT id FROM tenants")
    )
    assert all(len(tenant["limits"]) == 3 for tenant in listed)
