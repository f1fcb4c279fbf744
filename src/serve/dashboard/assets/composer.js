// The box that a message is written in, with its files and the completion of commands.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { iconButton, messageOf, toast } from "./widgets.js";

/** @typedef {{message: string, files: {name: string, data: string}[]}} Draft */

/** Base64 makes this a little under the 10 MB that a request may have. */
const MOST_BYTES = 7_000_000;

/**
 * @param {File} file
 * @returns {Promise<Draft["files"][number]>}
 */
function encode(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: String(reader.result).split(",").at(-1) ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Remove it, or attach it again.`));
    reader.readAsDataURL(file);
  });
}

export class Composer {
  /** @type {File[]} */
  files = [];
  /** @type {Promise<{data: {name: string, description: string}[]}> | undefined} */
  commands;
  sending = Promise.resolve();
  text = h("textarea", { rows: 1, placeholder: "Message or /command", "aria-label": "Message" });
  chips = h("div", "cluster outcome");
  hints = h("div", "hints outcome");

  /**
   * @param {(draft: Draft) => Promise<void>} deliver If it fails, the draft stays.
   * @param {() => unknown} stop
   */
  constructor(deliver, stop) {
    this.deliver = deliver;
    const go = iconButton("send", "Send", () => this.submit(), "primary");
    this.stop = iconButton("stop", "Stop", stop, "stop");
    const picker = h("input", { type: "file", multiple: true, hidden: true });
    picker.addEventListener("change", () => {
      this.attach(picker.files);
      picker.value = "";
    });
    const attach = iconButton("clip", "Attach files", () => picker.click());
    const line = h("div", "line", attach, this.text, this.stop, go);
    this.element = h("div", "composer", this.hints, this.chips, line, picker);
    this.text.addEventListener("input", () => this.changed());
    this.text.addEventListener("keydown", (event) => this.pressed(event));
    this.text.addEventListener("paste", (event) => this.attach(event.clipboardData?.files));
    this.showWorking(false);
  }

  /** @param {boolean} working */
  showWorking(working) {
    if (!working && document.activeElement === this.stop) this.text.focus();
    this.stop.hidden = !working;
  }

  /** @param {string} text */
  write(text) {
    this.text.value = text;
    this.text.focus();
    this.changed();
  }

  /** @param {KeyboardEvent} event */
  pressed(event) {
    // A phone's keyboard has no Shift+Enter, so there Enter makes a new line.
    const sends = event.key === "Enter" && !event.shiftKey && !matchMedia("(pointer: coarse)").matches;
    const hint = this.hints.querySelector("button");
    if (event.isComposing) return;
    if (sends) this.submit();
    else if (event.key === "Tab" && !event.shiftKey && hint) hint.click();
    else if (event.key === "Escape") fill(this.hints);
    else return;
    event.preventDefault();
  }

  async changed() {
    this.text.style.height = "auto";
    this.text.style.height = `${this.text.scrollHeight}px`;
    const typed = this.text.value;
    if (!/^\/[\w-]*$/.test(typed)) return fill(this.hints);
    // Completion is a convenience: commands work without it.
    this.commands ??= get("commands").catch(() => ({ data: [] }));
    const matches = (await this.commands).data.filter(({ name }) => name.startsWith(typed.slice(1)));
    const hints = matches.map(({ name, description }) => {
      const attributes = { type: "button", click: () => this.write(`/${name} `) };
      return h("button", attributes, h("strong", {}, `/${name}`), h("span", "small clipped", description));
    });
    if (typed === this.text.value) fill(this.hints, hints);
  }

  /** @param {FileList | null | undefined} added */
  attach(added) {
    const files = [...this.files, ...(added ?? [])];
    if (files.reduce((bytes, file) => bytes + file.size, 0) <= MOST_BYTES) this.keep(files);
    else toast("The files of one message may have 7 MB in all. Attach fewer or smaller ones.", "bad");
  }

  /** @param {File[]} files */
  keep(files) {
    this.files = files;
    const chips = files.map((file) => {
      const remove = () => this.keep(this.files.filter((other) => other !== file));
      return h("span", "chip", file.name, iconButton("close", `Remove ${file.name}`, remove));
    });
    fill(this.chips, chips);
  }

  /** Messages go out in the order in which they were written. */
  submit() {
    const { files } = this;
    const message = this.text.value.trim();
    if (!message && !files.length) return;
    this.write("");
    this.keep([]);
    this.sending = this.sending
      .then(async () => this.deliver({ message, files: await Promise.all(files.map(encode)) }))
      .catch((error) => {
        this.write(`${message}\n${this.text.value}`.trim());
        this.keep([...files, ...this.files]);
        toast(messageOf(error), "bad");
      });
  }
}
