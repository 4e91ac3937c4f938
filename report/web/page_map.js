// The map of pages by time: its labels and legend, and how the reader picks a page.

import { jumpTo, keepInAddress, spanFrom } from "uvmprof/address.js";
import { resolved, swatch } from "uvmprof/colours.js";
import { accesses, cellAt, data, holders, report, rowEdges } from "uvmprof/data.js";
import { button, element, fill, note, switcher, title } from "uvmprof/dom.js";
import { agentName, count } from "uvmprof/format.js";
import {
  bandEdges,
  bandName,
  bands,
  bandsInSight,
  levelAt,
  levelOf,
  PAGES_PER_PROCESS,
  pageAt,
  pageTicks,
  pixelOf,
  positionAt,
} from "uvmprof/map_layout.js";
import { KEYS, mapImage, paintSharedMarks, sharedLines } from "uvmprof/map_paint.js";
import { sharing } from "uvmprof/matrix.js";
import { Choice, details } from "uvmprof/state.js";
import { describeSharing, eachMarkOn, roleOf, story } from "uvmprof/story.js";
import { TimePlot } from "uvmprof/time_plot.js";

const INFERRED = report.coverage.inferred_launches > 0 ? ", partly inferred" : "";
const ACCESS_SOURCE = (report.virtual ? "on virtual GPUs" : "measured") + INFERRED;

/** @typedef {import("uvmprof/map_paint.js").Colouring} Colouring */

const LABEL_PIXELS = 12;
const NEAR_PIXELS = 2;
const MAX_LINES = 8;
const HEIGHT = Math.min(460, 260 + 20 * bands.length);

/** @type {[Colouring, string][]} */
const colourings = [];
if (accesses.start.length > 0) colourings.push(["gpu", "GPU"], ["sharing", "Sharing"], ["kind", "Read or write"]);
if (holders.start.length > 0) colourings.push(["holder", "Holder"]);

const colouring = new Choice(colourings[0]?.[0] ?? "gpu");
/** The code of the one key that is shown, or 0 for all. */
const only = new Choice(0);
const legend = element("div", { class: "legend" });
const scratch = element("canvas");
/** @type {number | null} */
let picked = null;
const tell = () => story(picked ?? 0);

/** The page under the pointer, or a shared one that is too thin to hit. @param {number} y @param {Viewport} view */
function positionNear(y, view) {
  const position = positionAt(levelAt(y, view));
  const pixels = pixelOf(levelOf(position + 1), view) - pixelOf(levelOf(position), view);
  if (pixels > NEAR_PIXELS) return position;
  if (!data.map.matrices && sharing.value.rows.shared[cellAt(rowEdges, position)] > 0) return position;
  const rows = sharedLines(view).rows;
  const row = [0, -1, 1].map((offset) => rows[Math.floor(y) + offset]).find((it) => it >= 0);
  return row === undefined ? position : rowEdges[row] + data.map.rows.first_shared[row];
}

/** @param {number} position */
function pick(position) {
  picked = position;
  details.set(tell);
  const [{ top, bottom }, level] = [plot.view, levelOf(position + 0.5)];
  if (level < top || level > bottom) plot.zoomRows(level - (bottom - top) / 2, level + (bottom - top) / 2);
  plot.redraw();
}

/** To the next row of pages, or the next shared one. @param {number} step @param {boolean} onlyShared */
function move(step, onlyShared) {
  const { shared } = sharing.value.rows;
  let row = picked === null ? 0 : cellAt(rowEdges, picked) + step;
  while (onlyShared && shared[row] === 0) row += step;
  if (shared[row] !== undefined) pick(rowEdges[row] + data.map.rows.first_shared[row]);
}

/** About the picked page, if there is one. @param {number} factor */
function zoomPages(factor) {
  const { top, bottom } = plot.view;
  const pivot = picked === null ? (top + bottom) / 2 : levelOf(picked + 0.5);
  plot.zoomRows(pivot - (pivot - top) * factor, pivot + (bottom - pivot) * factor);
}

/** @type {Record<string, ((event: KeyboardEvent) => void) | undefined>} */
const PRESSES = {
  ArrowUp: (event) => move(-1, event.shiftKey),
  ArrowDown: (event) => move(1, event.shiftKey),
  "+": () => zoomPages(0.5),
  "=": () => zoomPages(0.5),
  "-": () => zoomPages(2),
};

/** @param {Uint8Array} occurs */
function showLegend(occurs) {
  const state = `${colouring.value} ${only.value} ${only.value ? "" : occurs}`;
  if (legend.dataset.state === state) return;
  const hadFocus = legend.contains(document.activeElement);
  const keys = KEYS[colouring.value].map(({ name, colour }, index) => {
    const isOnly = only.value === index + 1;
    if (!isOnly && (only.value || !occurs[index + 1])) return null;
    const key = button(isOnly ? `only ${name} ✕` : name, () => only.set(isOnly ? 0 : index + 1), {
      title: "Show only this",
    });
    key.prepend(swatch(colour));
    return key;
  });
  const isHatched = colouring.value === "holder" && !only.value;
  fill(legend, [
    ...keys,
    isHatched && element("span", {}, swatch("var(--card)", "hatched"), "several holders in one pixel"),
  ]);
  legend.dataset.state = state;
  if (hadFocus) legend.querySelector("button")?.focus();
}

