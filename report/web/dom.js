// Builds elements. Text only ever becomes text nodes and attributes, never markup.

import { count } from "uvmprof/format.js";
import { TERMS } from "uvmprof/terms.js";

const FIRST_ROWS = 10;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  fill(made, children);
  return made;
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Child[]} children */
export function svgElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  fill(made, children);
  return made;
}

/** @param {Element} parent @param {Child[]} children */
export function fill(parent, children) {
  parent.replaceChildren(...children.flatMap((child) => child || []));
}

/** @param {string} label @param {() => void} action @param {Record<string, string>} [attributes] */
export function button(label, action, attributes = {}) {
  const made = element("button", { type: "button", ...attributes }, label);
  made.addEventListener("click", action);
  return made;
}

/**
 * Buttons of which one is pressed.
 * @template {string} T
 * @param {string} label @param {import("uvmprof/state.js").Choice<T>} choice @param {[T, string][]} options
 */
export function switcher(label, choice, options) {
  const buttons = options.map(([value, name]) => {
    const made = button(name, () => choice.set(value), { title: TERMS[name] ?? "" });
    choice.watch((chosen) => made.setAttribute("aria-pressed", String(chosen === value)));
    return made;
  });
  return element("span", { class: "switcher", role: "group", "aria-label": label }, label, ...buttons);
}

/** A word, with its meaning if it needs one. @param {string} word */
export function term(word) {
  const meaning = TERMS[word];
  return meaning ? element("abbr", { title: meaning }, word) : word;
}

/** Code, with a button that copies it. @param {HTMLElement} source */
export function copyable(source) {
  const copy = button("Copy", async () => {
    getSelection()?.selectAllChildren(source);
    const written = navigator.clipboard?.writeText(source.textContent ?? "") ?? Promise.reject();
    copy.textContent = await written.then(
      () => "Copied",
      () => "Press Ctrl+C",
    );
  });
  copy.addEventListener("blur", () => copy.replaceChildren("Copy"));
  return element("div", { class: "copyable" }, source, copy);
}

/** @param {Child[]} children */
export const note = (...children) => element("p", { class: "note" }, ...children);

/** @param {string} text @param {string | null} [badge] */
export const title = (text, badge) => element("h3", {}, text, badge && element("span", { class: "badge" }, badge));

/** @param {string} id @param {Child[]} children */
export const card = (id, ...children) => element("div", { id, class: "card" }, ...children);

/** @param {string} id @param {Child[]} children */
export const wideCard = (id, ...children) => element("div", { id, class: "card wide" }, ...children);

/** Nothing, if it has no card. @param {string} id @param {string} name @param {Child[]} cards */
export function section(id, name, ...cards) {
  const grid = element("div", { class: "cards" }, ...cards);
  return grid.hasChildNodes() ? element("section", { id }, element("h2", {}, name), grid) : null;
}

/** A long name is cut short, and is whole in its tooltip. @param {string} text */
export const clipped = (text) => element("span", { class: "clipped", title: text }, text);

/**
 * Columns after the first `textColumns` hold numbers. Further rows come on request.
 * @template Row
 * @param {Row[]} rows @param {number} textColumns @param {Record<string, (row: Row) => Child>} columns
 */
export function table(rows, textColumns, columns, firstRows = FIRST_ROWS) {
  /** @param {number} index */
  const kind = (index) => ({ class: index < textColumns ? "text" : "number" });
  const names = Object.keys(columns).map((name, index) => element("th", { scope: "col", ...kind(index) }, term(name)));
  const body = element("tbody");
  /** @param {number} more */
  const show = (more) => {
    for (const row of rows.slice(body.rows.length, body.rows.length + more)) {
      const cells = Object.values(columns).map((cell, index) => element("td", kind(index), cell(row)));
      body.append(element("tr", {}, ...cells));
    }
    const left = rows.length - body.rows.length;
    showMore.textContent = `Show more (${count(left)} left)`;
    showMore.hidden = left === 0;
  };
  const showMore = button("", () => show(Math.max(100, body.rows.length)), { class: "more" });
  show(rows.length > firstRows * 1.7 ? firstRows : rows.length);
  const head = element("thead", {}, element("tr", {}, ...names));
  return element("div", {}, element("table", {}, head, body), showMore);
}

/** @param {number} shown @param {number | undefined} all */
export const cutShort = (shown, all) =>
  all !== undefined && note(`These are ${count(shown)} of ${count(all)}; --format json has them all.`);
