// Scheduled jobs, and one of them with its runs.

import { get, path, send } from "./api.js";
import { h } from "./dom.js";
import { moment, took, when } from "./format.js";
import { ask, exact, field } from "./forms.js";
import { icon } from "./icons.js";
import { badge, button, card, empty, every, loaded, note, page, paged, row, subpage, toast } from "./widgets.js";

/**
 * @typedef {object} Job
 * @property {string} id
 * @property {string} name
 * @property {string | null} prompt
 * @property {string} schedule_display
 * @property {string} deliver
 * @property {string} state
 * @property {string} scope
 * @property {string | null} paused_reason
 * @property {string | null} next_run_at
 * @property {string | null} last_status
 */
/**
 * @typedef {object} Run
 * @property {string} scheduled_at
 * @property {string | null} started_at
 * @property {string | null} finished_at
 * @property {string} status
 * @property {string | null} error
 * @property {string | null} delivery_status
 * @property {string | null} delivery_error
 * @property {string | null} session_id
 */

/**
 * @param {Job | undefined} job
 * @param {() => unknown} saved
 */
function edit(job, saved) {
  const inputs = {
    name: h("input", { value: job?.name }),
    prompt: h("textarea", { rows: 4, required: !job }, job?.prompt),
    schedule: exact({ required: true, value: job?.schedule_display }),
    deliver: exact({ value: job?.deliver, placeholder: "local" }),
  };
  const fields = [
    field("Name", inputs.name),
    field("Task", inputs.prompt, "What the agent is told at each run."),
    field("Schedule", inputs.schedule, "Such as “every 2h” or “every day at 9am”, or a crontab line."),
    field("Send the result to", inputs.deliver, "A platform, such as “telegram”, or “local” to keep it here."),
  ];
  ask(job ? "Edit the job" : "New job", fields, "Save", async () => {
    // A schedule that was sent again would start counting anew.
    const changed = Object.entries(inputs).filter(([, input]) => input.value !== input.defaultValue);
    const body = Object.fromEntries(changed.map(([name, input]) => [name, input.value.trim()]));
    if (changed.length) await (job ? send("PATCH", path`jobs/${job.id}`, body) : send("POST", "jobs", body));
    await saved();
  });
}

/** @param {Job} job */
function entry({ id, name, schedule_display, next_run_at, state, last_status }) {
  const next = state === "scheduled" && next_run_at && [" · next ", when(next_run_at)];
  const text = h("div", "grow", h("strong", {}, name), h("div", "small", schedule_display, next));
  const failed = last_status === "error" && h("span", "badge bad", "Last run failed");
  return h("a", { class: "row", href: path`#/jobs/${id}` }, text, failed, badge(state));
}

function list() {
  const results = loaded(() => {
    const advice = "Add one here, or ask in the chat: “Every weekday at 8, tell me the weather.”";
    return paged(
      async (offset) => {
        const { jobs, has_more } = await get("jobs", { include_disabled: "true", limit: 100, offset });
        return { rows: jobs.map(entry), more: has_more };
      },
      empty("jobs", "No jobs yet", advice),
    );
  });
  const add = button([icon("plus"), "New job"], () => edit(undefined, results.reload), "primary");
  return page("Jobs", "What your agent does on a schedule.", add, results);
}

/** @param {Run} run */
function runRow({ scheduled_at, started_at, finished_at, status, error, delivery_status, delivery_error, session_id }) {
  const facts = [started_at && finished_at && `Took ${took(started_at, finished_at)}`, error, delivery_error];
  return row(
    moment(started_at ?? scheduled_at),
    facts.filter(Boolean).join(" · "),
    badge(status),
    delivery_status && delivery_status !== "none" && badge(delivery_status),
    session_id && h("a", { class: "button", href: path`#/conversations/${session_id}` }, "Read"),
  );
}

/**
 * @param {Job} job
 * @param {() => Promise<void>} reload
 */
function actions(job, reload) {
  /** @type {(label: string, verb: string, done: string, kind?: string) => HTMLElement} */
  const action = (label, verb, done, kind) => {
    const perform = async () => {
      await send("POST", path`jobs/${job.id}/${verb}`);
      toast(done);
      await reload();
    };
    return button(label, perform, kind);
  };
  function remove() {
    ask("Delete this job?", h("p", {}, `“${job.name}” will not run again.`), "Delete", async () => {
      await send("DELETE", path`jobs/${job.id}`);
      location.hash = "#/jobs";
    });
  }
  return [
    action("Run now", "run", "The job is about to run.", "primary"),
    job.state === "scheduled" && action("Pause", "pause", "The job is paused."),
    job.state === "paused" && action("Resume", "resume", "The job is scheduled again."),
    button("Edit", () => edit(job, reload)),
    button("Delete", remove, "danger"),
  ];
}

/** @param {import("./app.js").Route} route */
function one({ id, left }) {
  const history = loaded(async () => {
    /** @type {{runs: Run[]}} */
    const { runs } = await get(path`jobs/${id}/runs`, { limit: 50 });
    return card("Runs", runs.length ? runs.map(runRow) : h("p", "padded quiet", "It has not run yet."));
  });
  every(3, left, () => history.querySelector(":focus") || history.reload());
  return subpage("jobs", async (reload) => {
    /** @type {{job: Job}} */
    const { job } = await get(path`jobs/${id}`);
    const facts = {
      Task: job.prompt,
      State: badge(job.state),
      "Next run": job.state === "scheduled" && job.next_run_at && moment(job.next_run_at),
      "Sent to": job.deliver,
      "Belongs to": job.scope,
    };
    const terms = Object.entries(facts).flatMap(([name, value]) =>
      value ? [h("dt", {}, name), h("dd", {}, value)] : [],
    );
    const paused = job.paused_reason && note("warn", job.paused_reason);
    return page(
      job.name,
      job.schedule_display,
      actions(job, reload),
      paused,
      h("dl", "card padded facts", terms),
      history,
    );
  });
}

/** @param {import("./app.js").Route} route */
export const jobs = (route) => (route.id ? one(route) : list());
