"""Policies and their rollouts."""

import msgspec
from sqlalchemy import Connection, func, select
from sqlalchemy.dialects.postgresql import distinct_on

from ctxstream.core.rollout import BUILT_IN, TenantPolicies
from ctxstream.models import limits
from ctxstream.models.api import Rollout
from ctxstream.models.errors import InvalidInput, NotFound, TooLarge
from ctxstream.models.policy import NamedPolicy, Policy
from ctxstream.models.tables import policies, rollouts
from ctxstream.store.scope import Scope

_decode = msgspec.json.Decoder(Policy).decode


def read_policies(connection: Connection, scope: Scope) -> TenantPolicies:
    newest = (
        scope.select(policies).ext(distinct_on(policies.c.name)).order_by(policies.c.name, policies.c.version.desc())
    )
    return TenantPolicies(
        {row.name: NamedPolicy(row.name, row.version, _decode(row.settings)) for row in connection.execute(newest)},
        {row.policy: Rollout(to=row.target, percent=row.percent) for row in connection.execute(scope.select(rollouts))},
    )


def read_policy(connection: Connection, scope: Scope, name: str, version: int) -> NamedPolicy:
    if version == BUILT_IN.version:
        return BUILT_IN
    query = scope.select(policies, policies.c.settings).where(policies.c.name == name, policies.c.version == version)
    if (settings := connection.scalar(query)) is None:
        raise NotFound("no such policy")
    return NamedPolicy(name, version, _decode(settings))


def put_policy(connection: Connection, scope: Scope, name: str, policy: Policy) -> NamedPolicy:
    """Stores every setting, defaults too, so that a later release's defaults change no stored policy."""
    connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(f"policies/{scope.tenant}"))))
    known = read_policies(connection, scope).newest
    if not (current := known.get(name)) and len(known) >= limits.POLICIES:
        raise TooLarge(f"a tenant may have {limits.POLICIES:,} policies")
    if current and current.policy == policy:
        return current
    version = current.version + 1 if current else 1
    settings = msgspec.json.encode(policy).decode()
    connection.execute(scope.insert(policies).values(name=name, version=version, settings=settings))
    return NamedPolicy(name, version, policy)


def put_rollout(connection: Connection, scope: Scope, name: str, rollout: Rollout) -> None:
    known = read_policies(connection, scope)
    if name not in known:
        raise NotFound("no such policy")
    if rollout.to not in known or rollout.to == name:
        raise InvalidInput("must name another of the tenant's policies", field="to")
    values = {"target": rollout.to, "percent": rollout.percent}
    insert = scope.insert(rollouts).values(policy=name, **values)
    connection.execute(insert.on_conflict_do_update(constraint=rollouts.primary_key, set_=values))


def delete_rollout(connection: Connection, scope: Scope, name: str) -> None:
    connection.execute(scope.delete(rollouts).where(rollouts.c.policy == name))
