// Paints the timeline's rows: bars for what can be told apart, and columns for amounts.

import { agentColour, COPY, inkOn, mixed, paler, resolved } from "uvmprof/colours.js";
import { countBelow, data, eachWithin } from "uvmprof/data.js";
import { duration } from "uvmprof/format.js";

/** @typedef {import("uvmprof/timeline_rows.js").PlacedRow} PlacedRow */

export const COLUMN_PIXELS = 3;
const LABELLED_PIXELS = 28;
/** Neighbouring kernels differ in shade, while the hue stays that of their GPU. */
const SHADES = [100, 70, 85, 55];

const GAP_PIXELS = 70;
const callColours = data.timeline.words.map((name) => {
  if (name.includes("Launch")) return "var(--ink)";
  return /Synchronize|Query|Wait/.test(name) ? "var(--line)" : "var(--neutral)";
});

export const BOTH = "var(--ink)";

/** @param {Lane} lane */
export const isAmount = (lane) => ["busy", "migrations", "faults"].includes(lane.kind);

/** @param {Lane} lane @param {number} index */
function barColour(lane, index) {
  const shade = SHADES[lane.word[index] % SHADES.length];
  if (lane.kind === "stream") return lane.is_copy[index] ? COPY : paler(agentColour(lane.owner), shade);
  return lane.kind === "calls" ? callColours[lane.word[index]] : mixed("var(--series-7)", shade / 2.4);
}

/** @param {Lane} lane */
function amountColour(lane) {
  if (lane.kind === "migrations") return "var(--migration)";
  if (lane.name === "copy") return COPY;
  return lane.name === "both" ? BOTH : agentColour(lane.owner);
}

/** A lane's amount in each column, with each bar spread over its length. @param {Lane} lane @param {Viewport} view */
export function columnsOf(lane, view) {
  const sums = new Float64Array(Math.ceil(view.width / COLUMN_PIXELS));
  eachWithin(lane, view, (index) => {
    const left = view.x(lane.start[index]) / COLUMN_PIXELS;
    const right = view.x(lane.end[index]) / COLUMN_PIXELS;
    if (right === left) {
      sums[Math.floor(left)] += lane.amount[index];
      return;
    }
    for (let column = Math.max(0, Math.floor(left)); column < Math.min(sums.length, right); column++) {
      sums[column] += (lane.amount[index] * (Math.min(right, column + 1) - Math.max(left, column))) / (right - left);
    }
  });
  return sums;
}

/** @param {CanvasRenderingContext2D} canvas @param {Viewport} view @param {PlacedRow[]} rows of one group */
function paintAmounts(canvas, view, rows) {
  const stacks = rows.map((row) => {
    const layers = row.lanes.map((lane) => columnsOf(lane, view));
    return { row, layers, totals: layers.reduce((sum, it) => sum.map((amount, x) => amount + it[x])) };
  });
  const most = Math.max(...stacks.map(({ totals }) => Math.max(...totals)));
  for (const { row, layers, totals } of stacks) {
    const isBusy = row.lanes[0].kind === "busy";
    const [full, maxHeight] = isBusy ? [view.time(COLUMN_PIXELS) - view.start, row.height / 2] : [most, row.height - 4];
    const colours = row.lanes.map((lane) => resolved(amountColour(lane)));
    totals.forEach((total, column) => {
      if (total <= 0) return;
      // However little it is, it shows.
      const height = Math.max(isBusy ? 1 : 2, maxHeight * Math.min(1, total / full));
      let bottom = row.top + row.height - 1;
      layers.forEach((layer, index) => {
        const part = (height * layer[column]) / total;
        bottom -= part;
        canvas.fillStyle = colours[index];
        canvas.fillRect(column * COLUMN_PIXELS, bottom, COLUMN_PIXELS, part);
      });
    });
  }
}

/** Its left edge and width, within the plot. @param {Bar} bar @param {Viewport} view */
export function extentOf({ lane, index }, view) {
  const left = Math.max(0, Math.floor(view.x(lane.start[index])));
  const width = Math.min(view.width, Math.floor(view.x(lane.end[index]))) - left;
  return [left, width > 4 ? width - 1 : Math.max(2, width)];
}

/** @param {CanvasRenderingContext2D} canvas @param {string} text @param {number} maxWidth */
function fitted(canvas, text, maxWidth) {
  const width = canvas.measureText(text).width;
  if (width <= maxWidth) return text;
  const letters = [...text];
  letters.length = Math.floor((letters.length * maxWidth) / width);
  while (letters.length > 0 && canvas.measureText(`${letters.join("")}…`).width > maxWidth) letters.pop();
  return letters.length > 2 ? `${letters.join("")}…` : "";
}

