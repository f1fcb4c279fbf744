// The end of the gateway's log.

import { get } from "./api.js";
import { h } from "./dom.js";
import { searchBox, select } from "./forms.js";
import { empty, every, loaded, page } from "./widgets.js";

/** @type {[string, string][]} */
const LEVELS = [
  ["", "All levels"],
  ["warning", "Warnings and errors"],
  ["error", "Errors"],
];

/** @param {{level: string | null, text: string}} line */
function entry({ level, text }) {
  const [, time, rest = text] = /^(\d{4}-\d\d-\d\d[T ][\d:.,]+Z?) +(.*)/s.exec(text) ?? [];
  const tone = level === "error" ? "bad" : level === "warning" ? "warn" : "";
  return h("li", tone, time && h("span", "quiet", time, " "), rest);
}

/** @param {import("./app.js").Route} route */
export function logs({ left }) {
  const search = searchBox("Search the log", () => lines.reload());
  const level = select("Level", LEVELS, "", () => lines.reload());
  const follow = h("input", { type: "checkbox", role: "switch", checked: true });
  const lines = loaded(async () => {
    const { data } = await get("logs", { limit: 500, level: level.value, q: search.words() });
    if (data.length) return h("ol", "card log", data.reverse().map(entry));
    return h("div", "card", empty("logs", "No such lines", "Nothing in the log matches the level and the search."));
  });
  // New lines would take away what is being selected.
  every(3, left, () => follow.checked && getSelection()?.type !== "Range" && lines.reload());
  const about = "The latest 500 lines, newest first. Secrets are masked.";
  return page("Logs", about, h("label", "cluster", "Follow", follow), h("div", "cluster", search, level), lines);
}
