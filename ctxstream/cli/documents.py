"""`documents`."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ctxstream.cli.connection import connect, pages
from ctxstream.cli.files import located, read_text
from ctxstream.cli.terminal import counted, print_table, say
from ctxstream.models.errors import InvalidInput

app = Typer(help="Manage the documents that contexts draw on.", no_args_is_help=True)

_SUFFIXES = (".md", ".markdown", ".txt")


@app.command()
def add(
    paths: Annotated[list[Path], Argument(help="Text or Markdown files, or folders of .md and .txt files.")],
    id: Annotated[str | None, Option(help="For one file. Default: its path, as given.")] = None,
    title: Annotated[str | None, Option(help="For one file. Default: its opening heading, or its name.")] = None,
) -> None:
    """Add documents, or replace those with the same ids."""
    files = list(dict.fromkeys(_files(paths)))
    if len(files) > 1 and (id or title):
        raise InvalidInput("--id and --title are for one file")
    client = connect()
    for file in files:
        with located(file):
            if not (text := read_text(file)).strip():
                say(f"{file}: empty, left out")
                continue
            heading = re.match(r"# +(.{1,200})", text.lstrip())
            named = title or (heading[1].strip() if heading else file.stem)
            # The file's name alone would let a/README.md replace b/README.md.
            stored = client.set_document(id or file.as_posix(), text, title=named)
        say(f"{stored.id}: {counted(stored.chunks, 'chunk')}")


def _files(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        inside = (file for file in sorted(path.rglob("*")) if file.suffix.lower() in _SUFFIXES and file.is_file())
        visible = [file for file in inside if not any(part.startswith(".") for part in file.relative_to(path).parts)]
        if not visible:
            raise InvalidInput(f"{path} holds no .md or .txt file")
        yield from visible


@app.command("list")
def list_() -> None:
    """List the documents."""
    documents = (document for page in pages(connect().documents) for document in page.documents)
    rows = (
        (one.id, one.title, one.chunks, f"{datetime.fromisoformat(one.updated_at):%Y-%m-%d %H:%M %Z}")
        for one in documents
    )
    print_table(("Document", "Title", "Chunks", "Updated"), rows)


@app.command()
def remove(ids: list[str]) -> None:
    """Remove documents."""
    client = connect()
    for id in ids:
        client.delete_document(id)
        say(f"Removed {id}.")
