// First run: a model, then a bot and its owner, then the chat.

import { get, send } from "./api.js";
import { fill, h } from "./dom.js";
import { spoken } from "./format.js";
import { exact, field, form, select, suggestions } from "./forms.js";
import { icon } from "./icons.js";
import { brand } from "./login.js";
import { markdown } from "./markdown.js";
import { button, copyButton, every, loaded, messageOf, note, waiting } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @typedef {{name: string, key_variable: string | null, has_key: boolean}} Provider */
/** @typedef {{variable: string, hint: string, secret: boolean}} Credential */
/** @typedef {{name: string, title: string, connected: boolean, credentials: Credential[]}} Platform */
/** @typedef {{model: string | null, providers: Provider[], platforms: Platform[]}} Setup */
/**
 * @typedef {{state: "waiting", bot: string, code: string, how: string, note: string | null}
 *   | {state: "done", bot: string, people: string} | {state: "failed", problem: string} | {state: "none"}} Owner
 */

const STEPS = ["Model", "Bot", "Chat"];

class Wizard {
  panel = h("div", "stack");

  /**
   * @param {Setup} state
   * @param {AbortSignal} left
   */
  constructor(state, left) {
    this.state = state;
    this.left = left;
  }

  /**
   * @param {number} current
   * @param {string} title
   * @param {string} about
   * @param {...Child} children
   */
  show(current, title, about, ...children) {
    const steps = STEPS.map((name, step) => {
      const mark = h("span", {}, step < current ? icon("check") : step + 1);
      return h("li", { "aria-current": step === current && "step", class: step < current && "done" }, mark, name);
    });
    const heading = h("h1", { tabindex: -1 }, title);
    const content = h("div", "card padded stack", heading, h("p", "quiet", about), ...children);
    fill(this.panel, h("ol", "steps", steps), content);
    heading.focus();
  }

  provider() {
    const { providers, model } = this.state;
    const address = exact({ type: "url", required: true, placeholder: "http://127.0.0.1:11434/v1" });
    const key = exact({ type: "password" });
    const details = h("div", "stack");
    /** @type {[string, string][]} */
    const choices = providers.map(({ name }) => [name, name]);
    const first = providers.find((provider) => provider.has_key) ?? providers[0];
    const choice = select("Provider", [...choices, ["", "Another server, by its address"]], first?.name ?? "", adapt);
    function adapt() {
      const provider = providers.find(({ name }) => name === choice.value);
      const hint = provider?.has_key
        ? "Leave it empty to keep the saved key."
        : "It is saved on your server, and never shown again.";
      key.value = "";
      fill(
        details,
        !provider && field("Address", address, "Ollama, llama.cpp, or any server with OpenAI's API."),
        field("API key", key, provider ? hint : "Leave it empty if the server needs none."),
      );
    }
    adapt();
    const submit = async () => {
      const access = { provider: choice.value || address.value.trim(), api_key: key.value.trim() };
      const { models } = await send("POST", "setup/models", access);
      this.model(access, models);
    };
    const cancel = model && h("a", { class: "button bare", href: "#/settings" }, "Cancel");
    const about = "Your agent thinks with a model. Say where to find one.";
    this.show(0, "Connect a model", about, form([field("Provider", choice), details], "Continue", submit, cancel));
  }

  /**
   * @param {{provider: string, api_key: string}} access
   * @param {string[]} models
   */
  model(access, models) {
    const name = exact({ required: true, value: models.length === 1 && models[0] });
    const hint = models.length > 1 ? `Type to search the ${models.length} on offer.` : "As the provider names it.";
    const submit = async () => {
      await send("POST", "setup/model", { ...access, model: name.value.trim() });
      if (this.state.platforms.some((platform) => platform.connected)) location.hash = "#/chat";
      else this.bot();
    };
    const fields = [field("Model", name, hint), suggestions(name, models)];
    const back = button("Back", () => this.provider(), "bare");
    const about = "It gets one short question, to check that it answers.";
    this.show(0, "Choose the model", about, form(fields, "Check and save", submit, back));
  }

  bot(problem = "") {
    const { platforms } = this.state;
    const details = h("div", "stack");
    /** @type {[string, string][]} */
    const choices = platforms.map(({ name, title, connected }) => [name, title + (connected ? " (connected)" : "")]);
    const choice = select("Platform", choices, platforms.find(({ connected }) => !connected)?.name ?? "", adapt);
    function adapt() {
      const credentials = platforms.find(({ name }) => name === choice.value)?.credentials ?? [];
      const fields = credentials.map(({ variable, hint, secret }) => {
        const input = exact({ name: variable, required: true, type: secret ? "password" : "text" });
        return field(spoken(variable.toLowerCase()), input, markdown(hint));
      });
      fill(details, fields);
    }
    adapt();
    const submit = async () => {
      const typed = [...details.querySelectorAll("input")].map((input) => [input.name, input.value.trim()]);
      this.owner(await send("POST", "setup/bot", { platform: choice.value, credentials: Object.fromEntries(typed) }));
    };
    const skip = h("a", { class: "button bare", href: "#/chat" }, "Skip for now");
    const about = "A bot puts your agent in the chat app that you already use. The chat here works without one.";
    const fields = [field("Platform", choice), details];
    this.show(1, "Connect a bot", about, problem && note("bad", problem), form(fields, "Connect", submit, skip));
  }

  /** @param {Owner} owner */
  owner(owner) {
    if (owner.state === "waiting") return this.awaitOwner(owner);
    if (owner.state === "failed") return this.bot(owner.problem);
    if (owner.state === "none") return this.bot("The gateway is no longer waiting for the code. Connect again.");
    const open = h("div", "actions", h("a", { class: "button primary", href: "#/chat" }, "Open the chat"));
    this.show(
      2,
      "All set",
      `${owner.bot} is online. Write to it there, or chat here.`,
      note("good", owner.people),
      open,
    );
  }

  /** @param {Owner & {state: "waiting"}} owner */
  awaitOwner({ bot, code, how }) {
    const news = h("div", { class: "outcome", role: "status" });
    const over = new AbortController();
    const back = () => {
      over.abort();
      this.bot();
    };
    /** @param {string} words */
    const tell = (words) => words !== news.textContent && fill(news, words && note("warn", words));
    every(1, AbortSignal.any([this.left, over.signal]), async () => {
      /** @type {Owner | undefined} */
      const owner = await get("setup/owner").catch((error) => void tell(messageOf(error)));
      if (!owner || over.signal.aborted) return;
      if (owner.state === "waiting") return tell(owner.note ?? "");
      over.abort();
      this.owner(owner);
    });
    this.show(
      1,
      "Claim your bot",
      `Send this code to ${bot}. Whoever sends it becomes the owner.`,
      h("div", "claim", h("code", {}, code), copyButton(code)),
      markdown(how),
      news,
      h("div", "cluster", h("div", "grow", waiting("Waiting for your message…")), button("Back", back, "bare")),
    );
  }
}

/** @param {import("./app.js").Route} route */
export function setup({ id, left }) {
  const content = loaded(async () => {
    const wizard = new Wizard(await get("setup"), left);
    if (id === "bot") wizard.bot();
    else wizard.provider();
    return wizard.panel;
  });
  return h("main", "gate", brand(), content);
}