/** @param {CanvasRenderingContext2D} canvas @param {Viewport} view */
function paint(canvas, view) {
  const { image, occurs } = mapImage(view, colouring.value, only.value);
  Object.assign(scratch, { width: image.width, height: image.height }).getContext("2d")?.putImageData(image, 0, 0);
  canvas.imageSmoothingEnabled = false;
  // Under the marks, which they must not hide.
  canvas.fillStyle = resolved("var(--line)");
  for (const { top } of bandsInSight(view, 4)) canvas.fillRect(0, Math.round(top), view.width, 1);
  canvas.drawImage(scratch, 0, 0);
  paintSharedMarks(canvas, view);
  if (picked !== null) {
    const [top, bottom] = [picked, picked + 1].map((position) => pixelOf(levelOf(position), view));
    Object.assign(canvas, { strokeStyle: resolved("var(--ink)"), lineWidth: 1 });
    canvas.strokeRect(0.5, Math.round(top) - 1.5, view.width - 1, Math.max(1, Math.round(bottom - top)) + 3);
  }
  showLegend(occurs);
  const labels = bandsInSight(view, 1).map(({ band, top, bottom }) => {
    const style = `top: ${top}px; height: ${bottom - top}px`;
    const name = bottom - top >= LABEL_PIXELS && element("span", {}, bandName(band));
    const site = bottom - top >= 3 * LABEL_PIXELS && band.site && element("small", {}, band.site.split(" < ").pop());
    return element("div", { class: "band", style, title: `${bandName(band)} ${band.site ?? ""}` }, name, site);
  });
  fill(plot.labels, labels);
}

const plot = new TimePlot("map", "Pages by time. The keys are listed below the plots.", {
  height: () => HEIGHT,
  ticks: pageTicks,
  hasEpochs: true,
  paint,
  describe(x, y, view) {
    const position = positionNear(y, view);
    const { band, offset, address } = pageAt(position);
    const [now, events] = [{ start: view.time(x - 1), end: view.time(x + 1) }, new Set()];
    eachMarkOn(position, now, (marks, mark) => events.add(`${roleOf(marks, mark)}: ${agentName(marks.agent[mark])}`));
    return [`${bandName(band)}, page ${count(offset)}`, address, describeSharing(position), ...events]
      .filter(Boolean)
      .slice(0, MAX_LINES);
  },
  click: (_, y, view) => pick(positionNear(y, view)),
  press(event) {
    if (event.key === "0") showAllPages();
    PRESSES[event.key]?.(event);
    return event.key in PRESSES;
  },
});

export const showAllPages = () => plot.zoomRows(0, 1);

/** Picks the page at an address, and scrolls to the map. @param {number | null} allocation @param {string} address */
export function showPage(allocation, address) {
  const page = Number(BigInt(address) / BigInt(report.page_bytes));
  /** @param {Band} band */
  const offsetIn = (band) => page - (band.first_page % PAGES_PER_PROCESS);
  const holding = bands.filter((it) => offsetIn(it) >= 0 && offsetIn(it) < it.to - it.from);
  // A page with several allocations is drawn once, under one of them.
  const band = holding.findLast((it) => it.allocation === allocation) ?? holding[0];
  if (!band) return;
  pick(band.from + offsetIn(band));
  jumpTo("explorer");
  plot.frame.focus({ preventScroll: true });
}

/** Zooms the map to the bands of some allocations. @param {number[]} allocations @param {Colouring} chosen */
export function showBands(allocations, chosen) {
  const own = bands.flatMap((it, index) => (allocations.includes(it.allocation ?? -1) ? index : []));
  if (own.length > 0) plot.zoomRows(bandEdges[own[0]], bandEdges[own[own.length - 1] + 1]);
  if (colourings.some(([it]) => it === chosen)) colouring.set(chosen);
}

function caveats() {
  const marks = colouring.value === "holder" ? holders : accesses;
  const scope =
    marks === holders
      ? "A holder has the page in its own memory. Only managed pages that have been used have one. "
      : "";
  if (!marks.bins) return scope;
  const rows = data.map.matrices || marks === holders ? "rows of several pages and " : "";
  return `${scope}This run is too large to draw exactly: marks are widened to ${rows}${marks.bins.length - 1} bins of time. No shared page is left out. A report of one --range or --allocation has more detail.`;
}

const [heading, reduced] = [element("div"), note()];
colouring.watch((chosen) => {
  only.set(0);
  fill(heading, [title("Pages by time", chosen === "holder" ? data.holder_source : ACCESS_SOURCE)]);
  reduced.textContent = caveats();
});
only.watch(() => plot.redraw());

keepInAddress(
  "colour",
  colouring,
  () => (colouring.value === colourings[0]?.[0] ? null : colouring.value),
  (text) => colouring.set((colourings.find(([it]) => it === text) ?? colourings[0])?.[0] ?? "gpu"),
);
keepInAddress(
  "only",
  only,
  () => (only.value ? String(only.value) : null),
  (text) => only.set(KEYS[colouring.value][Number(text) - 1] ? Number(text) : 0),
);
keepInAddress(
  "page",
  details,
  () => (details.value === tell ? String(picked) : null),
  (text) => {
    const position = Number(text ?? -1);
    picked = Number.isInteger(position) && position >= 0 && position < (bands.at(-1)?.to ?? 0) ? position : null;
    if (picked !== null || details.value === tell) details.set(picked === null ? null : tell);
  },
);
keepInAddress(
  "rows",
  plot.rows,
  () => (plot.view.bottom - plot.view.top < 1 ? `${plot.view.top},${plot.view.bottom}` : null),
  (text) => plot.zoomRows(spanFrom(text)?.start ?? 0, spanFrom(text)?.end ?? 1),
);

export const pageMap =
  colourings.length > 0
    ? [
        element("div", { class: "bar" }, heading, switcher("Colour by", colouring, colourings), legend),
        plot.frame,
        reduced,
      ]
    : [];
