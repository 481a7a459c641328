import gzip
import json
from pathlib import Path

import pytest


def chat(length):
    return [{"role": ("user", "assistant")[n % 2], "content": f"Message number {n} of many."} for n in range(length)]


def write_lines(*records, name="chats.jsonl"):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


def test_import_summarizes_and_a_second_run_doubles_nothing(run, api):
    long = [{"role": "system", "content": "Be brief."}, *chat(999), {"role": "system", "content": "Later."}, *chat(201)]
    file = write_lines({"id": "long", "messages": long}, *({"id": n, "messages": chat(2) * 2} for n in range(40)))
    run("policy", "set", "small", "--mode", "summary", "--budget", 2000)
    for _ in range(2):
        assert "1,362 messages of 41 conversations" in run("import", file, "--policy", "small", "--user", "ada").stdout
        state = api.state("long")
        assert (state["message_count"], state["user"], state["pending"]) == (1202, "ada", False)
        assert state["summary"]
        assert len(api.messages("39")) == 4
    context = json.loads(run("context", "long", "--json").stdout)
    assert context["messages"][0]["content"].startswith("Be brief.")
    assert context["tokens"] <= context["budget"] == 2000


def test_a_file_saved_on_windows_with_times_as_people_write_them(run, api):
    times = ["2024-03-05T14:30:00Z", "2024-03-05 14:30:00", 1709649000, 1709649000000]
    messages = [{"role": "user", "content": "Grüße", "created_at": time} for time in times]
    text = "\ufeff\r\n" + json.dumps(messages, indent=2, ensure_ascii=False).replace("\n", "\r\n") + "\r\n\r\n"
    Path("saved.json.gz").write_bytes(gzip.compress(text.encode()))
    run("import", "saved.json.gz")
    assert [message["content"] for message in api.messages("saved")] == ["Grüße"] * 4


@pytest.mark.parametrize(
    ("name", "data", "explanation"),
    [
        ("a.jsonl", b'{"id": "a", "messages": [{"role": "user", "content": "Hi"}]}\n\n{oops', "a.jsonl: line 3"),
        ("a.json", "[]".encode("utf-16"), "UTF-8"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.json.gz", gzip.compress(b"[]", mtime=0)[:-5], "gzip"),
    ],
    ids=["bad line", "UTF-16", "deep", "cut off"],
)
def test_a_bad_file_stores_nothing(run, api, name, data, explanation):
    Path(name).write_bytes(data)
    assert explanation in run("import", name, code=1).stderr
    assert api.state("a") is None


def test_a_refused_message_is_named_by_line_and_position(run):
    file = write_lines({"id": "a", "messages": chat(1)}, {"id": "b", "messages": [*chat(1100), {"role": "narrator"}]})
    assert "chats.jsonl: line 2: messages[1100].role" in run("import", file, code=1).stderr


def test_export_round_trips_through_import(run, api, service):
    api.append("a/b", {"role": "system", "content": "Old rules."}, *chat(2), user="ada")
    api.append("a/b", {"role": "system", "content": "New rules."}, chat(1)[0] | {"pinned": True, "metadata": {"a": 1}})
    run("export", "all.jsonl.gz")
    other = service.new_tenant()
    for key in api.key, other.key:
        run("import", "all.jsonl.gz", api_key=key)
        assert run("export", api_key=key).stdout_bytes == gzip.decompress(Path("all.jsonl.gz").read_bytes())
    assert other.context("a/b")["messages"] == api.context("a/b")["messages"]


def test_a_failed_export_keeps_the_earlier_file(run):
    Path("all.jsonl").write_text("earlier")
    run("export", "all.jsonl", api_key="wrong", code=1)
    assert [file.read_text() for file in Path().iterdir()] == ["earlier"]
