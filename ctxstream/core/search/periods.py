"""The stretch of time that a question names, in UTC."""

import re
from datetime import UTC, date, datetime

from ctxstream.core.search.english import MONTHS

DAY = 86_400_000
_EPOCH = date(1970, 1, 1)
_LAST_DAY = (date(9998, 1, 1) - _EPOCH).days

_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?:,? ?(?P<year>\d{4}))?"
_DATES = [
    re.compile(pattern)
    for pattern in (
        r"(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)",
        r"(?:(?P<year>\d{4})年)?(?P<month>\d\d?)月(?:(?P<day>\d\d?)[日号])?",
        rf"\b{_DAY} (?:of )?(?P<month>{_MONTH})\b{_YEAR}",
        rf"\b(?P<month>{_MONTH})\.? {_DAY}\b{_YEAR}",
        rf"\b(?:in|of|during|last|since|early|late|mid|from|around|before|after)[ -](?P<month>{_MONTH})\b{_YEAR}",
        rf"\b(?P<month>{_MONTH}),? (?P<year>\d{{4}})",
    )
]
_COUNTS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "一": 1, "两": 2, "三": 3}
_UNITS = {"day": 1, "week": 7, "month": 30, "天": 1, "周": 7, "星期": 7, "月": 30}
_AGO = re.compile(rf"(?<![a-z\d])(\d{{1,3}}|{'|'.join(_COUNTS)})[ 个]?({'|'.join(_UNITS)})(?:s? ago|前)")
_DAYS_BACK = {
    **dict.fromkeys(("yesterday", "last night", "昨天", "昨晚"), (1, 1)),
    **dict.fromkeys(("last week", "上周", "上个星期"), (14, 1)),
    **dict.fromkeys(("last month", "上个月"), (60, 7)),
}
_RELATIVE = re.compile("|".join(_DAYS_BACK))
_MAY_NAME_ONE = re.compile(rf"\d|ago|last|yesterday|[前昨上]|{'|'.join(name[:3] for name in MONTHS)}")


def period(question: str, now: int) -> tuple[int, int] | None:
    """Its first and last day, counted from the epoch. `question` is in lower case, and `now` in milliseconds."""
    if not _MAY_NAME_ONE.search(question):
        return None
    today = min(max(now // DAY, 0), _LAST_DAY)
    for pattern in _DATES:
        if found := pattern.search(question):
            return _dated(found.groupdict(), datetime.fromtimestamp(today * 86_400, UTC).date())
    if found := _AGO.search(question):
        unit = _UNITS[found[2]]
        middle = today - unit * (_COUNTS.get(found[1]) or int(found[1]))
        return middle - unit // 2, middle + unit // 2
    if found := _RELATIVE.search(question):
        earliest, latest = _DAYS_BACK[found[0]]
        return today - earliest, today - latest
    return None


def _dated(parts: dict[str, str | None], today: date) -> tuple[int, int] | None:
    named = parts["month"] or ""
    month = int(named) if named.isdecimal() else 1 + [name[:3] for name in MONTHS].index(named[:3])
    year = int(parts["year"] or today.year - (month > today.month))
    try:
        first = (date(year, month, int(parts.get("day") or 1)) - _EPOCH).days
    except ValueError:
        return None
    return first, first if parts.get("day") else first + 30
