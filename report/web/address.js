// Keeps the view in the page's address, as `#section&zoom=0,900&colour=holder`, so that a reload or a
// colleague gets the same.

const DELAY_MS = 150;

/** @typedef {{read: () => string | null, write: (text: string | null) => void}} Part */

/** @type {Map<string, Part>} */
const parts = new Map();
let [section, timer, isLive] = ["", 0, false];

function store() {
  const pairs = [...parts].flatMap(([name, { read }]) => (read() === null ? [] : `&${name}=${read()}`));
  const hash = section + pairs.join("");
  // A page in a notebook has no address of its own.
  if (location.protocol !== "about:") history.replaceState(null, "", `#${hash}`);
}

/**
 * `read` gives null for the default. `write` may get any text, and then takes the default.
 * @param {string} name @param {{watch: (watcher: () => void) => void}} choice @param {Part["read"]} read @param {Part["write"]} write
 */
export function keepInAddress(name, choice, read, write) {
  parts.set(name, { read, write });
  choice.watch(() => {
    clearTimeout(timer);
    if (isLive) timer = window.setTimeout(store, DELAY_MS);
  });
}

/** Two ascending numbers. @param {string | null} text @returns {Span | null} */
export function spanFrom(text) {
  const [start, end] = (text ?? "").split(",").map(Number);
  return Number.isFinite(start + end) && start < end ? { start, end } : null;
}

/** Scrolls to a part of the page, and takes the keyboard's focus along. @param {string} id */
export function jumpTo(id) {
  const target = document.getElementById(id);
  if (!target) return;
  section = id;
  if (!target.hasAttribute("tabindex")) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
  store();
}

function restore() {
  const [first, ...rest] = location.hash.slice(1).split("&");
  const values = new URLSearchParams(rest.join("&"));
  for (const [name, { write }] of parts) write(values.get(name));
  jumpTo(first);
}

/** Once the page is whole. */
export function followAddress() {
  restore();
  isLive = true;
  addEventListener("hashchange", restore);
  addEventListener("click", (event) => {
    const link = event.target instanceof Element && event.target.closest("a[href^='#']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    jumpTo(link.getAttribute("href")?.slice(1) ?? "");
  });
}
