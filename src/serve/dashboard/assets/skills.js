// The skills that are installed, each with its switch and its text.

import { get, path, send } from "./api.js";
import { fill, h } from "./dom.js";
import { searchBox } from "./forms.js";
import { markdown } from "./markdown.js";
import { act, badge, empty, loaded, messageOf, page, subpage, toast } from "./widgets.js";

/** @typedef {{name: string, description: string, state: string, problem: string | null, source: string}} Skill */

/** @param {Skill} skill */
function tile({ name, description, state, problem, source }) {
  const readable = state !== "broken";
  const toggle = h("input", {
    type: "checkbox",
    role: "switch",
    "aria-label": `Use ${name}`,
    checked: state !== "disabled",
  });
  toggle.addEventListener("click", (event) => toggle.ariaBusy && event.preventDefault());
  toggle.addEventListener("change", () => {
    const save = async () => toast((await send("PUT", path`skills/${name}`, { enabled: toggle.checked })).message);
    act(toggle, save, (error) => {
      toggle.checked = !toggle.checked;
      toast(messageOf(error), "bad");
    });
  });
  const title = h("h2", "grow", readable ? h("a", { href: path`#/skills?name=${name}` }, name) : name);
  const trouble = state !== "enabled" && state !== "disabled" && badge(state);
  return h(
    "article",
    "card padded skill",
    h("div", "cluster", title, readable && toggle),
    h("p", "quiet", description),
    h("div", "cluster small", h("span", "badge", source), trouble, problem),
  );
}

function list() {
  /** @type {{words: string, element: HTMLElement}[]} */
  let tiles = [];
  const shown = h("div");
  const search = searchBox("Search skills", narrow);
  function narrow() {
    const found = tiles
      .filter(({ words }) => words.includes(search.words().toLowerCase()))
      .map(({ element }) => element);
    const advice = ["Add one with ", h("code", {}, "petasos skills install"), ", or ask the agent to write one."];
    fill(shown, found.length ? h("div", "pair", found) : h("div", "card", empty("skills", "No skill found", advice)));
  }
  const content = loaded(async () => {
    /** @type {{data: Skill[]}} */
    const { data } = await get("skills");
    tiles = data.map((skill) => ({ words: `${skill.name} ${skill.description}`.toLowerCase(), element: tile(skill) }));
    narrow();
    return shown;
  });
  return page("Skills", "Instructions that your agent reads when a task calls for them.", null, search, content);
}

/** @param {string} name */
function one(name) {
  return subpage("skills", async () => {
    /** @type {{text: string}} */
    const { text } = await get(path`skills/${name}`);
    const [, header, body = text] = /^---\r?\n(.*?)\r?\n---\r?\n(.*)/s.exec(text) ?? [];
    const content = h(
      "div",
      "card padded stack",
      header && h("pre", { class: "output", tabindex: 0 }, header),
      markdown(body),
    );
    return page(name, "SKILL.md", null, content);
  });
}

/** @param {import("./app.js").Route} route */
export function skills({ query }) {
  const name = query.get("name");
  return name ? one(name) : list();
}
