// Every conversation, and one of them with its trails.

import { get, path, send } from "./api.js";
import { h } from "./dom.js";
import { counted, spoken, when } from "./format.js";
import { ask, field, searchBox } from "./forms.js";
import { scopePicker } from "./scopes.js";
import { trail } from "./trail.js";
import { stored, titleOf } from "./transcript.js";
import { button, empty, loaded, page, paged, subpage, toast } from "./widgets.js";

/** @import { Session } from "./transcript.js" */

/** @param {Session} session */
function entry(session) {
  const { id, title, snippet, preview, source, scope, message_count, last_active } = session;
  const facts = `${spoken(source)} · ${scope} · ${counted(message_count, "message")} · `;
  const text = h(
    "div",
    "grow",
    h("div", "clipped", h("strong", {}, titleOf(session))),
    h("div", "quiet clamped", snippet ?? (title && !preview?.startsWith(title.replace(/…$/, "")) && preview)),
    h("div", "small", facts, when(last_active)),
  );
  return h("a", { class: "row", href: path`#/conversations/${id}` }, text);
}

/** @param {import("./app.js").Route} route */
function list({ query, left }) {
  const search = searchBox("Search", refine, query.get("q") ?? "");
  const scope = scopePicker(query.get("scope") ?? "", refine, "Everyone");
  const filter = () => ({ q: search.words(), scope: scope.value });
  function refine() {
    if (left.aborted) return;
    // The way back from a conversation leads to the same results.
    history.replaceState(null, "", `#/conversations?${new URLSearchParams(filter())}`);
    results.reload();
  }
  const results = loaded(() => {
    const wanted = filter();
    const start = h("a", { class: "button primary", href: "#/chat" }, "Start a chat");
    const nothing = wanted.q
      ? empty("search", "Nothing matches", "Try fewer or other words.")
      : empty("conversations", "No conversations yet", "Whatever people say to your agent is listed here.", start);
    return paged(async (offset) => {
      const { data, has_more } = await get("sessions", { ...wanted, limit: 50, offset });
      return { rows: data.map(entry), more: has_more };
    }, nothing);
  });
  return page("Conversations", "From every platform and person.", null, h("div", "cluster", search, scope), results);
}

/**
 * @param {Session} session
 * @param {() => Promise<void>} reload
 */
function actions({ id, title, can_chat }, reload) {
  const route = path`sessions/${id}`;
  function rename() {
    const input = h("input", { required: true, value: title });
    ask("Rename", field("Title", input), "Save", () => send("PATCH", route, { title: input.value }).then(reload));
  }
  function remove() {
    ask("Delete this conversation?", h("p", {}, "Its messages cannot be brought back."), "Delete", async () => {
      await send("DELETE", route);
      toast("The conversation is deleted.");
      location.hash = "#/conversations";
    });
  }
  const resume = can_chat && h("a", { class: "button primary", href: path`#/chat/${id}` }, "Continue");
  return [resume, button("Rename", rename), button("Delete", remove, "danger")];
}

/** @param {string} id */
function one(id) {
  return subpage("conversations", async (reload) => {
    /** @type {[{session: Session}, HTMLElement[]]} */
    const [{ session }, messages] = await Promise.all([
      get(path`sessions/${id}`),
      stored(id, { footnote: (turn) => trail(id, turn) }),
    ]);
    const about = [`${spoken(session.source)} · ${session.scope} · `, when(session.last_active)];
    const body = messages.length ? messages : empty("chat", "No messages", "Nothing has been said here yet.");
    return page(titleOf(session), about, actions(session, reload), h("div", "card padded transcript", body));
  });
}

/** @param {import("./app.js").Route} route */
export const conversations = (route) => (route.id ? one(route.id) : list(route));
