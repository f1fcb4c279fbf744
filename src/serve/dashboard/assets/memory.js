// What the agent remembers, scope by scope.

import { get, path, send } from "./api.js";
import { h } from "./dom.js";
import { ask, field, select } from "./forms.js";
import { icon } from "./icons.js";
import { scopePicker } from "./scopes.js";
import { button, card, empty, iconButton, loaded, note, page, toast } from "./widgets.js";

/** @typedef {{id: string, target: string, text: string, threat: string | null}} Entry */

/** @type {[string, string][]} */
const TARGETS = [
  ["user", "About the person"],
  ["memory", "The agent's notes"],
];

/** @param {import("./app.js").Route} route */
export function memory({ query }) {
  const scope = scopePicker(query.get("scope") ?? "owner", () => entries.reload());

  /** @param {{message: string}} outcome */
  function changed({ message }) {
    toast(message);
    return entries.reload();
  }

  function add() {
    const text = h("textarea", { rows: 3, required: true });
    const target = select("Kind", TARGETS, "user");
    ask("Add a memory", [field("What to remember", text), field("Kind", target)], "Save", () =>
      send("POST", "memory", { scope: scope.value, target: target.value, text: text.value }).then(changed),
    );
  }

  /** @param {Entry} entry */
  function line({ id, text, threat }) {
    const route = path`memory/${id}?scope=${scope.value}`;
    const forget = () =>
      ask("Forget this?", h("p", "lines", text), "Forget", () => send("DELETE", route).then(changed));
    const warning = threat && note("warn", `Left out of the prompt: ${threat}`);
    return h(
      "div",
      "row",
      h("div", "grow stack", h("p", "lines", text), warning),
      iconButton("remove", "Forget", forget),
    );
  }

  const entries = loaded(async () => {
    /** @type {{data: Entry[]}} */
    const { data } = await get("memory", { scope: scope.value });
    const advice = "The agent saves what is worth keeping as you talk. You can also tell it: “Remember that…”";
    if (!data.length) return h("div", "card", empty("memory", "Nothing remembered yet", advice));
    return TARGETS.map(([kind, title]) => {
      const lines = data.filter(({ target }) => target === kind).map(line);
      return lines.length > 0 && card(title, lines);
    });
  });
  const actions = [scope, button([icon("plus"), "Add"], add, "primary")];
  return page("Memory", "What your agent carries from one conversation to the next.", actions, entries);
}