/** @param {CanvasRenderingContext2D} canvas @param {Viewport} view @param {PlacedRow} row @param {Lane} lane @param {number} isCopy */
function paintBars(canvas, view, row, lane, isCopy) {
  let painted = -1;
  eachWithin(lane, view, (index) => {
    if (lane.is_copy[index] !== isCopy || view.x(lane.end[index]) < painted) return;
    const [[left, width], colour] = [extentOf({ lane, index }, view), barColour(lane, index)];
    painted = left + width;
    canvas.fillStyle = resolved(colour);
    canvas.fillRect(left, row.top + 2, width, row.height - 3);
    if (width < LABELLED_PIXELS) return;
    canvas.fillStyle = inkOn(colour);
    canvas.fillText(
      fitted(canvas, data.timeline.words[lane.word[index]], width - 6),
      left + 3,
      row.top + row.height / 2 + 1,
    );
  });
}

/** Marks the pauses in a GPU's work that have room for their length. @param {CanvasRenderingContext2D} canvas @param {Viewport} view @param {PlacedRow} row */
function paintGaps(canvas, view, row) {
  const [least, y] = [view.time(GAP_PIXELS) - view.start, row.top + row.height / 2];
  /** @param {number} time */
  const nextStart = (time) => Math.min(...row.lanes.map((it) => it.start[countBelow(it.start, time)] ?? Infinity));
  /** @param {number} time */
  const lastEnd = (time) => Math.max(...row.lanes.map((it) => it.reach[countBelow(it.start, time) - 1] ?? -Infinity));
  canvas.fillStyle = resolved("var(--faint)");
  for (let time = view.start + least / 2; time < view.end; time += least / 2) {
    const [start, end] = [lastEnd(time), nextStart(time)];
    const [left, right] = [Math.max(0, view.x(start)), Math.min(view.width, view.x(end))];
    if (start > time || !Number.isFinite(end - start) || right - left < GAP_PIXELS) continue;
    const text = fitted(canvas, `idle ${duration(end - start)}`, right - left);
    const side = (right - left - canvas.measureText(text).width) / 2;
    canvas.fillText(text, left + side, y + 1);
    for (const x of [left + 2, right - side + 4]) canvas.fillRect(x, y, Math.max(0, side - 6), 1);
    time = end;
  }
}

/** @param {CanvasRenderingContext2D} canvas @param {Viewport} view @param {PlacedRow[]} rows */
export function paintRows(canvas, view, rows) {
  Object.assign(canvas, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
  for (const own of Map.groupBy(rows, (row) => row.group).values()) {
    canvas.fillStyle = resolved("var(--line)");
    canvas.fillRect(0, own[0].top, view.width, 1);
    paintAmounts(
      canvas,
      view,
      own.filter((row) => row.lanes.some(isAmount)),
    );
    if (own[0].group.gpu !== null) paintGaps(canvas, view, own[0]);
    // Kernels go on top, or a short one would be lost between its copies.
    for (const row of own) {
      const withBars = row.lanes.filter((lane) => !isAmount(lane));
      for (const isCopy of [1, 0]) for (const lane of withBars) paintBars(canvas, view, row, lane, isCopy);
    }
  }
}

/** Outlines some bars, and joins the first to the others. @param {CanvasRenderingContext2D} canvas @param {Viewport} view @param {PlacedRow[]} rows @param {Bar[]} bars */
export function paintLinks(canvas, view, rows, bars) {
  Object.assign(canvas, { strokeStyle: resolved("var(--ink)"), lineWidth: 1.5 });
  canvas.save();
  canvas.beginPath();
  canvas.rect(0, 0, view.width, view.height);
  canvas.clip();
  const points = bars.flatMap((bar) => {
    const row = rows.find((it) => it.lanes.includes(bar.lane));
    if (!row) return [];
    const [left, width] = extentOf(bar, view);
    if (bar.lane.end[bar.index] >= view.start) canvas.strokeRect(left, row.top + 1.5, width, row.height - 2);
    const x = Math.max(-1e5, Math.min(1e5, view.x(bar.lane.start[bar.index])));
    return [{ x, y: row.top + row.height / 2 }];
  });
  canvas.beginPath();
  for (const { x, y } of points.slice(1)) {
    canvas.moveTo(points[0].x, points[0].y);
    canvas.lineTo(x, y);
  }
  canvas.stroke();
  canvas.restore();
}
