// What a conversation is made of, whether it is read from the store or arrives live.

import { get, path } from "./api.js";
import { fill, h } from "./dom.js";
import { moment } from "./format.js";
import { icon } from "./icons.js";
import { markdown } from "./markdown.js";
import { button } from "./widgets.js";

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string | null} title
 * @property {string | null} preview
 * @property {string} [snippet]
 * @property {string} source
 * @property {string} scope
 * @property {number} last_active
 * @property {number} message_count
 * @property {boolean} can_chat
 * @property {boolean} [running]
 */
/**
 * @typedef {object} Message
 * @property {number} id
 * @property {number | null} turn_id
 * @property {string} role
 * @property {string | null} content
 * @property {number} timestamp
 * @property {string[]} [attachments]
 * @property {{id: string, function: {name: string, arguments: string}, subject?: string | null}[]} [tool_calls]
 * @property {string} [tool_call_id]
 * @property {string} [tool_name]
 */

/** @param {Session} session */
export const titleOf = (session) => session.title || session.preview || "Untitled";

/**
 * @param {string} text
 * @param {string[]} files
 */
export function said(text, files) {
  const chips = files.map((name) => h("span", "chip", icon("clip"), name));
  const speaker = h("span", "unseen", "Message: ");
  return h("div", "said", speaker, text, chips.length > 0 && h("div", "cluster", chips));
}

/** @param {string} text */
export const answer = (text) => h("div", "answer", markdown(text));

/**
 * A tool call, which unfolds to its arguments and its result.
 * @param {string} name
 * @param {string | null | undefined} subject
 * @param {string} input
 */
export function step(name, subject, input) {
  const mark = h("span", "mark", icon("tool"));
  const body = h("div", "stack", input && h("pre", { class: "output", tabindex: 0 }, input));
  const summary = h("summary", {}, mark, h("strong", {}, name), subject && h("code", "clipped", subject), icon("next"));
  return Object.assign(h("details", "step", summary, body), {
    start: () => fill(mark, h("span", { class: "spinner", role: "img", "aria-label": "Running" })),
    /** @param {string} output */
    finish(output, failed = false) {
      fill(mark, icon(failed ? "alert" : "tool"), failed && h("span", "unseen", "Failed"));
      mark.classList.toggle("failed", failed);
      if (output) body.append(h("pre", { class: "output", tabindex: 0 }, output));
    },
  });
}

/** @typedef {Map<string, ReturnType<typeof step>>} Steps The calls that have no result yet, by id. */
/** @typedef {(turn: number) => HTMLElement} Footnote */

/**
 * @param {Message} message
 * @param {Steps} steps
 * @returns {HTMLElement[]}
 */
function draw(message, steps) {
  const text = message.content ?? "";
  if (message.role === "user") {
    return [Object.assign(said(text, message.attachments ?? []), { title: moment(message.timestamp) })];
  }
  if (message.role === "tool") {
    const known = steps.get(message.tool_call_id ?? "");
    steps.delete(message.tool_call_id ?? "");
    // Its call may be on an earlier page.
    const shown = known ?? step(message.tool_name ?? "tool", "", "");
    shown.finish(text);
    return known ? [] : [shown];
  }
  const calls = (message.tool_calls ?? []).map((call) => {
    const shown = step(call.function.name, call.subject, call.function.arguments);
    steps.set(call.id, shown);
    return shown;
  });
  return text.trim() ? [answer(text), ...calls] : calls;
}

/**
 * The latest messages of a session, under a button that fetches earlier ones.
 * @param {string} session
 * @param {{footnote?: Footnote, steps?: Steps, before?: number}} options A footnote follows each turn.
 * @returns {Promise<HTMLElement[]>}
 */
export async function stored(session, { footnote, steps = new Map(), before }) {
  /** @type {{data: Message[], has_more: boolean}} */
  const { data, has_more } = await get(path`sessions/${session}/messages`, { limit: 200, before });
  const shown = data.flatMap((message, at) => {
    const turn = message.turn_id;
    const endsTurn = footnote && turn && turn !== data[at + 1]?.turn_id;
    return [...draw(message, steps), ...(endsTurn ? [footnote(turn)] : [])];
  });
  /** @type {() => Promise<void>} */
  const showEarlier = async () => earlier.replaceWith(...(await stored(session, { footnote, before: data[0]?.id })));
  const earlier = h("div", "more", button("Show earlier messages", showEarlier));
  return has_more ? [earlier, ...shown] : shown;
}
