// Turns the Markdown that models write into elements. HTML stays text, and an image becomes a link, so
// nothing in a message can run or make the browser fetch anything.

import { h, outsideLink } from "./dom.js";
import { copyButton } from "./widgets.js";

/** Quotes, lists and emphasis that nest deeper are shown as they were written. */
const DEEPEST = 8;
/** A longer text is shown as it was written. */
const LONGEST = 200_000;

const FENCE = /^\s*(`{3,}|~{3,})[^`]*$/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)$/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +/;

// Every span has a greatest length, so that unclosed marks cannot make the search quadratic.
const SPAN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<!`)(?<ticks>`{1,3})(?!`)(?<code>.{1,1000}?)(?<!`)\k<ticks>(?!`)/,
    /(?<image>!?)\[(?<label>[^[\]]{0,500})\]\((?<target>(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"]{0,200}")?\)/,
    /<(?<angled>(?:https?:\/\/|mailto:)[^\s<>]{1,2000})>/,
    /(?<bare>https?:\/\/(?:[^\s<>()]|\([^\s<>()]{0,200}\)){0,2000}(?:[^\s<>().,;:!?"'*_\]]|\([^\s<>()]{0,200}\)))/,
    /(?<two>\*\*|(?<!\w)__)(?=\S)(?<strong>(?:(?!\s\*\*\S).){1,1000}?)(?<=\S)\k<two>(?!\*)/,
    /\*(?=[^\s*])(?<starred>(?:[^*]|\*\*[^*]{1,200}\*\*){1,1000}?)(?<=\S)\*(?!\*)/,
    /(?<!\w)_(?=\S)(?<underscored>[^_]{1,1000})(?<=\S)_(?!\w)/,
    /~~(?<struck>[^~]{1,1000})~~/,
  ]
    .map((part) => part.source)
    .join("|"),
  "gs",
);

/**
 * @param {string} text
 * @param {number} depth
 * @returns {(Node | string)[]}
 */
function inline(text, depth) {
  if (depth > DEEPEST) return [text];
  const parts = [];
  let done = 0;
  for (const found of text.matchAll(SPAN)) {
    parts.push(text.slice(done, found.index), span(found.groups ?? {}, depth + 1));
    done = found.index + found[0].length;
  }
  parts.push(text.slice(done));
  return parts;
}

/**
 * @param {Record<string, string | undefined>} found
 * @param {number} depth
 */
function span(found, depth) {
  const { escaped, code, image, label, target, angled, bare, strong, starred, underscored, struck } = found;
  if (escaped) return escaped;
  if (code) return h("code", {}, code);
  if (target) return outsideLink(target, image && "Image: ", linkLabel(label || target, depth));
  const address = angled ?? bare;
  if (address) return outsideLink(address, address);
  if (strong) return h("strong", {}, inline(strong, depth));
  if (struck) return h("del", {}, inline(struck, depth));
  return h("em", {}, inline(starred ?? underscored ?? "", depth));
}

/** @type {(label: string, depth: number) => (Node | string)[]} A link cannot hold another. */
const linkLabel = (label, depth) => (/:\/\/|mailto:/.test(label) ? [label] : inline(label, depth));

/** @param {string} line */
const indentOf = (line) => line.length - line.trimStart().length;

/** @param {string} row */
function cells(row) {
  const inner = row.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

/** Reads blocks from lines, front to back. */
class Blocks {
  /**
   * @param {string[]} lines
   * @param {number} depth
   */
  constructor(lines, depth) {
    this.lines = lines;
    this.depth = depth;
    this.at = 0;
  }

  /** @returns {HTMLElement[]} */
  all() {
    if (this.depth > DEEPEST) return [h("p", {}, this.lines.join("\n"))];
    const blocks = [];
    while (this.at < this.lines.length) {
      if (this.line().trim()) blocks.push(this.block());
      else this.at += 1;
    }
    return blocks;
  }

  line(ahead = 0) {
    return this.lines[this.at + ahead] ?? "";
  }

  take() {
    return this.lines[this.at++] ?? "";
  }

  /** @param {(line: string) => unknown} belongs */
  takeWhile(belongs) {
    const start = this.at;
    while (this.at < this.lines.length && belongs(this.line())) this.at += 1;
    return this.lines.slice(start, this.at);
  }

  block() {
    const line = this.line();
    if (FENCE.test(line)) return this.code();
    if (HEADING.test(line)) return this.heading();
    if (RULE.test(line)) {
      this.take();
      return h("hr");
    }
    if (QUOTE.test(line)) {
      const quoted = this.takeWhile((next) => QUOTE.test(next)).map((next) => next.replace(QUOTE, ""));
      return h("blockquote", {}, new Blocks(quoted, this.depth + 1).all());
    }
    if (ITEM.test(line)) return this.list();
    if (this.atTable()) return this.table();
    this.take();
    return h("p", {}, inline([line, ...this.takeWhile(() => this.inParagraph())].join("\n").trim(), 0));
  }

  inParagraph() {
    const line = this.line();
    return line.trim() && ![FENCE, HEADING, RULE, QUOTE, ITEM].some((start) => start.test(line)) && !this.atTable();
  }

  atTable() {
    const rule = this.line(1);
    return this.line().includes("|") && rule.includes("|") && cells(rule).every((cell) => /^:?-+:?$/.test(cell));
  }

  /** An open fence runs to the end, as it does while an answer streams. */
  code() {
    const opening = this.take();
    const [, fence = ""] = FENCE.exec(opening) ?? [];
    const lines = this.takeWhile((line) => !(line.trim().startsWith(fence) && /^(`+|~+)$/.test(line.trim())));
    this.take();
    const code = lines.map((line) => line.slice(Math.min(indentOf(opening), indentOf(line)))).join("\n");
    const caption = h("figcaption", {}, copyButton(code));
    return h("figure", "code", caption, h("pre", { tabindex: 0 }, h("code", {}, code)));
  }

  heading() {
    const [, marks = "", text = ""] = HEADING.exec(this.take()) ?? [];
    // The page's own headings rank above a message's.
    return h(marks.length < 3 ? "h3" : "h4", {}, inline(text, 0));
  }

  list() {
    const first = Number.parseInt(this.line(), 10);
    const numbered = !Number.isNaN(first);
    const list = numbered ? h("ol", { start: first }) : h("ul");
    while (ITEM.test(this.line()) && /^ *\d/.test(this.line()) === numbered) list.append(this.item());
    return list;
  }

  item() {
    const line = this.take();
    const width = ITEM.exec(line)?.[0].length ?? 0;
    const rest = this.takeWhile((next) => !next.trim() || indentOf(next) >= indentOf(line) + 2);
    const first = line
      .slice(width)
      .replace(/^\[ \] /, "☐ ")
      .replace(/^\[x\] /i, "☑ ");
    const lines = [first, ...rest.map((next) => next.slice(Math.min(width, indentOf(next))))];
    return h("li", {}, new Blocks(lines, this.depth + 1).all());
  }

  table() {
    const head = this.take();
    const sides = cells(this.take()).map((rule) => (/^:-+:$/.test(rule) ? "middle" : rule.endsWith(":") && "end"));
    /** @type {(tag: "th" | "td", line: string) => HTMLElement} */
    const row = (tag, line) =>
      h(
        "tr",
        {},
        cells(line).map((cell, column) => h(tag, { class: sides[column] }, inline(cell, 0))),
      );
    const body = this.takeWhile((line) => line.includes("|")).map((line) => row("td", line));
    const table = h("table", {}, h("thead", {}, row("th", head)), h("tbody", {}, body));
    return h("div", { class: "scrolls", tabindex: 0 }, table);
  }
}

/** @param {string} text */
export function markdown(text) {
  const lines = text.split(/\r?\n/);
  return h("div", "prose", text.length > LONGEST ? h("p", {}, text) : new Blocks(lines, 0).all());
}
