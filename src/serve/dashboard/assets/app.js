// Logs in, draws the frame, and shows the page that the address names.

import { ApiError, get, send } from "./api.js";
import { chat } from "./chat.js";
import { conversations } from "./conversations.js";
import { fill, h } from "./dom.js";
import { spoken } from "./format.js";
import { icon } from "./icons.js";
import { jobs } from "./jobs.js";
import { brand, login } from "./login.js";
import { logs } from "./logs.js";
import { memory } from "./memory.js";
import { overview } from "./overview.js";
import { people } from "./people.js";
import { settings } from "./settings.js";
import { setup } from "./setup.js";
import { skills } from "./skills.js";
import { button, iconButton, messageOf } from "./widgets.js";

/**
 * @typedef {object} Route `#/page/id?query`
 * @property {string} id Empty if there is none.
 * @property {URLSearchParams} query
 * @property {AbortSignal} left Fires when another page opens.
 */

const PAGES = { chat, overview, conversations, jobs, people, memory, skills, settings, logs };
const NAMES = /** @type {(keyof typeof PAGES)[]} */ (Object.keys(PAGES));

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
const main = h("main", { tabindex: -1 });
const links = NAMES.map((name) => h("a", { href: `#/${name}`, click: reopen }, icon(name), spoken(name)));
const menu = iconButton("menu", "Menu", () => menu.setAttribute("aria-expanded", String(menu.ariaExpanded !== "true")));
const footer = h(
  "footer",
  {},
  button([icon("leave"), "Log out"], logOut, "bare"),
  iconButton("theme", "Light or dark", flipTheme),
);
const frame = h(
  "div",
  "frame",
  button("Skip to the page", () => main.focus(), "skip"),
  h("div", "side", h("header", {}, brand(), menu), h("nav", { "aria-label": "Pages" }, links, footer)),
  main,
);
let open = new AbortController();
let admitted = false;

/** @param {Event} event A link to the open page changes no address, but should still close the menu. */
function reopen(event) {
  if (event.currentTarget instanceof HTMLAnchorElement && event.currentTarget.hash === location.hash) show();
}

function flipTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
  localStorage.setItem("theme", dataset.theme);
}

async function logOut() {
  await send("DELETE", "login");
  askToLogIn();
}

function leavePage() {
  open.abort();
  open = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

function askToLogIn(problem = "") {
  admitted = false;
  leavePage();
  document.title = "Log in · petasos";
  fill(root, login(problem, enter));
  root.querySelector("input")?.focus();
}

function show() {
  leavePage();
  const [, wanted, escaped = "", query] = /^#\/(\w*)\/?([^?]*)\??(.*)/.exec(location.hash) ?? [];
  // Unlike decodeURIComponent, this takes a broken escape.
  const id = new URLSearchParams(`id=${escaped}`).get("id") ?? "";
  const route = { id, query: new URLSearchParams(query), left: open.signal };
  if (wanted === "setup") {
    document.title = "Set-up · petasos";
    return fill(root, setup(route));
  }
  const name = NAMES.find((known) => known === wanted) ?? "chat";
  document.title = `${spoken(name)} · petasos`;
  for (const link of links) link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  menu.ariaExpanded = "false";
  if (!frame.isConnected) fill(root, frame);
  fill(main, PAGES[name](route));
  main.scrollTo(0, 0);
  main.focus();
}

async function enter() {
  const { model } = await get("setup");
  admitted = true;
  if (!model) history.replaceState(null, "", "#/setup");
  show();
}

async function arrive() {
  const token = /^#token=(.+)/.exec(location.hash)?.[1];
  if (admitted && !token) return show();
  // The token must not stay in the address bar, where it would be bookmarked or shown.
  if (token) history.replaceState(null, "", "#/chat");
  try {
    if (token) await send("POST", "login", { token });
    await enter();
  } catch (error) {
    askToLogIn(!token && error instanceof ApiError && error.status === 401 ? "" : messageOf(error));
  }
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
window.addEventListener("hashchange", arrive);
window.addEventListener("loggedout", () => admitted && askToLogIn("The log-in has ended. Log in again."));
arrive();
