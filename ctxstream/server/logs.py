"""Logs as JSON lines. An exception's own text may quote a message or a key, so only its type and place are kept."""

import logging
import re
import sys
import traceback

import msgspec

# Below this level, libraries print payloads.
_LIBRARY_LEVEL = logging.WARNING
_REPEAT_SECONDS = 30


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        ours = record.name.startswith("ctxstream")
        line = {
            "time": self.formatTime(record, "%Y-%m-%dT%H:%M:%S%z"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage() if ours or record.name.startswith("aiokafka") else _template(record),
        }
        if record.exc_info and (error := record.exc_info[1]):
            line["exception"] = _trace(error)
        return msgspec.json.encode({key: ascii(value)[1:-1] for key, value in line.items()}).decode()


class _Repeats(logging.Filter):
    """While a broker is down, Kafka's clients report each retry: over a hundred lines a second."""

    def __init__(self) -> None:
        super().__init__()
        self._last: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.startswith(("aiokafka", "kafka")):
            if record.created - self._last.get(place := (record.pathname, record.lineno), 0) < _REPEAT_SECONDS:
                return False
            self._last[place] = record.created
        return True


def configure_logs(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter())
    handler.addFilter(_Repeats())
    logging.basicConfig(level=_LIBRARY_LEVEL, handlers=[handler], force=True)
    logging.getLogger("ctxstream").setLevel(level)
    # Every rebalance, which is routine, draws warnings from the first; the others report each late timer.
    for name in ("aiokafka.consumer.group_coordinator", "mode", "kafka.net.selector"):
        logging.getLogger(name).setLevel(logging.ERROR)


def _template(record: logging.LogRecord) -> str:
    """A library's arguments may hold anything, and so may the calls and objects that asyncio writes into its text."""
    return re.split(r"[\n(<]" if record.name == "asyncio" else r"\n", str(record.msg), maxsplit=1)[0]


def _trace(error: BaseException) -> str:
    places = " > ".join(f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)[-8:])
    cause = f"; caused by {_trace(error.__cause__)}" if error.__cause__ else ""
    return f"{type(error).__name__} at {places}{cause}"
