"""A stack's folder: its lock, and the ports and secrets that it remembers."""

import fcntl
import os
import secrets
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

import msgspec

from ctxstream.local.ports import reserve, reserve_any
from ctxstream.local.process import StackError

OWN_NAMES = ("env", "postgres", "postgres.new", "kafka-1")


class State(msgspec.Struct):
    version: Literal[1]
    brokers: int
    ports: dict[str, int] = {}
    secrets: dict[str, str] = {}


def write_private(path: Path, text: str) -> None:
    """Replace a file atomically and durably, readable by its owner alone."""
    draft = path.with_name(path.name + ".new")
    with open(draft, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


class Folder:
    """Holds the folder and its ports until `cleanup` unwinds."""

    def __init__(self, path: Path, brokers: int, cleanup: ExitStack) -> None:
        self.path, self._cleanup = path, cleanup
        self._state_file = path / "stack.json"
        try:
            self._lock()
            self._state = self._load(brokers)
            self._save()
        except (OSError, msgspec.DecodeError) as error:
            raise StackError(f"{path} cannot hold a stack: {error}") from error

    def log(self, name: str) -> Path:
        return self.path / "logs" / f"{name}.log"

    def secret(self, name: str) -> str:
        if name not in self._state.secrets:
            self._state.secrets[name] = secrets.token_hex(24)
            self._save()
        return self._state.secrets[name]

    def port(self, name: str, required: int | None = None) -> int:
        """The required port; else the one that this name had last time, if it is free; else any."""
        wanted = required or self._state.ports.get(name)
        token = reserve(wanted) if wanted else None
        if required and not token:
            raise StackError(f"Port {required} is in use or not allowed. Choose another, or none to get a free one.")
        self._state.ports[name] = self._cleanup.enter_context(token or reserve_any()).getsockname()[1]
        self._save()
        return self._state.ports[name]

    def _lock(self) -> None:
        if not self.path.exists():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.path / ".gitignore").write_text("*\n")
        lock = self._cleanup.enter_context((self.path / "stack.lock").open("a"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StackError(f"A stack is already running in {self.path}. Stop it, or use another folder.") from None

    def _load(self, brokers: int) -> State:
        if not self._state_file.exists():
            if taken := [name for name in OWN_NAMES if (self.path / name).exists()]:
                raise StackError(f"{self.path} is not a stack's folder, and has its own `{taken[0]}`. Use another.")
            return State(version=1, brokers=brokers)
        state = msgspec.json.decode(self._state_file.read_bytes(), type=State)
        if state.brokers != brokers:
            raise StackError(f"{self.path} holds a cluster of {state.brokers} broker(s), not {brokers}.")
        return state

    def _save(self) -> None:
        write_private(self._state_file, msgspec.json.encode(self._state).decode())
