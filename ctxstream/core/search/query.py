"""The weighted terms that stand for an input."""

import re

from ctxstream.core.search.intent import Intent
from ctxstream.core.search.kinds import kinds_named
from ctxstream.core.search.terms import terms

_IMPLIED = 0.5
# What the input says around its question counts for more if the question says little: "... What was it called?"
_BACKGROUND, _SOLE_BACKGROUND = 0.3, 0.7
_FRAMING = 0.2
_MOST_TERMS = 96

# They say that something is being asked, not what.
_FRAMING_TERMS = frozenset(
    terms(
        "remind remember recall forget mention say tell talk discuss chat conversation earlier previous previously "
        "wonder know kind type likely question answer according sorry quick memory "
        "记得 告诉 提到 说过 大概 知道 上次"
    )
)
# Words that an answer tends to hold and its question does not.
_ANSWER_WORDS = [
    (re.compile(question), terms(answer, characters=False))
    for question, answer in (
        (r"\bwhere\b|located|在哪|哪[里儿]|什么地方|位置|怎么[走去]", "address located 地址 位于"),
        (r"how much|\b(?:cost|price|pay|spend)|多少钱|[价费贵]", "price cost dollars paid 价格 元"),
        (r"what time|\bhours\b|几点|什么时候|多久", "pm 时间"),
        (r"phone|contact|电话|号码|联系", "phone number 电话"),
        (r"\bname|叫什么|名字", "named called 叫"),
    )
]


def query_for(intent: Intent, *, characters: bool = True) -> dict[int, float]:
    asked = intent.asked or intent.text.lower()
    found = terms(asked, characters=characters)
    query = {term: _FRAMING if term in _FRAMING_TERMS else 1.0 for term in found[-_MOST_TERMS:]}
    if len(asked) < len(intent.text):
        background = _BACKGROUND if sum(query.values()) >= 3 else _SOLE_BACKGROUND
        for term in terms(intent.text, characters=characters)[-_MOST_TERMS:]:
            query.setdefault(term, _FRAMING if term in _FRAMING_TERMS else background)
    return query


def implied_by(intent: Intent, query: dict[int, float]) -> dict[int, float]:
    """Terms that raise an item's rank, and whose absence says nothing against it."""
    words = (term for question, answer in _ANSWER_WORDS if question.search(intent.asked) for term in answer)
    return {term: _IMPLIED for term in (*kinds_named(list(query)), *words) if term not in query}
