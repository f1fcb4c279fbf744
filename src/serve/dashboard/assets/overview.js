// How the gateway is doing: platforms, queues, replies that are stuck, and spend.

import { get, path, send } from "./api.js";
import { barChart } from "./charts.js";
import { h } from "./dom.js";
import { counted, dollars, short, spoken, when } from "./format.js";
import { ask, select } from "./forms.js";
import { badge, button, card, empty, every, loaded, note, page, row, toast } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/**
 * @typedef {object} Tally
 * @property {number} calls
 * @property {number} input_tokens
 * @property {number} cached_input_tokens
 * @property {number} output_tokens
 * @property {number | null} cost_usd
 * @property {number} unpriced_calls
 */
/**
 * @typedef {object} Overview
 * @property {"ok" | "disk_full" | "stuck"} health
 * @property {string[]} faults
 * @property {string} version
 * @property {string} started_at
 * @property {string | null} model
 * @property {number} running_turns
 * @property {number} pairing_requests
 * @property {{platform: string, state: string, since: string, last_error: string | null}[]} platforms
 * @property {{inbox: number, questions: number, outbox: number, parked: number}} queues
 * @property {{id: string, name: string, next_run_at: string}[]} next_jobs
 * @property {{today: Tally, month: Tally} | null} spend
 * @property {(Tally & {day: string})[]} days
 */
/**
 * @typedef {object} Unsent
 * @property {number} id
 * @property {string} state
 * @property {string} platform
 * @property {string} chat_id
 * @property {string} text
 * @property {string[]} files
 * @property {string | null} reason
 * @property {string} created_at
 */

const AILMENTS = {
  disk_full: "The disk is full, so nothing new can be stored. Free some space.",
  stuck: "The gateway is stuck. See the logs, and restart it.",
};

/** @type {(label: string, value: Child, detail: Child) => HTMLElement} */
const figure = (label, value, detail) =>
  h("div", "card padded figure", h("div", "small", label), h("strong", {}, value), h("div", "small", detail));

/** @type {(label: string, tally: Tally | undefined) => HTMLElement} */
function cost(label, tally) {
  if (!tally?.calls) return figure(label, dollars(0), "No model calls");
  const unpriced = tally.unpriced_calls ? `, ${tally.unpriced_calls} without a price` : "";
  return figure(
    label,
    tally.cost_usd === null ? "–" : dollars(tally.cost_usd),
    counted(tally.calls, "call") + unpriced,
  );
}

/** @param {Overview} overview */
function figures({ running_turns, queues, spend }) {
  return h(
    "div",
    "figures",
    figure(
      "Working on",
      counted(running_turns, "turn"),
      `${queues.inbox} in the inbox${queues.questions ? `, ${counted(queues.questions, "question")}` : ""}`,
    ),
    figure("To deliver", queues.outbox, `${queues.parked} parked`),
    cost("Spent today", spend?.today),
    cost("This month", spend?.month),
  );
}

/** @param {Overview["days"]} days */
function charts(days) {
  /** @param {keyof Tally} name */
  const sum = (name) => days.reduce((total, day) => total + (day[name] ?? 0), 0);
  if (!sum("calls")) {
    return h(
      "div",
      "card",
      empty("overview", "No model calls in these days", "Spend and cache hits are charted here."),
    );
  }
  /** @type {(cached: number, input: number) => string} */
  const hits = (cached, input) => `${Math.round((100 * cached) / (input || 1))}% of ${short(input)} input tokens`;
  const priced = sum("cost_usd") > 0;
  const format = priced ? dollars : short;
  const spent = days.map(({ day, calls, cost_usd, input_tokens, output_tokens }) => {
    const value = priced ? (cost_usd ?? 0) : input_tokens + output_tokens;
    return { day, value, reading: `${format(value)} in ${counted(calls, "call")}` };
  });
  const cached = days.map(({ day, cached_input_tokens: value, input_tokens: whole }) => {
    return { day, value, whole, reading: hits(value, whole) };
  });
  const total = format(spent.reduce((all, { value }) => all + value, 0));
  return h(
    "div",
    "pair",
    barChart(priced ? "Spend" : "Tokens", `${total} in ${counted(sum("calls"), "call")}`, spent, format),
    barChart("Cache hits", hits(sum("cached_input_tokens"), sum("input_tokens")), cached, short),
  );
}

/** @param {Overview} overview */
function platforms({ platforms }) {
  const rows = platforms.map(({ platform, state, since, last_error }) => {
    const detail = state !== "connected" && last_error ? last_error : [`${spoken(state)} `, when(since)];
    return row(spoken(platform), detail, badge(state));
  });
  const connect = h("a", { class: "button", href: "#/setup/bot" }, "Connect a bot");
  return card("Platforms", rows.length ? rows : row("None yet", "Reach your agent from a chat app.", connect));
}

/** @param {Overview} overview */
function nextJobs({ next_jobs }) {
  const rows = next_jobs.map(({ id, name, next_run_at }) =>
    h(
      "a",
      { class: "row", href: path`#/jobs/${id}` },
      h("strong", "grow", name),
      h("span", "small", when(next_run_at)),
    ),
  );
  const open = h("a", { class: "button", href: "#/jobs" }, "Open jobs");
  return card("Next jobs", rows.length ? rows : row("Nothing is scheduled", "Reminders and recurring tasks.", open));
}

/**
 * @param {Unsent} reply
 * @param {() => Promise<void>} reload
 */
function unsent({ id, state, platform, chat_id, text, files, reason, created_at }, reload) {
  /** @param {"retry" | "drop"} verb */
  const settle = async (verb) => {
    toast((await send("POST", `outbox/${id}/${verb}`)).message);
    await reload();
  };
  const drop = () => ask("Drop this reply?", h("p", {}, "It will never be sent."), "Drop", () => settle("drop"));
  return row(
    h("span", "clamped", text || files.join(", ")),
    [`To ${platform}:${chat_id} · `, when(created_at), reason && ` · ${reason}`],
    badge(state),
    state === "parked" && [button("Retry", () => settle("retry")), button("Drop", drop, "danger")],
  );
}

/** @param {import("./app.js").Route} route */
export function overview({ left }) {
  const about = h("span", {}, "How your agent is doing.");
  /** @type {[string, string][]} */
  const spans = ["7", "30", "90"].map((days) => [days, `Last ${days} days`]);
  const span = select("Days to chart", spans, "30", () => content.reload());
  const content = loaded(async (reload) => {
    /** @type {[Overview, {data: Unsent[], left_out: number}]} */
    const [state, outbox] = await Promise.all([get("overview", { days: span.value }), get("outbox", { limit: 20 })]);
    about.replaceChildren(`${state.model ?? "No model"} · version ${state.version} · started `, when(state.started_at));
    const requests = h("a", { href: "#/people" }, counted(state.pairing_requests, "pairing request"));
    const replies = outbox.data.map((reply) => unsent(reply, reload));
    const rest = outbox.left_out > 0 && h("div", "row small", `And ${outbox.left_out} more.`);
    return [
      state.health !== "ok" && note("bad", AILMENTS[state.health]),
      ...state.faults.map((fault) => note("warn", fault)),
      state.pairing_requests > 0 && note("warn", "Someone wants to chat: ", requests, "."),
      figures(state),
      replies.length > 0 && card("Replies not yet delivered", replies, rest),
      charts(state.days),
      h("div", "pair", platforms(state), nextJobs(state)),
    ];
  });
  // Not while a control or a chart is in use.
  every(10, left, () => content.querySelector(":focus, svg:hover") || content.reload());
  return page("Overview", about, span, content);
}
