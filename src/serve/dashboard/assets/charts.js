// Bar charts by day.

import { fill, h, svg } from "./dom.js";

/**
 * @typedef {object} Bar
 * @property {string} day
 * @property {number} value
 * @property {number} [whole] Drawn faintly behind the value.
 * @property {string} reading The bar in words.
 */

/** @param {string} day */
const dayName = (day) => new Date(`${day}T12:00`).toLocaleDateString(undefined, { month: "short", day: "numeric" });

/**
 * Pointing at a bar, or the arrow keys, put its reading in place of the summary.
 * @param {string} title
 * @param {string} summary
 * @param {Bar[]} bars
 * @param {(value: number) => string} format
 */
export function barChart(title, summary, bars, format) {
  const top = Math.max(...bars.map((bar) => bar.whole ?? bar.value)) || 1;
  const caption = h("p", { class: "small", role: "status" }, summary);
  let chosen = -1;
  /** @type {(at: number, value: number, kind: string) => SVGElement} */
  const rectangle = (at, value, kind) => {
    const height = value > 0 ? Math.max(1, (value / top) * 100) : 0;
    const [x, width] = [at + 0.16, 0.68].map((share) => `${(share / bars.length) * 100}%`);
    return svg("rect", { class: kind, x, width, y: `${100 - height}%`, height: `${height}%`, rx: 2 });
  };
  const columns = bars.map((bar, at) =>
    svg(
      "g",
      { pointerenter: () => choose(at) },
      rectangle(at, top, "slot"),
      rectangle(at, bar.whole ?? 0, "whole"),
      rectangle(at, bar.value, "value"),
    ),
  );
  /** @param {number} at */
  function choose(at) {
    columns[chosen]?.classList.remove("chosen");
    columns[at]?.classList.add("chosen");
    chosen = at;
    const bar = bars[at];
    fill(caption, bar ? `${dayName(bar.day)}: ${bar.reading}` : summary);
  }
  const label = `${title} by day. The arrow keys read each day.`;
  const reset = () => choose(-1);
  const plot = svg("svg", { role: "img", tabindex: 0, "aria-label": label, pointerleave: reset, blur: reset }, columns);
  plot.addEventListener("keydown", ({ key }) => {
    if (key === "ArrowLeft") choose(chosen > 0 ? chosen - 1 : bars.length - 1);
    if (key === "ArrowRight") choose((chosen + 1) % bars.length);
  });
  const ends = [bars[0], bars.at(-1)].map((bar) => h("span", {}, bar && dayName(bar.day)));
  const scale = h("div", "scale small", format(top));
  return h("section", "card padded chart", h("h2", {}, title), caption, scale, plot, h("div", "axis small", ends));
}
