// Exchanges the token for a cookie.

import { send } from "./api.js";
import { h } from "./dom.js";
import { exact, field, form } from "./forms.js";
import { note } from "./widgets.js";

export const brand = () =>
  h("div", "brand", h("img", { src: "/assets/icon.svg", alt: "", width: 28, height: 28 }), "petasos");

/**
 * @param {string} problem
 * @param {() => Promise<void>} enter
 */
export function login(problem, enter) {
  const token = exact({ type: "password", required: true, autocomplete: "current-password" });
  async function submit() {
    await send("POST", "login", { token: token.value.trim().replace(/^.*#token=/, "") });
    await enter();
  }
  const command = h("code", {}, "petasos dashboard");
  const panel = h(
    "div",
    "card padded stack",
    h("h1", {}, "Log in"),
    h("p", "quiet", "Run ", command, " where the gateway runs. Open the link that it prints, or paste it here."),
    problem && note("bad", problem),
    form(field("Link or token", token), "Log in", submit),
  );
  return h("main", "gate", brand(), panel);
}
