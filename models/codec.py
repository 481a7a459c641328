"""Reads untrusted JSON within the limits, with errors that name the field."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec

from ctxstream.models import limits
from ctxstream.models.errors import InvalidInput, TooLarge

T = TypeVar("T")

encode = msgspec.json.Encoder().encode

_ESCAPE = re.compile(rb"\\(?:u[dD][89abAB]..\\u[dD][c-fC-F]..|(u[dD][89a-fA-F]..)|.)", re.DOTALL)
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_AS_PARENTHESES = bytes.maketrans(b"[{]}", b"(())")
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
            # JavaScript clients cut emoji in half. Providers refuse such halves, so they become U+FFFD.
            value = _decoder(kind).decode(_ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], data))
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


def _check_size(data: bytes) -> None:
    if len(data) > limits.REQUEST_BYTES:
        raise TooLarge(f"the limit is {limits.REQUEST_BYTES:,} bytes")
    if len(data) < limits.JSON_VALUES and data.count(b"[") + data.count(b"{") <= limits.NESTING_DEPTH:
        return
    if data.count(b'"') - data.count(b'\\"') > 4 * limits.JSON_VALUES:
        raise TooLarge(f"the limit is {limits.JSON_VALUES:,} JSON values")
    structure = _STRING.sub(b"", data)
    brackets = structure.translate(_AS_PARENTHESES, _NOT_BRACKETS)
    if structure.count(b",") + len(brackets) // 2 > limits.JSON_VALUES:
        raise TooLarge(f"the limit is {limits.JSON_VALUES:,} JSON values")
    for _ in range(limits.NESTING_DEPTH):
        brackets = brackets.replace(b"()", b"")
    if b"()" in brackets or brackets.count(b"(") > limits.NESTING_DEPTH:
        raise InvalidInput(f"JSON may nest {limits.NESTING_DEPTH} levels deep")
