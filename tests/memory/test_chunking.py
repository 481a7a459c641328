import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxstream.core.search.chunking import chunk
from ctxstream.models.errors import TooLarge

SENTENCES = [f"Rule {n} says that parcels of class {n} travel by rail." for n in range(40)]


def test_prose_is_cut_between_sentences_into_300_to_600_characters():
    pieces = chunk(" ".join(SENTENCES))
    assert all(300 <= len(piece.text) <= 600 and piece.text.startswith("Rule") for piece in pieces)
    assert all(any(sentence in piece.text for piece in pieces) for sentence in SENTENCES)


def test_chunks_keep_their_headings_and_code_is_not_one():
    text = (
        "Guide\n=====\n\n## Returns\nThirty days.\n```\n# a comment\n```\n## C#\n### Setup ###\nInstall it.\n## Empty"
    )
    assert chunk(text) == [
        ("Guide > Returns", "Thirty days.\n```\n# a comment\n```"),
        ("Guide > C# > Setup", "Install it."),
        ("Guide > Empty", "Empty"),
    ]


def test_table_rows_stay_whole_under_their_header():
    header = "| Part | Note |\n|---|---|\n"
    rows = [f"| P{n} | Fits model {n}. Ships in a week. |" for n in range(50)] + [f"| Big | {'long. ' * 150}|"]
    pieces = chunk(header + "\n".join(rows))
    assert all(piece.text.startswith(header) for piece in pieces)
    assert [row for piece in pieces for row in piece.text.removeprefix(header).split("\n")] == rows


def test_a_file_saved_on_windows_gives_the_same_chunks():
    text = "# Title\n\n" + "\n\n".join(SENTENCES)
    assert chunk("\ufeff" + text.replace("\n", "\r\n")) == chunk(text)


@given(st.lists(st.sampled_from(["\n", "\n\n", "# ", "|", "|---|\n", "```", "===", ". ", "。", "x" * 250, "word"])))
def test_no_word_is_lost(parts):
    text = "".join(f" w{n}. " if part == "word" else part for n, part in enumerate(parts))
    kept = " ".join(f"{heading} {body}" for heading, body in chunk(text))
    assert all(f"w{n}." in kept for n, part in enumerate(parts) if part == "word")


@pytest.mark.parametrize(
    ("text", "cause"), [("\n" * 1_000_001, "lines"), ("# a\n" * 100_001, "chunks")], ids=["lines", "chunks"]
)
def test_a_document_past_a_limit_is_refused(text, cause):
    with pytest.raises(TooLarge, match=cause):
        chunk(text)
