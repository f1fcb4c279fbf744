// Line icons on a grid of 24, in the colour of the text around them.

import { svg } from "./dom.js";

const RING = "M3 12a9 9 0 1 0 18 0 9 9 0 1 0-18 0";
const PATHS = {
  alert: `${RING}M12 7.5v5.5M12 16.4v.1`,
  back: "M14 6l-6 6 6 6",
  chat: "M7 4h10a4 4 0 0 1 4 4v5a4 4 0 0 1-4 4h-5l-5 4v-4a4 4 0 0 1-4-4V8a4 4 0 0 1 4-4z",
  check: "M5 12.5l4.5 4.5L19 7.5",
  clip: "M17 7v9a5 5 0 0 1-10 0V6.3a3.3 3.3 0 0 1 6.6 0V16a1.6 1.6 0 0 1-3.2 0V8",
  close: "M6 6l12 12M18 6L6 18",
  conversations: "M4 13l2.5-8h11l2.5 8v6H4zM4 13h5l1 2.5h4l1-2.5h5",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  edit: "M4 20l1-5L16 4l4 4L9 19zM13.5 6.5l4 4",
  jobs: `${RING}M12 7v5l3.5 2`,
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  logs: "M4 6h16M4 10h10M4 14h16M4 18h7",
  memory: "M6.5 4h11v17L12 17l-5.5 4z",
  menu: "M4 7h16M4 12h16M4 17h16",
  next: "M10 6l6 6-6 6",
  overview: "M5 20v-7M12 20V4M19 20V9",
  people: "M5.5 8a3.5 3.5 0 1 0 7 0 3.5 3.5 0 1 0-7 0M3 20c0-7 12-7 12 0M16 5c3 1 3 5 0 6M18 15c2 1 3 3 3 5",
  plus: "M12 5v14M5 12h14",
  remove: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  search: "M4 10.5a6.5 6.5 0 1 0 13 0 6.5 6.5 0 1 0-13 0M15.5 15.5L20 20",
  send: "M12 19V5M6 11l6-6 6 6",
  settings: "M4 8h9M19 8h1M4 16h1M11 16h9M13 8a3 3 0 1 0 6 0 3 3 0 1 0-6 0M5 16a3 3 0 1 0 6 0 3 3 0 1 0-6 0",
  shield: "M12 3l8 3c0 8-2 12-8 15-6-3-8-7-8-15zM12 8v4M12 15.4v.1",
  skills: "M12 3c1 6 3 8 9 9-6 1-8 3-9 9-1-6-3-8-9-9 6-1 8-3 9-9z",
  stop: "M7 7h10v10H7z",
  theme: "M20 14.5A8.5 8.5 0 1 1 9.5 4 7.5 7.5 0 0 0 20 14.5z",
  tool: "M5 7l5 5-5 5M13 17h6",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
