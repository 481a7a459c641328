"""A tenant's records that could not be applied."""

from ctxstream.models.audit import DeadLetterPage, StoredDeadLetter
from ctxstream.server.routing import Call, Page, Routes
from ctxstream.store import dead_letters

routes = Routes()


@routes.add("GET", "/v1/dead-letters", query=Page, reply=DeadLetterPage)
async def list_dead_letters(call: Call) -> DeadLetterPage:
    """The tenant's dead letters, by id, without their records."""
    page = call.query(Page)
    return await call.run(dead_letters.list_dead_letters, page.after, page.limit)


@routes.add("GET", "/v1/dead-letters/{id}", reply=StoredDeadLetter)
async def get_dead_letter(call: Call) -> StoredDeadLetter:
    """One dead letter, with its record."""
    return await call.run(dead_letters.read_dead_letter, call.path("id"))
