"""Policies and their rollouts."""

from typing import Any

from ctxstream.models import codec
from ctxstream.models.api import PolicyList, Rollout
from ctxstream.models.errors import NotFound
from ctxstream.models.names import DEFAULT_POLICY
from ctxstream.models.policy import NamedPolicy, Policy, with_preset
from ctxstream.server.routing import Call, Routes
from ctxstream.store import policies
from ctxstream.store.changes import Change

routes = Routes()


@routes.add("GET", "/v1/policies", reply=PolicyList)
async def list_policies(call: Call) -> PolicyList:
    """The newest version of each policy."""
    known = await call.run(policies.read_policies)
    return PolicyList([known.named(name) for name in sorted({DEFAULT_POLICY, *known.newest})])


@routes.add("GET", "/v1/policies/{name}", reply=NamedPolicy)
async def get_policy(call: Call) -> NamedPolicy:
    """The policy's newest version."""
    name, known = call.path("name"), await call.run(policies.read_policies)
    if name not in known:
        raise NotFound("no such policy")
    return known.named(name)


@routes.add("PUT", "/v1/policies/{name}", body=Policy, reply=NamedPolicy)
async def put_policy(call: Call) -> Any:
    """Store a new version, which its conversations use from their next context on."""
    policy = codec.convert(with_preset(await call.body(dict[str, Any])), Policy)
    return await _write(call, policies.put_policy, policy)


@routes.add("GET", "/v1/policies/{name}/rollout", reply=Rollout)
async def get_rollout(call: Call) -> Rollout:
    """The share of this policy's users that gets another."""
    if not (rollout := (await call.run(policies.read_policies)).rollouts.get(call.path("name"))):
        raise NotFound("this policy has no rollout")
    return rollout


@routes.add("PUT", "/v1/policies/{name}/rollout", body=Rollout, reply=Rollout)
async def put_rollout(call: Call) -> Rollout:
    """Send a percentage of this policy's users to another. Widening keeps those already in."""
    rollout = await call.body(Rollout)
    await _write(call, policies.put_rollout, rollout)
    return rollout


@routes.add("DELETE", "/v1/policies/{name}/rollout")
async def delete_rollout(call: Call) -> None:
    """Roll back at once."""
    await _write(call, policies.delete_rollout)


async def _write(call: Call, work: Any, *args: Any) -> Any:
    change = Change("policies", call.scope.tenant)
    return await call.worker.services.changes.write(change, work, call.scope, call.path("name"), *args)
