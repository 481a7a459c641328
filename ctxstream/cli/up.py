"""`ctxstream up`."""

import shlex
import signal
from pathlib import Path
from typing import Annotated

import typer


def up(
    dir: Annotated[Path, typer.Option(help="Where data, logs and the env file are kept.")] = Path(".ctxstream"),
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help="The API's port.", show_default="the folder's last port, or a free one"),
    ] = None,
    workers: Annotated[int, typer.Option(min=0, max=16, help="How many workers; 0 runs only the servers.")] = 1,
) -> None:
    """Run Kafka, Postgres and workers on loopback until Ctrl-C."""
    from ctxstream.local import Stack

    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        with Stack(dir, port, workers, report=lambda step: typer.echo(step, err=True)) as stack:
            typer.echo(f"\nctxstream is ready at {stack.url}" if workers else "\nKafka and Postgres are ready")
            typer.echo(f"  Settings  set -a; . {shlex.quote(str(stack.env_file))}; set +a")
            if workers:
                typer.echo(f"  Console   {stack.url}/console (sign in with CTXSTREAM_API_KEY from that file)")
            else:
                typer.echo(f"  Worker    ctxstream worker --port {stack.url.rpartition(':')[2]}")
            typer.echo(f"  Logs      {stack.dir / 'logs'}\nCtrl-C stops it; the data stays.")
            stack.supervise()
    except KeyboardInterrupt:
        typer.echo("Stopped.", err=True)
