// A conversation's stored messages, as they read now.

import { get } from "./api.js";
import { button, h, loadInto, note, prose } from "./dom.js";
import { number } from "./format.js";

const PAGE = 20;

export const messageRow = ({ role, seq, text }) =>
  h("div", { class: "message" },
    h("div", { class: "who" }, role, seq != null && h("span", {}, `#${number(seq)}`)),
    prose(text),
  );

export async function storedMessages(conversation, first, last = Infinity) {
  const limit = Math.min(PAGE, last - first + 1);
  const page = await get(["conversations", conversation, "messages"], { after: first - 1, limit });
  const messages = page.messages.filter(({ seq }) => seq <= last);
  if (!messages.length) return note("No message is stored here now.");
  const next = messages.at(-1).seq + 1;
  const loadMore = () => loadInto(rest, () => storedMessages(conversation, next, last));
  const rest = h("div", {}, button("Show more", loadMore, { class: "more" }));
  return [
    messages.map((message) => messageRow({ ...message, text: textOf(message) })),
    messages.length === limit && next <= last && rest,
  ];
}

function textOf({ content, refusal, tool_calls }) {
  const parts = Array.isArray(content) ? content.map((part) => part.text ?? `[${part.type}]`) : [content, refusal];
  const calls = (tool_calls ?? []).map((call) => JSON.stringify(call.function ?? call));
  return [...parts, ...calls].filter(Boolean).join("\n");
}
