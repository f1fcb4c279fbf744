// Who may talk to the agent, in which role, and who is asking to.

import { get, path, send } from "./api.js";
import { h } from "./dom.js";
import { when } from "./format.js";
import { ask, field, searchBox, select } from "./forms.js";
import { button, card, empty, every, loaded, page, paged, row, toast } from "./widgets.js";

/**
 * @typedef {object} Person
 * @property {string} account
 * @property {string | null} name
 * @property {string | null} role
 * @property {string} scope
 * @property {string[]} linked_with
 * @property {string | null} last_seen
 */
/**
 * @typedef {object} Pairing
 * @property {string} platform
 * @property {string} user_id
 * @property {string | null} user_name
 * @property {string} status
 * @property {string | null} code
 * @property {string} requested_at
 */

/** @type {[string, string][]} */
const ROLES = [
  ["owner", "Owner: everything, including commands on your server"],
  ["member", "Member: their own files and jobs, in a sandbox"],
  ["guest", "Guest: talk and web tools"],
  ["", "Whatever the allowlists and pairing say"],
];

/**
 * @param {Pairing} pairing
 * @param {() => unknown} changed
 */
function request({ platform, user_id, user_name, code, requested_at }, changed) {
  /** @param {"allow" | "deny"} verdict */
  const decide = (verdict) => async () => {
    toast((await send("POST", `pairing/${verdict}`, { platform, code })).message);
    await changed();
  };
  const detail = [`${platform}:${user_id} · code ${code} · `, when(requested_at)];
  return row(user_name || user_id, detail, button("Allow", decide("allow"), "primary"), button("Deny", decide("deny")));
}

/**
 * @param {Person} person
 * @param {() => unknown} changed
 */
function entry({ account, name, role, scope, linked_with, last_seen }, changed) {
  function changeRole() {
    const choice = select("Role", ROLES, role ?? "");
    ask(`The role of ${name || account}`, field("Role", choice), "Save", async () => {
      toast((await send("PUT", path`people/${account}/role`, { role: choice.value || null })).message);
      await changed();
    });
  }
  return row(
    [name || account, " ", h("span", `badge ${role === "owner" ? "good" : ""}`, role ?? "no access")],
    [[account, ...linked_with].join(", "), last_seen && " · seen ", last_seen && when(last_seen)],
    h("a", { class: "button", href: path`#/conversations?scope=${scope}` }, "Conversations"),
    h("a", { class: "button", href: path`#/memory?scope=${scope}` }, "Memory"),
    button("Role", changeRole),
  );
}

/** @param {import("./app.js").Route} route */
export function people({ left }) {
  const changed = () => Promise.all([requests.reload(), everyone.reload()]);
  const requests = loaded(async () => {
    /** @type {{data: Pairing[]}} */
    const { data } = await get("pairing");
    const rows = data.filter(({ status }) => status === "pending").map((pairing) => request(pairing, changed));
    const none = h("p", "padded quiet", "Nobody is waiting. A stranger who writes to your bot appears here.");
    return card("Pairing requests", rows.length ? rows : none);
  });
  const search = searchBox("Search people", () => everyone.reload());
  const everyone = loaded(() => {
    const q = search.words();
    const connect = h("a", { class: "button", href: "#/setup/bot" }, "Connect a bot");
    const nobody = q
      ? empty("search", "Nobody matches", "Try a part of the name or the account.")
      : empty("people", "Nobody yet", "People are listed once they may talk to your bot.", connect);
    return paged(async (offset) => {
      /** @type {{data: Person[], total: number}} */
      const { data, total } = await get("people", { q, limit: 100, offset });
      return { rows: data.map((person) => entry(person, changed)), more: offset + data.length < total };
    }, nobody);
  });
  // Rows that moved under the pointer could let the wrong person in.
  every(10, left, () => requests.querySelector(":focus, .row:hover") || requests.reload());
  return page("People", "Who may talk to your agent, and what it may do for them.", null, requests, search, everyone);
}
