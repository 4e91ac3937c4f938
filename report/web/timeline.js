// The timeline: what a point on it means, and how the reader moves among its bars.

import { keepInAddress } from "uvmprof/address.js";
import { agentColour, swatch } from "uvmprof/colours.js";
import { clock, countBelow, data, eachWithin, lanes, processName } from "uvmprof/data.js";
import { button, element, fill, note, title } from "uvmprof/dom.js";
import { agentName, bytes, counted, duration, moment, percent } from "uvmprof/format.js";
import { bringIntoView, details, select, zoom, zoomTo } from "uvmprof/state.js";
import { TimePlot } from "uvmprof/time_plot.js";
import { COLUMN_PIXELS, columnsOf, isAmount, paintLinks, paintRows } from "uvmprof/timeline_paint.js";
import { placeRows } from "uvmprof/timeline_rows.js";

/** @typedef {import("uvmprof/timeline_rows.js").PlacedRow} PlacedRow */

const NEAR_PIXELS = 3;
const MAX_LINKS = 200;

let rows = placeRows();
/** The bar that was picked, then those that it is linked to. @type {Bar[]} */
let picked = [];
/** What the details show of it. @type {(() => Child[]) | undefined} */
let shown;

/** @param {Bar} bar @returns {Span} */
const spanOf = ({ lane, index }) => ({ start: lane.start[index], end: lane.end[index] });
/** @param {Bar} bar */
const nameOf = ({ lane, index }) => data.timeline.words[lane.word[index]];
/** @param {number} y */
const rowAt = (y) => rows.find((row) => y < row.top + row.height);

/** A call's work, or the call that queued some work. @param {Bar} bar @returns {Bar[]} */
function linksOf({ lane: own, index }) {
  const [call, kind] = [own.call[index], own.kind === "calls" ? "stream" : "calls"];
  const links = [];
  for (const lane of lanes.filter((it) => it.kind === kind)) {
    for (let at = lane.call.indexOf(call); at >= 0; at = lane.call.indexOf(call, at + 1))
      links.push({ lane, index: at });
  }
  return links.slice(0, MAX_LINKS);
}

/** @param {Bar} bar */
function describeBar(bar) {
  const { lane, index } = bar;
  const { start, end } = spanOf(bar);
  const facts = [
    processName(lane.process),
    lane.kind === "stream" && `${agentName(lane.owner)}, ${lane.name}`,
    !Number.isNaN(lane.epoch[index]) && `epoch ${lane.epoch[index]}`,
    lane.amount[index] > 0 && bytes(lane.amount[index]),
    lane.count[index] > 1 && `${counted(lane.count[index], "bar")} joined to save space`,
  ];
  return [nameOf(bar), `${duration(end - start)} from ${moment(start)}`, facts.filter(Boolean).join(", ")].filter(
    Boolean,
  );
}

/** @param {Lane[]} busy @param {number} time */
function describeGap(busy, time) {
  const before = busy.map((lane) => lane.reach[countBelow(lane.start, time) - 1] ?? -Infinity);
  const after = busy.map((lane) => lane.start[countBelow(lane.start, time)] ?? Infinity);
  const gap = Math.min(...after) - Math.max(...before);
  return Number.isFinite(gap) ? `idle for ${duration(gap)}` : "idle";
}

/** @param {PlacedRow} row @param {number} x @param {Viewport} view */
function describeAmounts(row, x, view) {
  const length = view.time(COLUMN_PIXELS) - view.start;
  const lines = row.lanes.flatMap((lane) => {
    const amount = columnsOf(lane, view)[Math.floor(x / COLUMN_PIXELS)];
    if (!(amount > 0)) return [];
    if (lane.kind === "busy")
      return `${lane.name === "both" ? "compute and copy" : lane.name}: ${percent(amount, length)}`;
    return `${lane.name}: ${lane.kind === "faults" ? counted(Math.ceil(amount), "fault") : bytes(amount)}`;
  });
  if (lines.length > 0) return [`${row.group.label}, in these ${duration(length)}`, ...lines];
  return row.lanes[0].kind === "busy" ? [row.group.label, describeGap(row.lanes, view.time(x))] : [];
}

/** The nearest, and of those the one drawn last. @param {Lane[]} among @param {number} time @param {number} reach */
function barNear(among, time, reach) {
  let [found, least] = [/** @type {Bar | null} */ (null), Infinity];
  for (const lane of among.filter((it) => !isAmount(it))) {
    eachWithin(lane, { start: time - reach, end: time + reach }, (index) => {
      const distance = Math.max(0, lane.start[index] - time, time - lane.end[index]);
      if (distance <= least) [found, least] = [{ lane, index }, distance];
    });
  }
  return found;
}

/** @param {number} x @param {number} y @param {Viewport} view */
const barAt = (x, y, view) => barNear(rowAt(y)?.lanes ?? [], view.time(x), view.time(NEAR_PIXELS) - view.start);

