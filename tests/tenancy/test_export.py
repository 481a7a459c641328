import json

from ctxstream.store.export import PIECE_BYTES, Export
from ctxstream.store.scope import Scope
from tests.pipeline.chat import chat


def exported(api):
    return [json.loads(line) for line in api.request("GET", "/v1/export").data.splitlines()]


def test_export_holds_every_conversation_as_it_stands(api):
    assert exported(api) == []
    for number in range(105):
        api.append(f"c{number:03}", *chat(1), publish=False)
    for start in 0, 1000:
        api.append("long", *chat(1000, words=2, start=start), user="ada", publish=False)
    odd = {"id": 'a"b', "role": "user", "content": "Line\nbreak \x00 \u2028 你好"}
    api.append("odd", *chat(3), odd)
    api.delete("/v1/conversations/odd/messages/m0")
    api.call("PATCH", "/v1/conversations/odd/messages/m1", {"content": "Edited."})
    api.delete("/v1/conversations/c000")

    *short, long, last = exported(api)
    assert short == [{"id": f"c{number:03}", "messages": chat(1)} for number in range(1, 105)]
    assert long == {"id": "long", "user": "ada", "messages": chat(2000, words=2)}
    assert last["messages"] == [{"id": "m1", "role": "assistant", "content": "Edited."}, chat(3)[2], odd]


def test_large_conversations_leave_in_bounded_pieces_at_one_version(service, api):
    api.put("/v1/policies/default", {"mode": "rolling"})
    sizes = [60_000] * 8 + [100_000] * 4  # The last ones are stored by reference.
    messages = [{"id": f"m{n}", "role": "user", "content": "word " * size} for n, size in enumerate(sizes)]
    api.append("c", *messages, publish=False)
    export, pieces = Export(), []
    while True:
        with service.database.transaction() as connection:
            if (piece := export.read(connection, Scope(api.tenant))) is None:
                break
        pieces.append(piece)
        api.post("/v1/conversations/c/pop")
    assert json.loads(b"".join(pieces))["messages"] == messages
    assert max(map(len, pieces)) < 2 * PIECE_BYTES < sum(map(len, pieces)) / 2
