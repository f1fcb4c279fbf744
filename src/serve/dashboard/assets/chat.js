// The chat: one session, and the stream of whatever happens in it.

import { get, path, send, stream } from "./api.js";
import { Composer } from "./composer.js";
import { fill, h } from "./dom.js";
import { when } from "./format.js";
import { icon } from "./icons.js";
import { Live } from "./live.js";
import { said, stored, titleOf } from "./transcript.js";
import { button, messageOf, note, waiting } from "./widgets.js";

/** @import { Draft } from "./composer.js" */
/** @import { Happening } from "./live.js" */
/** @import { Session } from "./transcript.js" */

const OPENERS = ["What can you do?", "How full is the disk?", "What do you remember about me?"];

class Chat {
  log = h("div", { class: "transcript", tabindex: -1 });
  title = h("h1", "grow clipped", "Chat");
  pulse = h("div", { class: "pulse", role: "img", "aria-label": "Working", hidden: true }, h("i"), h("i"), h("i"));
  scroller = h("div", "scroller");
  live = new Live(this.log, (message) => this.press(message));
  composer = new Composer(
    (draft) => this.write(draft),
    () => this.press("/stop"),
  );
  following = false;
  atEnd = true;

  /** @param {import("./app.js").Route} route */
  constructor({ id, left }) {
    this.id = id;
    this.left = left;
    const fresh = h("a", { class: "button", href: "#/chat" }, icon("plus"), "New chat");
    const column = h("div", "column", this.log, this.pulse);
    this.scroller.append(column);
    const foot = h("footer", {}, this.composer.element);
    this.element = h("div", "chat", h("header", {}, this.title, fresh), this.scroller, foot, this.live.reader);
    this.element.addEventListener("dragover", (event) => event.preventDefault());
    this.element.addEventListener("drop", (event) => {
      if (!event.dataTransfer?.files.length) return;
      event.preventDefault();
      this.composer.attach(event.dataTransfer.files);
    });
    this.keepAtEnd(column);
  }

  /** @param {HTMLElement} column Is followed as it grows, unless the reader has scrolled up. */
  keepAtEnd(column) {
    const { scroller } = this;
    let height = 0;
    scroller.addEventListener("scroll", () => {
      // A change of the content scrolls too, and says nothing of what the reader wants.
      if (scroller.scrollHeight === height) this.atEnd = scroller.scrollTop + scroller.clientHeight > height - 60;
    });
    const observer = new ResizeObserver(() => {
      height = scroller.scrollHeight;
      if (this.id && this.atEnd) scroller.scrollTo(0, height);
    });
    observer.observe(scroller);
    observer.observe(column);
    this.left.addEventListener("abort", () => observer.disconnect());
  }

  async welcome() {
    const openers = OPENERS.map((opener) => button(opener, () => this.composer.write(opener)));
    const logo = h("img", { src: "/assets/icon.svg", alt: "", width: 52, height: 52 });
    const greeting = h("div", "welcome", logo, h("h2", {}, "What can I do for you?"), h("div", "cluster", openers));
    fill(this.log, greeting);
    /** @type {{data: Session[]}} The chat works without this list. */
    const { data } = await get("sessions", { source: "dashboard", limit: 4 }).catch(() => ({ data: [] }));
    const recent = data.map((session) => {
      const title = h("span", "grow clipped", titleOf(session));
      return h(
        "a",
        { class: "row", href: path`#/chat/${session.id}` },
        title,
        h("span", "small", when(session.last_active)),
      );
    });
    if (recent.length) greeting.append(h("nav", { class: "card", "aria-label": "Recent chats" }, recent));
  }

  /** @returns {Promise<Session>} */
  async describe() {
    const { session } = await get(path`sessions/${this.id}`);
    fill(this.title, titleOf(session));
    return session;
  }

  async reload() {
    const messages = await stored(this.id, { steps: this.live.steps });
    // A turn that began meanwhile is newer than these.
    if (!this.following) fill(this.log, messages, this.live.remarks);
    else this.log.querySelector(".loading")?.replaceWith(...messages);
  }

  /** Shows what is stored, and joins a turn that is running. */
  async open() {
    this.live.remarks = [];
    fill(this.log, waiting());
    try {
      const session = await this.describe();
      await this.reload();
      if (!session.can_chat)
        this.composer.element.replaceWith(note("warn", "This is someone else's conversation, so it can only be read."));
      else if (session.running) await this.join();
    } catch (error) {
      fill(this.log, this.trouble(messageOf(error)));
    }
  }

  /** @param {string} problem */
  trouble(problem) {
    return h(
      "div",
      "stack",
      note("bad", problem),
      h(
        "div",
        {},
        button("Reconnect", () => this.open()),
      ),
    );
  }

  /** @param {string} id */
  moveTo(id) {
    this.id = id;
    if (!this.left.aborted) history.replaceState(null, "", path`#/chat/${id}`);
  }

  /** @param {Draft} draft */
  async write(draft) {
    if (!this.id) {
      this.moveTo((await send("POST", "sessions")).session.id);
      fill(this.log);
    }
    const names = draft.files.map(({ name }) => name);
    const bubble = this.log.appendChild(said(draft.message, names));
    this.atEnd = true;
    await this.say(draft).catch((error) => {
      bubble.remove();
      throw error;
    });
  }

  /** @param {string} message */
  async press(message) {
    if (this.following) await send("POST", path`sessions/${this.id}/say`, { message });
    else await this.say({ message, files: [] });
  }

  /** @param {Draft} draft */
  async say(draft) {
    if (!this.following) {
      this.live.remarks = [];
      this.follow(await stream(path`sessions/${this.id}/chat/stream`, draft, this.left));
      return;
    }
    await send("POST", path`sessions/${this.id}/say`, draft);
    // The stream ended while this was on its way, so its answer may have nobody listening.
    if (this.following) return;
    await ((await this.describe()).running ? this.join() : this.reload());
  }

  async join() {
    this.follow(await stream(path`sessions/${this.id}/chat/stream`, undefined, this.left), true);
  }

  /** @param {boolean} working */
  showWorking(working) {
    this.following = working;
    this.pulse.hidden = !working;
    this.composer.showWorking(working);
  }

  /**
   * @param {AsyncIterable<Happening>} happenings
   * @param {boolean} [joined] The start of the turn was missed, so the store has the last word.
   */
  async follow(happenings, joined = false) {
    this.showWorking(true);
    try {
      const session = await this.watch(happenings).finally(() => {
        this.showWorking(false);
        this.live.end();
      });
      const moved = session !== this.id;
      this.moveTo(session);
      await Promise.all([this.describe(), (moved || joined) && this.reload()]);
    } catch {
      if (!this.left.aborted) this.log.append(this.trouble("The connection to the gateway broke. Nothing is lost."));
    }
  }

  /**
   * @param {AsyncIterable<Happening>} happenings
   * @returns {Promise<string>} The session that the chat is in afterwards.
   */
  async watch(happenings) {
    for await (const happening of happenings) {
      if (happening.event === "done") return happening.session_id;
      this.live.show(happening);
    }
    throw new Error("The stream ended early.");
  }
}

/** @param {import("./app.js").Route} route */
export function chat(route) {
  const shown = new Chat(route);
  if (route.id) shown.open();
  else shown.welcome();
  // On a phone the keyboard would cover the page.
  if (matchMedia("(pointer: fine)").matches) queueMicrotask(() => shown.composer.text.focus());
  return shown.element;
}