/** @param {Bar | null | undefined} bar */
function pick(bar, mayPan = true) {
  if (!bar) return;
  const links = linksOf(bar);
  picked = [bar, ...links];
  const [name, ...facts] = describeBar(bar);
  const isCall = bar.lane.kind === "calls";
  const [call, work] = isCall ? [bar, links[0]] : [links[0], bar];
  const slack = call && work ? spanOf(work).start - spanOf(call).end : 0;
  const both = picked.map(spanOf);
  const all = { start: Math.min(...both.map((it) => it.start)), end: Math.max(...both.map((it) => it.end)) };
  shown = () => [
    title(name, clock),
    ...facts.map((fact) => element("p", {}, fact)),
    slack > 0 && element("p", {}, `The work began ${duration(slack)} after the call returned.`),
    element(
      "p",
      { class: "actions" },
      links[0] && button(`${isCall ? "Go to" : "Queued by"} ${nameOf(links[0])}`, () => pick(links[0])),
      button("Select its span", () => select(spanOf(bar))),
      button("Zoom to it", () => zoomTo(all, 0.15)),
    ),
    links.length > 1 &&
      note(`It queued ${links.length === MAX_LINKS ? "at least " : ""}${links.length} pieces of work.`),
  ];
  details.set(shown);
  if (mayPan) bringIntoView(spanOf(bar));
  plot.redraw();
}

/** The next bar of the same row. @param {Bar} bar @param {number} step */
function along({ lane: own, index }, step) {
  const time = own.start[index];
  const next = (rows.find((row) => row.lanes.includes(own))?.lanes ?? [own]).map((lane) => {
    const later = countBelow(lane.start, step > 0 ? time + 1 : time) + Math.min(0, step);
    return { lane, index: lane === own ? index + step : later };
  });
  const existing = next.filter((bar) => bar.lane.start[bar.index] !== undefined);
  return existing.sort((one, other) => step * (spanOf(one).start - spanOf(other).start))[0];
}

/** The nearest bar of the next row that has bars. @param {Bar | undefined} bar @param {number} step */
function across(bar, step) {
  const usable = rows.filter((row) => row.lanes.some((lane) => !isAmount(lane)));
  const next = usable[bar ? usable.findIndex((row) => row.lanes.includes(bar.lane)) + step : 0];
  return next && barNear(next.lanes, bar ? spanOf(bar).start : zoom.value.start, Infinity);
}

/** @type {Record<string, ((bar: Bar) => void) | undefined>} */
const KEYS = {
  ArrowLeft: (bar) => pick(along(bar, -1)),
  ArrowRight: (bar) => pick(along(bar, 1)),
  ArrowUp: (bar) => pick(across(bar, -1)),
  ArrowDown: (bar) => pick(across(bar, 1)),
  Enter: () => pick(picked[1]),
  m: (bar) => select(spanOf(bar)),
};

const plot = new TimePlot("timeline", "Timeline. The keys are listed below the plots.", {
  height: () => rows.reduce((sum, row) => sum + row.height, 0),
  paint(canvas, view) {
    paintRows(canvas, view, rows);
    paintLinks(canvas, view, rows, picked);
  },
  describe(x, y, view) {
    const [row, bar] = [rowAt(y), barAt(x, y, view)];
    if (bar) return describeBar(bar);
    return row?.lanes.some(isAmount) ? describeAmounts(row, x, view) : [];
  },
  click: (x, y, view) => pick(barAt(x, y, view)),
  press({ key }) {
    if (KEYS[key] && picked.length === 0) pick(across(undefined, 0));
    else KEYS[key]?.(picked[0]);
    return key in KEYS;
  },
});

/** @param {PlacedRow} row */
function labelOf({ label, group, isFirst, top, height }) {
  const attributes = { class: isFirst ? "first" : "", title: label, style: `top: ${top}px; height: ${height}px` };
  if (!isFirst || group.rows.length === 0) return element("div", attributes, element("span", {}, label));
  const fold = () => {
    group.isOpen = !group.isOpen;
    rows = placeRows();
    const labels = rows.map(labelOf);
    fill(plot.labels, labels);
    labels[rows.findIndex((row) => row.group === group)].focus();
    plot.redraw();
  };
  const made = button("", fold, { ...attributes, "aria-expanded": String(group.isOpen) });
  const shows = group.gpu !== null && group.isOpen && element("small", {}, "busy");
  fill(made, [group.gpu !== null && swatch(agentColour(group.gpu)), element("span", {}, label), shows]);
  return made;
}

fill(plot.labels, rows.map(labelOf));

keepInAddress(
  "bar",
  details,
  () => (details.value === shown ? `${lanes.indexOf(picked[0].lane)},${picked[0].index}` : null),
  (text) => {
    const [lane, index] = (text ?? "").split(",").map(Number);
    if (lanes[lane]?.start[index] !== undefined) pick({ lane: lanes[lane], index }, false);
  },
);

export const timeline = rows.length > 0 ? plot.frame : null;
