// Draws a turn while it happens.

import { fill, h } from "./dom.js";
import { when } from "./format.js";
import { icon } from "./icons.js";
import { markdown } from "./markdown.js";
import { answer, step } from "./transcript.js";
import { button, note } from "./widgets.js";

/** @typedef {{label: string, command: string}[]} Buttons */
/**
 * @typedef {{event: "assistant.delta", delta: string}
 *   | {event: "assistant.discarded" | "question.settled" | "run.started"}
 *   | {event: "assistant.completed", content: string, interrupted?: boolean}
 *   | {event: "tool.started", call_id: string, tool_name: string, preview: string | null, args: unknown}
 *   | {event: "tool.completed" | "tool.failed", call_id: string, output: string}
 *   | {event: "question", content: string, buttons: Buttons, expires_at: number | null}
 *   | {event: "command.answered", content: string, buttons: Buttons}
 *   | {event: "notice", content: string}
 *   | {event: "error", message: string}
 *   | {event: "done", session_id: string}} Happening
 */

/** The whole answer is drawn anew each time, so pieces are gathered first. */
const REDRAW_MS = 60;

export class Live {
  /** @type {import("./transcript.js").Steps} */
  steps = new Map();
  /** @type {HTMLElement[]} What the store does not keep, and a reload of the messages would lose. */
  remarks = [];
  /** @type {{element: HTMLElement, text: string, due: boolean} | undefined} */
  draft;
  /** Reads out whole answers and questions, where the log itself would read out every piece. */
  reader = h("div", { class: "unseen", role: "status" });

  /**
   * @param {HTMLElement} log
   * @param {(command: string) => Promise<void>} press
   */
  constructor(log, press) {
    this.log = log;
    this.press = press;
  }

  /** @param {Happening} happening */
  show(happening) {
    switch (happening.event) {
      case "assistant.delta":
        return this.extend(happening.delta);
      case "assistant.discarded":
        return this.discard();
      case "assistant.completed":
        if (happening.content) {
          this.discard();
          this.announce(answer(happening.content));
        }
        this.draft = undefined;
        return happening.interrupted && this.remark(h("div", "small", "Stopped."));
      case "tool.started":
        return this.startStep(happening);
      case "tool.completed":
      case "tool.failed":
        this.steps.get(happening.call_id)?.finish(happening.output, happening.event === "tool.failed");
        return this.steps.delete(happening.call_id);
      case "question":
        return this.ask(happening);
      case "question.settled":
        return this.settle();
      case "command.answered":
        return this.remark(h("div", "reply stack", markdown(happening.content), this.choices(happening.buttons)));
      case "notice":
        return this.remark(h("div", "small", markdown(happening.content)));
      case "error":
        this.draft = undefined;
        return this.remark(note("bad", happening.message));
    }
  }

  /** @param {string} piece */
  extend(piece) {
    this.draft ??= { element: this.log.appendChild(answer("")), text: "", due: false };
    const { draft } = this;
    draft.text += piece;
    if (draft.due) return;
    draft.due = true;
    setTimeout(() => {
      draft.due = false;
      fill(draft.element, markdown(draft.text));
    }, REDRAW_MS);
  }

  discard() {
    this.draft?.element.remove();
    this.draft = undefined;
  }

  /** @param {Happening & {event: "tool.started"}} call */
  startStep({ call_id, tool_name, preview, args }) {
    this.draft = undefined;
    // A call that waited for approval starts a second time.
    const shown =
      this.steps.get(call_id) ?? this.log.appendChild(step(tool_name, preview, JSON.stringify(args, null, 2)));
    this.steps.set(call_id, shown);
    shown.start();
  }

  /** @param {Happening & {event: "question"}} question */
  ask({ content, buttons, expires_at }) {
    this.settle();
    this.draft = undefined;
    const heading = h("div", "cluster", icon("shield"), h("strong", "grow", "Waiting for you"));
    if (expires_at) heading.append(h("span", "small", "Expires ", when(expires_at)));
    this.announce(h("div", "question stack", heading, markdown(content), this.choices(buttons)));
  }

  settle() {
    const question = this.log.querySelector(".question");
    if (question?.contains(document.activeElement)) this.log.focus({ preventScroll: true });
    question?.remove();
  }

  /** @param {Buttons} buttons */
  choices(buttons) {
    const all = buttons.map(({ label, command }, at) =>
      button(label, () => this.press(command), at === 0 && command.startsWith("/approve") ? "primary" : ""),
    );
    return all.length > 0 && h("div", "cluster", all);
  }

  /** @param {HTMLElement} element */
  announce(element) {
    this.log.append(element);
    fill(this.reader, element.textContent);
  }

  /** @param {HTMLElement} element */
  remark(element) {
    // A stop is reported both by the command and by the turn.
    if (this.remarks.at(-1)?.textContent === element.textContent) return;
    this.remarks.push(element);
    this.announce(element);
  }

  /** Leaves nothing looking as if it were still under way. */
  end() {
    this.settle();
    this.draft = undefined;
    for (const unfinished of this.steps.values()) unfinished.finish("");
    this.steps.clear();
  }
}
