"""Reads untrusted JSON within the limits, with errors that name the field."""

import re
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Any, TypeVar

import msgspec

from ctxstream.models import limits
from ctxstream.models.errors import InvalidInput, TooLarge

T = TypeVar("T")

encode = msgspec.json.Encoder().encode

_HIGH, _LOW = rb"[89abAB][0-9a-fA-F]{2}", rb"[c-fC-F][0-9a-fA-F]{2}"
_HALF = re.compile(rb"\\u[dD](?:%b(?!\\u[dD]%b)|%b(?<!\\u[dD]%b\\u....))" % (_HIGH, _LOW, _LOW, _HIGH))
_UNUSED = b"\xff"  # In no UTF-8 text.
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_LOCATED = re.compile(r"(.*) - at (?:`key` in )?`\$\.?(.*)`", re.DOTALL)


_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)


def decode(data: bytes, kind: type[T]) -> T:
    _check_size(data)
    try:
        try:
            value: T = _decoder(kind).decode(data)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            if not (mended := _without_halves(data)):
                raise
            value = _decoder(kind).decode(mended)
    except msgspec.ValidationError as error:
        raise invalid(error) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidInput(f"not valid JSON in UTF-8 ({error})") from None
    return value


def convert(value: object, kind: type[T], field: str = "") -> T:
    try:
        converted: T = msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise invalid(error, field) from None
    return converted


def invalid(error: msgspec.ValidationError, parent: str = "") -> InvalidInput:
    located = _LOCATED.fullmatch(str(error))
    detail, field = located.groups() if located else (str(error), "")
    if named := re.fullmatch(r"Object (?:missing required|contains unknown) field `(.{1,80})`", detail):
        field = f"{field}.{named[1]}".lstrip(".")
    return InvalidInput(detail[:300], field=f"{parent}.{field}".strip(".") or None)


def _without_halves(data: bytes) -> bytes | None:
    """JavaScript clients cut emoji in half. Providers refuse such halves, so they become U+FFFD."""
    if _UNUSED in data:
        return None
    mended, count = _HALF.subn(rb"\\ufffd", data.replace(b"\\\\", _UNUSED), limits.HALF_CHARACTERS)
    return mended.replace(_UNUSED, b"\\\\") if count else None


def _check_size(data: bytes) -> None:
    if len(data) > limits.REQUEST_BYTES:
        raise TooLarge(f"the limit is {limits.REQUEST_BYTES:,} bytes")
    if len(data) < limits.JSON_VALUES and data.count(b"[") + data.count(b"{") <= limits.NESTING_DEPTH:
        return
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    if marks.count(b'"') > 4 * limits.JSON_VALUES:
        raise TooLarge(f"the limit is {limits.JSON_VALUES:,} JSON values")
    structure = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    steps = structure.translate(_AS_STEPS, b",")
    if structure.count(b",") + len(steps) // 2 > limits.JSON_VALUES:
        raise TooLarge(f"the limit is {limits.JSON_VALUES:,} JSON values")
    if max(accumulate(memoryview(steps).cast("b")), default=0) > limits.NESTING_DEPTH:
        raise InvalidInput(f"JSON may nest {limits.NESTING_DEPTH} levels deep")
