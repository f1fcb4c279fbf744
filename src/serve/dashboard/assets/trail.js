// What became of a message: received, turn, tools, exit reason, delivery.

import { get, path } from "./api.js";
import { h } from "./dom.js";
import { moment, spoken, took } from "./format.js";
import { icon } from "./icons.js";
import { badge, loaded } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/**
 * @typedef {object} Trail
 * @property {number} turn_id
 * @property {string | null} speaker
 * @property {string} state
 * @property {string | null} received_at
 * @property {string} started_at
 * @property {string | null} ended_at
 * @property {string | null} exit_reason
 * @property {string | null} error
 * @property {{name: string, arguments: string, called_at: string}[]} tools
 * @property {{platform: string, chat_id: string, state: string, error: string | null, ended_at: string | null}[]} deliveries
 */

/** @param {Trail} trail */
function timeline({ speaker, state, received_at, started_at, ended_at, exit_reason, error, tools, deliveries }) {
  const start = received_at ?? started_at;
  /** @type {(what: Child, time: string | null, detail?: Child) => HTMLElement} */
  const stage = (what, time, detail) => {
    const since = time && h("span", "small", `+${took(start, time)}`);
    return h("li", {}, h("div", "cluster", what, since), h("div", "small", detail));
  };
  const called = tools.map((tool) =>
    stage(`Called ${tool.name}`, tool.called_at, h("code", "clamped", tool.arguments)),
  );
  const sent = deliveries.map((delivery) => {
    const what = [`To ${spoken(delivery.platform)}, chat ${delivery.chat_id}`, badge(delivery.state)];
    return stage(what, delivery.ended_at, delivery.error);
  });
  return h(
    "ol",
    "timeline",
    stage(received_at ? "Received" : "Began", null, [moment(start), speaker && ` from ${speaker}`]),
    received_at && stage("Turn started", started_at),
    called,
    stage([ended_at ? "Turn ended" : "Turn", badge(exit_reason ?? state)], ended_at, error),
    sent,
  );
}

/**
 * Fetched when it is unfolded.
 * @param {string} session
 * @param {number} turn
 */
export function trail(session, turn) {
  const details = h("details", "trail", h("summary", {}, "Trail", icon("next")));
  async function draw() {
    /** @type {{data: Trail[]}} */
    const { data } = await get(path`sessions/${session}/trails`, { limit: 1, before: turn + 1 });
    return data[0]?.turn_id === turn ? timeline(data[0]) : h("p", "small", "No trail is kept for this message.");
  }
  details.addEventListener("toggle", () => details.append(loaded(draw)), { once: true });
  return details;
}
