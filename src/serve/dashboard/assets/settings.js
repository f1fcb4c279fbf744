// What config.yaml and .env say. A secret can be replaced, but is never shown.

import { get, path, send } from "./api.js";
import { h } from "./dom.js";
import { spoken } from "./format.js";
import { ask, exact, field, suggestions } from "./forms.js";
import { icon } from "./icons.js";
import { button, card, iconButton, loaded, note, page, row, toast } from "./widgets.js";

/** @typedef {{key: string, file: string, secret: boolean, set: boolean, value: unknown}} Setting */
/** @typedef {{home: string, settings: Setting[], known: string[], warnings: string[]}} Settings */

/** @param {unknown} value */
const written = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** @param {import("./setup.js").Setup} setup */
function connections({ model, platforms }) {
  const bots = platforms.filter(({ connected }) => connected).map(({ name }) => spoken(name));
  return card(
    "Connections",
    row("Model", model ?? "None", h("a", { class: "button", href: "#/setup" }, "Change")),
    row("Bots", bots.join(", ") || "None", h("a", { class: "button", href: "#/setup/bot" }, "Connect a bot")),
  );
}

export function settings() {
  /** @type {string[]} */
  let known = [];

  /** @param {{message: string, warnings: string[]}} outcome */
  function changed({ message, warnings }) {
    toast([message, ...warnings].join("\n"), warnings.length ? "warn" : "good");
    return content.reload();
  }

  /** @type {(key: string, value: string) => Promise<void>} */
  const save = (key, value) => send("PUT", path`settings/${key}`, { value }).then(changed);

  function add() {
    const key = exact({ required: true, placeholder: "agent.max_turns" });
    const value = exact({ required: true });
    const fields = [
      field("Name", key, "Type to search every setting."),
      suggestions(key, known),
      field("Value", value),
    ];
    ask("Add a setting", fields, "Save", () => save(key.value.trim(), value.value));
  }

  /** @param {Setting} setting */
  function line({ key, secret, set, value }) {
    function edit() {
      const text = written(value);
      // An input would drop the line breaks.
      const plain = text.includes("\n") ? h("textarea", { rows: 8 }, text) : exact({ value: text });
      const input = secret ? exact({ type: "password", required: true }) : plain;
      ask(key, field(secret ? "New value" : "Value", input), "Save", () => save(key, input.value));
    }
    function remove() {
      const effect = h("p", {}, secret ? "Whatever needs this secret stops working." : "Its default applies again.");
      ask(`Remove ${key}?`, effect, "Remove", () => send("DELETE", path`settings/${key}`).then(changed));
    }
    const shown = secret ? (set ? "Set, and kept secret" : "Empty") : h("code", "clamped", written(value));
    return row(
      key.split(/(?<=[._:])/).flatMap((part) => [part, h("wbr")]),
      shown,
      iconButton("edit", `Edit ${key}`, edit),
      iconButton("remove", `Remove ${key}`, remove),
    );
  }

  const content = loaded(async () => {
    /** @type {[Settings, import("./setup.js").Setup]} */
    const [state, setup] = await Promise.all([get("settings"), get("setup")]);
    known = state.known;
    const files = [...Map.groupBy(state.settings, ({ file }) => file)].map(([file, all]) => card(file, all.map(line)));
    const home = h(
      "p",
      "small",
      "The files are in ",
      h("code", {}, state.home),
      ". Whatever they leave out has its default.",
    );
    return [...state.warnings.map((warning) => note("warn", warning)), connections(setup), ...files, home];
  });
  const action = button([icon("plus"), "Add a setting"], add, "primary");
  return page("Settings", "Each change is checked before it is saved.", action, content);
}
