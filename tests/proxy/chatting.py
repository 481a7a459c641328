"""One conversation through the proxy, held by the official client."""

from itertools import cycle

from openai.lib.streaming.chat import ChatCompletionStreamState

MODEL = "gpt-5-mini"
TOOL = {
    "type": "function",
    "function": {"name": "find_order", "parameters": {"type": "object", "properties": {"id": {"type": "integer"}}}},
}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def system(text):
    return {"role": "system", "content": text}


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


class Chat:
    id = "chat/1"

    def __init__(self, api, clients):
        self.api, self.clients, self._next = api, clients, cycle(clients)

    def create(self, *messages, headers=None, retries=0, **fields):
        client = next(self._next)
        client = client.with_options(max_retries=retries) if retries else client
        response = client.chat.completions.with_raw_response.create(
            model=MODEL, messages=messages, extra_headers={"X-Conversation-Id": self.id, **(headers or {})}, **fields
        )
        self.context_id = response.headers["X-Context-Id"]
        return response.parse()

    def complete(self, *messages, stream=False, **fields):
        if not stream:
            return self.create(*messages, **fields)
        state, self.chunks = ChatCompletionStreamState(), list(self.create(*messages, stream=True, **fields))
        for chunk in self.chunks:
            state.handle_chunk(chunk)
        return state.current_completion_snapshot

    def say(self, *messages, **fields):
        """The reply as an app would echo it, null fields and all."""
        return self.complete(*messages, **fields).choices[0].message.model_dump()

    def post(self, body, headers=None):
        return self.api.request("POST", "/v1/chat/completions", body, {"X-Conversation-Id": self.id, **(headers or {})})

    def stored(self):
        return self.api.messages(self.id)

    def texts(self):
        return [message["content"] for message in self.stored()]
