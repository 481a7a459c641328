"""Turns text into search terms. A term is a hash that means something only within this process."""

import operator
import re
import threading
import unicodedata

import Stemmer

from ctxstream.core.search.english import BASE_FORMS, STOP_WORDS

# Scripts that put no spaces between words (Thai, kana, Han) or attach particles to them (Hangul).
_UNSPACED = "\u0e01-\u0e4e\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003134f"
_RUN = re.compile(f"[{_UNSPACED}]+")
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+")
_CHINESE_STOP_WORDS = re.compile(
    "为什么|什么|怎么样|怎么|多少|哪里|哪儿|哪个|哪些|来着|请问|一下|之前|刚才|谢谢|[你您]好|[我你您他她它]们?|[的了吗呢吧啊呀嘛哦啥哪是]"
)
_ASCII_WORDS = bytes(ord(chr(code).lower()) if code < 128 and chr(code).isalnum() else 32 for code in range(256))
_ACCENT = re.compile("[\u0300-\u036f]")
_LONGEST_STEMMED = 40
_CACHED_WORDS = 100_000


class _Vocabulary(dict[str, int]):
    """The term of each word seen lately; 0 for a stop word."""

    _stemmer = Stemmer.Stemmer("english", 0)
    _lock = threading.Lock()  # A stemmer has state, and indexes are built in threads.

    def __missing__(self, word: str) -> int:
        if len(word) > _LONGEST_STEMMED:
            return hash(word)
        if len(self) >= _CACHED_WORDS:
            self.clear()
        plain = word if word.isascii() else _ACCENT.sub("", unicodedata.normalize("NFD", word))
        with self._lock:
            term = 0 if plain in STOP_WORDS else hash(self._stemmer.stemWord(BASE_FORMS.get(plain, plain)))
        self[word] = term
        return term


_term = _Vocabulary().__getitem__


def terms(text: str, *, characters: bool = True) -> list[int]:
    """Stems of words and, for unspaced scripts, pairs of characters. `characters` adds the single ones."""
    if text.isascii():
        return list(filter(None, map(_term, text.encode().translate(_ASCII_WORDS).decode().split())))
    text = unicodedata.normalize("NFKC", text).casefold()
    found = list(filter(None, map(_term, _WORD.findall(text))))
    for run in _RUN.findall(_CHINESE_STOP_WORDS.sub(" ", text)):
        found += map(hash, map(operator.add, run, run[1:]))
        if characters or len(run) == 1:
            found += map(hash, run)
    return found


def tag(name: str) -> int:
    """A term for a property of an item, such as its month. No text yields it."""
    return hash("\0" + name)
