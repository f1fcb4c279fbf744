// The parts that pages are made of.

import { fill, h } from "./dom.js";
import { spoken } from "./format.js";
import { icon } from "./icons.js";

/** @import { Child } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
/** @typedef {"good" | "warn" | "bad" | ""} Tone */

const GOOD = ["ok", "connected", "answered", "sent", "delivered", "scheduled", "enabled", "running"];
const BAD = ["error", "down", "rejected", "parked", "failed", "broken", "provider_failed", "internal_error"];
const PLAIN = ["disabled", "completed", "dropped", "unavailable", "nothing_to_say", "skipped", "stopped"];

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @param {Tone} tone
 * @param {...Child} children
 */
export function note(tone, ...children) {
  const attributes = { class: `note ${tone}`, role: tone === "bad" && "alert" };
  return h("div", attributes, icon(tone === "good" ? "check" : "alert"), h("div", "grow", ...children));
}

/**
 * @param {string} message
 * @param {Tone} [tone]
 */
export function toast(message, tone = "good") {
  const shown = note(tone, message);
  document.getElementById("toasts")?.replaceChildren(shown);
  setTimeout(() => shown.remove(), tone === "good" ? 4000 : 10_000);
}

/** @param {string} state Any state that the gateway names. */
export function badge(state) {
  const tone = GOOD.includes(state) ? "good" : BAD.includes(state) ? "bad" : PLAIN.includes(state) ? "" : "warn";
  return h("span", `badge ${tone}`, spoken(state));
}

/**
 * Runs one action of a control at a time. A busy control is not disabled, since it would lose the focus.
 * @param {HTMLElement} control
 * @param {() => unknown} action
 * @param {(message: string) => void} [complain]
 */
export async function act(control, action, complain = (message) => toast(message, "bad")) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    complain(messageOf(error));
  } finally {
    control.ariaBusy = null;
  }
}

/**
 * @param {Child} label
 * @param {() => unknown} action
 * @param {string} [kind] `primary`, `danger` or `bare`.
 */
export function button(label, action, kind = "") {
  const control = h("button", { type: "button", class: `button ${kind}` }, label);
  control.addEventListener("click", () => act(control, action));
  return control;
}

/**
 * @param {IconName} name
 * @param {string} label
 * @param {() => unknown} action
 */
export function iconButton(name, label, action, kind = "bare") {
  return Object.assign(button(icon(name), action, `square ${kind}`), { title: label, ariaLabel: label });
}

/** @param {string} text */
export function copyButton(text) {
  return iconButton("copy", "Copy", async () => {
    if (!window.isSecureContext) throw new Error("Browsers copy only over HTTPS. Select the text instead.");
    await navigator.clipboard.writeText(text);
    toast("Copied.");
  });
}

/**
 * @param {string} title
 * @param {Child} about
 * @param {Child} actions
 * @param {...Child} children
 */
export function page(title, about, actions, ...children) {
  const heading = h("div", "grow", h("h1", {}, title), h("p", "quiet", about));
  return h("div", "page", h("header", {}, heading, actions && h("div", "cluster", actions)), ...children);
}

/**
 * @param {string} title
 * @param {...Child} children
 */
export const card = (title, ...children) => h("section", "card", h("header", {}, h("h2", {}, title)), ...children);

/**
 * @param {Child} title
 * @param {Child} detail
 * @param {...Child} ending
 */
export function row(title, detail, ...ending) {
  const text = h("div", "grow", h("strong", {}, title), h("div", "small", detail));
  return h("div", "row", text, h("div", "cluster", ...ending));
}

/**
 * @param {IconName} picture
 * @param {string} title
 * @param {Child} advice
 * @param {Child} [action]
 */
export function empty(picture, title, advice, action) {
  return h("div", "empty", icon(picture), h("h2", {}, title), h("p", {}, advice), action);
}

export const waiting = (words = "Loading…") =>
  h("div", { class: "loading", role: "status" }, h("span", "spinner"), words);

/**
 * A region that shows what `draw` fetches, or why it could not. Of overlapping reloads the last wins.
 * @param {(reload: () => Promise<void>) => Promise<Child>} draw
 */
export function loaded(draw) {
  const region = h("div", { class: "stack", tabindex: -1 }, waiting());
  let latest = 0;
  async function reload() {
    const mine = ++latest;
    const content = await draw(reload).catch((error) =>
      h("div", "card", empty("alert", "That did not load", messageOf(error), button("Try again", reload))),
    );
    if (mine !== latest) return;
    const focused = region.contains(document.activeElement);
    fill(region, content);
    if (focused) region.focus({ preventScroll: true });
  }
  reload();
  return Object.assign(region, { reload });
}

/**
 * A card of rows that grows by a page at a time.
 * @param {(offset: number) => Promise<{rows: HTMLElement[], more: boolean}>} fetchPage
 * @param {HTMLElement} whenEmpty
 */
export async function paged(fetchPage, whenEmpty) {
  const first = await fetchPage(0);
  if (!first.rows.length) return h("div", "card", whenEmpty);
  const list = h("div", {}, first.rows);
  const foot = h("div", "more", button("Show more", showMore));
  async function showMore() {
    const { rows, more } = await fetchPage(list.childElementCount);
    list.append(...rows);
    rows[0]?.focus({ preventScroll: true });
    if (!more) foot.remove();
  }
  return h("div", "card", list, first.more && foot);
}

/**
 * Repeats an action while the page is open and in view.
 * @param {number} seconds
 * @param {AbortSignal} left
 * @param {() => unknown} action
 */
export function every(seconds, left, action) {
  setTimeout(async () => {
    if (left.aborted) return;
    if (!document.hidden) await action();
    every(seconds, left, action);
  }, seconds * 1000);
}

/**
 * A page about one thing, with the way back to its list.
 * @param {string} list
 * @param {Parameters<typeof loaded>[0]} draw
 */
export function subpage(list, draw) {
  return h("div", "page", h("a", { class: "back", href: `#/${list}` }, icon("back"), spoken(list)), loaded(draw));
}
