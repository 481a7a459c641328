"""The output formats. Each renders units of messages as JSON, and counts what it renders."""

from functools import lru_cache

from ctxstream.core.formats.anthropic import Anthropic
from ctxstream.core.formats.chat import Chat
from ctxstream.core.formats.dialect import Dialect
from ctxstream.core.formats.responses import Responses
from ctxstream.core.formats.strict import Strict, StrictWithTools
from ctxstream.core.tokens import Counter
from ctxstream.models.context import Format

_DIALECTS: dict[Format, type[Dialect]] = {
    "openai": Chat,
    "responses": Responses,
    "anthropic": Anthropic,
    "strict": Strict,
}


def dialect_for(format: Format, counter: Counter, has_tools: bool) -> Dialect:
    return _dialect(StrictWithTools if has_tools and format == "strict" else _DIALECTS[format], counter)


@lru_cache(maxsize=1024)
def _dialect(kind: type[Dialect], counter: Counter) -> Dialect:
    return kind(counter)
