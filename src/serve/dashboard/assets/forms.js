// Fields, forms and dialogs.

import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { act, button, note } from "./widgets.js";

/** @import { Attributes, Child } from "./dom.js" */

let lastId = 0;

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {Child} [hint]
 */
export function field(label, control, hint) {
  control.id = `field-${++lastId}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  const help = hint && h("div", { class: "small", id: `${control.id}-hint` }, hint);
  return h("div", "field", h("label", { for: control.id }, label), control, help);
}

/**
 * An input for names, keys and addresses, which the browser must not correct.
 * @param {Attributes} [attributes]
 */
export function exact(attributes) {
  return h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });
}

/**
 * @param {HTMLInputElement} input
 * @param {string[]} values
 */
export function suggestions(input, values) {
  const id = `list-${++lastId}`;
  input.setAttribute("list", id);
  const options = values.map((value) => h("option", { value }));
  return h("datalist", { id }, options);
}

/**
 * @param {string} label
 * @param {[value: string, text: string][]} choices
 * @param {string} chosen
 * @param {() => unknown} [change]
 */
export function select(label, choices, chosen, change) {
  const options = choices.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("select", { "aria-label": label, change }, options);
}

/**
 * @param {string} label
 * @param {() => unknown} search Called when the typing pauses.
 */
export function searchBox(label, search, value = "") {
  let timer = 0;
  const input = h("input", { type: "search", placeholder: label, "aria-label": label, value });
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(search, 250);
  });
  return Object.assign(h("div", "search", icon("search"), input), { words: () => input.value.trim() });
}

/**
 * A refusal is shown in the form, which keeps what was typed.
 * @param {Child} fields
 * @param {string} verb
 * @param {() => unknown} submit
 * @param {Child} [otherAction]
 */
export function form(fields, verb, submit, otherAction) {
  const outcome = h("div", "outcome");
  const go = h("button", "button primary", verb);
  const element = h("form", "stack", fields, outcome, h("div", "actions", otherAction, go));
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    fill(outcome);
    act(go, submit, (message) => fill(outcome, note("bad", message)));
  });
  return element;
}

/**
 * @param {string} title
 * @param {(close: () => void) => Child} draw
 */
export function dialog(title, draw) {
  const box = h("dialog", { "aria-label": title });
  box.addEventListener("close", () => box.remove());
  const content = draw(() => box.close());
  box.append(h("div", "stack", h("h2", {}, title), content));
  document.body.append(box);
  box.showModal();
}

/**
 * A form in a dialog, which closes once `submit` has worked.
 * @param {string} title
 * @param {Child} fields
 * @param {string} verb
 * @param {() => unknown} submit
 */
export function ask(title, fields, verb, submit) {
  dialog(title, (close) => {
    const finish = async () => {
      await submit();
      close();
    };
    return form(fields, verb, finish, button("Cancel", close));
  });
}
