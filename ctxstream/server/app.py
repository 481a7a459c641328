"""The HTTP application: every route of the API."""

from typing import TYPE_CHECKING

from aiohttp import web

from ctxstream.models.errors import CtxstreamError, NotFound
from ctxstream.server.proxy import routes as proxy
from ctxstream.server.routes import (
    account,
    console,
    contexts,
    conversations,
    dead_letters,
    documents,
    facts,
    health,
    metrics,
    policies,
    recall,
    schemas,
    tenants,
)
from ctxstream.server.routing import Route, problem, serve

if TYPE_CHECKING:
    from ctxstream.server.worker import Worker

ROUTES: list[Route] = [
    *conversations.routes.declared,
    *policies.routes.declared,
    *facts.routes.declared,
    *documents.routes.declared,
    *recall.routes.declared,
    *proxy.routes.declared,
    *contexts.routes.declared,
    *dead_letters.routes.declared,
    *account.routes.declared,
    *tenants.routes.declared,
    *schemas.routes.declared,
    *health.routes.declared,
    *metrics.routes.declared,
    *console.routes.declared,
]


class _WrongMethod(CtxstreamError):
    status = 405
    code = "method-not-allowed"


def make_application(worker: "Worker") -> web.Application:
    application = web.Application()
    by_path: dict[str, list[Route]] = {}
    for route in ROUTES:
        by_path.setdefault(route.path, []).append(route)
    for path, routes in by_path.items():
        # aiohttp's default pattern refuses braces in an id.
        resource = application.router.add_resource(path.replace("}", ":[^/]+}"))
        for route in routes:
            resource.add_route(route.method, serve(worker, route))
        resource.add_route("*", _wrong_method)
    application.router.add_route("*", "/{rest:.*}", _no_route)
    return application


async def _wrong_method(request: web.Request) -> web.Response:
    allowed = ", ".join(route.method for route in request.match_info.route.resource or () if route.method != "*")
    response = problem(_WrongMethod(f"this path takes {allowed}"))
    response.headers["Allow"] = allowed
    return response


async def _no_route(request: web.Request) -> web.Response:
    return problem(NotFound("no such route; /openapi.json lists them"))
