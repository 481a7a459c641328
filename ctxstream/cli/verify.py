"""`verify`."""

import os
from typing import Annotated

from typer import Exit, Option

from ctxstream.cli.connection import load_settings, open_database
from ctxstream.cli.progress import progress_bar
from ctxstream.cli.terminal import counted, say
from ctxstream.models.errors import NotFound
from ctxstream.models.names import DEFAULT_TENANT

_MOST_PROCESSES = 8


def verify(
    tenant: Annotated[str | None, Option(help="Only this tenant.")] = None,
    conversation: Annotated[str | None, Option(help="Only this one, of --tenant or else of `default`.")] = None,
    processes: Annotated[int | None, Option(min=1, max=64, help="By default one for each core, up to 8.")] = None,
) -> None:
    """Check the record's hashes, the state derived from it and every past context. Exits 1 on any difference."""
    from ctxstream.audit import verify as audit
    from ctxstream.store.record import count_conversations
    from ctxstream.store.scope import Scope

    settings, total, differences = load_settings(), audit.Checked(), 0
    scope = Scope(tenant) if tenant else None
    with open_database(settings) as database, progress_bar() as progress:
        if conversation:
            results, expected = iter([audit.check(database, [Scope(tenant or DEFAULT_TENANT).key(conversation)])]), 1
        else:
            with database.transaction() as connection:
                expected = count_conversations(connection, scope)
            results = audit.verify(settings.database_url, scope, processes or min(os.cpu_count() or 1, _MOST_PROCESSES))
        task = progress.add_task("Verifying", total=expected)
        for checked in results:
            total.add_counts(checked)
            differences += len(checked.differences)
            for difference in checked.differences:
                say(f"{difference.conversation}: {difference.what}", "red")
            progress.advance(task, checked.conversations)
    if (conversation or tenant) and not (total.conversations or differences):
        raise NotFound("no such conversation" if conversation else "this tenant has no conversations")
    if total.erased_contexts:
        say(f"Not rebuilt, since a fact or document in them was erased: {counted(total.erased_contexts, 'context')}.")
    checked_text = f"{counted(total.conversations, 'conversation')}, {counted(total.events, 'event')}"
    verdict = counted(differences, "difference") if differences else "no differences"
    say(f"Checked {checked_text} and {counted(total.contexts, 'context')}: {verdict}.")
    if differences:
        raise Exit(1)
