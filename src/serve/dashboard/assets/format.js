// Times, numbers and names as people read them.

import { h } from "./dom.js";

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
];
const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {string | number} time RFC 3339, or Unix seconds. */
const dateOf = (time) => new Date(typeof time === "number" ? time * 1000 : time);

/**
 * "5 minutes ago" or "in 2 hours", with the exact time as its tooltip.
 * @param {string | number} time
 */
export function when(time) {
  const date = dateOf(time);
  const seconds = (date.getTime() - Date.now()) / 1000;
  const unit = UNITS.find(([, length]) => Math.abs(seconds) >= length);
  let words = seconds > 5 ? "in a moment" : "just now";
  if (Math.abs(seconds) > 14 * 86_400) words = date.toLocaleDateString(undefined, { dateStyle: "medium" });
  else if (unit) words = relative.format(Math.round(seconds / unit[1]), unit[0]);
  return h("time", { datetime: date.toISOString(), title: moment(time) }, words);
}

/** @param {string | number} time */
export const moment = (time) => dateOf(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

/**
 * @param {string} start
 * @param {string} end
 */
export function took(start, end) {
  const seconds = (Date.parse(end) - Date.parse(start)) / 1000;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

/** @param {number} number */
export const short = (number) => compact.format(number);

/**
 * @param {number} number
 * @param {string} noun
 */
export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} amount */
export const dollars = (amount) => `$${amount.toFixed(amount > 0 && amount < 0.01 ? 4 : 2)}`;

/**
 * `out_of_steps` as "Out of steps".
 * @param {string} name
 */
export function spoken(name) {
  const words = name.replaceAll("_", " ").replace(/^(api|cli|acp)\b/, (initials) => initials.toUpperCase());
  return words.charAt(0).toUpperCase() + words.slice(1);
}
