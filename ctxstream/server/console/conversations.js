// The tenant's conversations, a page at a time.

import { get, ORIGIN } from "./api.js";
import { address, card, empty, finder, h, link, note, pageHead, table } from "./dom.js";
import { NONE, number, time } from "./format.js";

const PAGE = 50;

const FIRST_MESSAGE = `curl ${ORIGIN}/v1/conversations/hello/messages \\
  -H "Authorization: Bearer $CTXSTREAM_API_KEY" \\
  -d '{"user": "ana", "context": {},
       "messages": [{"role": "user", "content": "Hi, my name is Ana."}]}'`;

const COLUMNS = [
  ["Conversation", ({ id }) => link(id, "conversation", { id })],
  ["User", ({ user }) => (user ? link(user, "facts", { user }) : NONE)],
  ["Policy", ({ policy }) => policy ?? "default"],
  ["Messages", (state) => number(state.message_count), "numeric"],
  ["Summarized through", (state) => number(state.summary?.through), "numeric"],
  ["Last change", (state) => time(state.updated_at), "numeric"],
];

export async function conversationsView({ after, user }) {
  const { conversations, next } = await get(["conversations"], { after, user, limit: PAGE });
  if (!conversations.length && !after && !user) return [pageHead("Conversations"), firstSteps()];
  const open = (id) => id && location.assign(address("conversation", { id }));
  return [
    pageHead(
      "Conversations",
      finder("Conversation id", "Open", "", open),
      finder("User id", "Filter", user, (user) => location.assign(address("conversations", { user }))),
    ),
    conversations.length
      ? card(table(COLUMNS, conversations))
      : empty(after ? "No more conversations" : "This user has no conversations"),
    h("nav", { class: "row pages", "aria-label": "Pages" },
      after && link("First page", "conversations", { user }),
      next && link("Next page", "conversations", { user, after: next }),
    ),
  ];
}

function firstSteps() {
  return empty(
    "No conversations yet",
    note("A conversation begins with its first message. Send one, then reload this page:"),
    h("pre", { tabindex: 0 }, FIRST_MESSAGE),
    note("Or bring your own with ", h("code", {}, "ctxstream import FILE"), "."),
  );
}
