// What the reader has chosen, shared by the parts of the page.

import { keepInAddress, spanFrom } from "uvmprof/address.js";
import { accesses, data, lanes } from "uvmprof/data.js";

/** @template T */
export class Choice {
  /** @type {((value: T) => void)[]} */
  #watchers = [];

  /** @param {T} value */
  constructor(value) {
    this.value = value;
  }

  /** @param {T} value */
  set(value) {
    this.value = value;
    for (const watcher of this.#watchers) watcher(value);
  }

  /** Calls it now, and after each change. @param {(value: T) => void} watcher */
  watch(watcher) {
    this.#watchers.push(watcher);
    watcher(this.value);
  }
}

const SHORTEST_NS = 20;

/** @param {Times[]} lists @returns {Span | null} */
function extent(lists) {
  const filled = lists.filter((it) => it.start.length > 0);
  if (filled.length === 0) return null;
  return {
    start: filled.reduce((least, it) => Math.min(least, it.start[0]), Infinity),
    end: filled.reduce((most, it) => Math.max(most, it.reach[it.reach.length - 1]), 0),
  };
}

/** @type {Span} */
export const wholeRun = { start: 0, end: Math.max(data.end ?? 0, extent([...lanes, accesses])?.end ?? 0, SHORTEST_NS) };

/** Start-up can take far longer than the work, so the page opens on the work. */
export const work = extent(lanes.filter((it) => ["stream", "migrations", "faults"].includes(it.kind))) ?? wholeRun;

export const zoom = new Choice(wholeRun);
export const selection = new Choice(/** @type {Span | null} */ (null));
export const dragMode = new Choice(/** @type {"select" | "zoom" | "pan"} */ ("select"));
/** Makes what the panel beside the plots shows, anew for each selection. */
export const details = new Choice(/** @type {(() => Child[]) | null} */ (null));

/** Keeps within the run. @param {Span} span @param {number} [margin] for each side, as a fraction */
export function zoomTo({ start, end }, margin = 0) {
  const length = Math.min(wholeRun.end, Math.max(SHORTEST_NS, (end - start) * (1 + 2 * margin)));
  const first = Math.max(0, Math.min(wholeRun.end - length, (start + end - length) / 2));
  zoom.set({ start: first, end: first + length });
}

/** @param {number} factor @param {number} [pivot] the time that stays in place */
export function zoomBy(factor, pivot = (zoom.value.start + zoom.value.end) / 2) {
  const { start, end } = zoom.value;
  zoomTo({ start: pivot - (pivot - start) * factor, end: pivot + (end - pivot) * factor });
}

/** @param {number} widths */
export function panBy(widths) {
  const { start, end } = zoom.value;
  const shift = (end - start) * widths;
  zoomTo({ start: start + shift, end: end + shift });
}

/** Pans only if it is out of sight. @param {Span} span */
export function bringIntoView(span) {
  const { start, end } = zoom.value;
  if (span.end < start || span.start > end) panBy((span.start - start) / (end - start) - 0.4);
}

/** @param {Span} span */
export function select({ start, end }) {
  const first = Math.max(0, Math.floor(Math.min(start, end)));
  selection.set({ start: first, end: Math.max(first + 1, Math.ceil(Math.max(start, end))) });
}

zoomTo(work, 0.02);

const firstView = zoom.value;

/** @param {Span | null} span */
const spelled = (span) => span && `${Math.round(span.start)},${Math.round(span.end)}`;

keepInAddress(
  "zoom",
  zoom,
  () => (spelled(zoom.value) === spelled(firstView) ? null : spelled(zoom.value)),
  (text) => zoomTo(spanFrom(text) ?? firstView),
);
keepInAddress(
  "select",
  selection,
  () => spelled(selection.value),
  (text) => selection.set(spanFrom(text)),
);
