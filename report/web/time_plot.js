// A plot on the shared time axis: its axes, drags and keys. The marks, of which there can be hundreds
// of thousands, go on a canvas.

import { addTooltip, roundTicks } from "uvmprof/charts.js";
import { channels, resolved } from "uvmprof/colours.js";
import { element, fill, svgElement } from "uvmprof/dom.js";
import { epochTicks, leadingGpu } from "uvmprof/epochs.js";
import { agentName, timeUnit } from "uvmprof/format.js";
import { Choice, dragMode, panBy, select, selection, wholeRun, work, zoom, zoomBy, zoomTo } from "uvmprof/state.js";

/** As in `report.css`. */
const MARGIN = { l: 176, r: 18, t: 22, b: 2, epochs: 16 };
export const GUTTER = MARGIN.r;
const CLICK_PIXELS = 4;
/** A zoom that is dragged less than this in one direction leaves that axis alone. */
const ZOOM_PIXELS = 20;
const TICK_PIXELS = 3;
const [UNIT, UNIT_NAME] = timeUnit(wholeRun.end / 10);

/** @type {Record<string, (() => void) | undefined>} */
const KEYS = {
  w: () => zoomBy(0.5),
  s: () => zoomBy(2),
  a: () => panBy(-0.25),
  d: () => panBy(0.25),
  0: () => zoomTo(work, 0.02),
  v: () => select(zoom.value),
  z: () => selection.value && zoomTo(selection.value, 0.02),
  escape: () => selection.set(null),
};

/**
 * @typedef {object} Content
 * @property {() => number} height
 * @property {(canvas: CanvasRenderingContext2D, view: Viewport) => void} paint
 * @property {(x: number, y: number, view: Viewport) => string[]} describe
 * @property {(x: number, y: number, view: Viewport) => void} click
 * @property {(event: KeyboardEvent) => boolean} press whether it took the key
 * @property {boolean} [hasEpochs] as an axis below it
 * @property {(view: Viewport) => [number, string][]} [ticks] only for a plot that zooms up and down too
 */

/** @typedef {{x: number, y: number, view: Viewport}} Point */

export class TimePlot {
  labels = element("div", { class: "labels" });
  #canvas = element("canvas");
  #axes = svgElement("svg", { class: "axes", "aria-hidden": "true" });
  #dragBox = element("div", { class: "drag-box", hidden: "" });
  #content;
  /** The part of its height that is in sight. */
  rows = new Choice({ top: 0, bottom: 1 });
  #isQueued = false;

  /** @param {string} id @param {string} label @param {Content} content */
  constructor(id, label, content) {
    this.#content = content;
    const attributes = { id, class: "plot", tabindex: "0", role: "application", "aria-label": label };
    this.frame = element("div", attributes, this.#canvas, this.#axes, this.labels, this.#dragBox);
    addTooltip(this.frame, (event) => {
      const point = this.#pointOf(event);
      return point ? content.describe(point.x, point.y, point.view) : [];
    });
    this.#listen();
    new ResizeObserver(() => this.redraw()).observe(this.frame);
    addEventListener("theme", () => this.redraw());
    for (const choice of [zoom, selection, this.rows]) choice.watch(() => this.redraw());
    dragMode.watch((mode) => this.frame.setAttribute("data-drag", mode));
  }

  /** @returns {Viewport} */
  get view() {
    const { start, end } = zoom.value;
    const width = Math.max(1, this.frame.clientWidth - MARGIN.l - MARGIN.r);
    const scale = width / (end - start);
    const height = this.#content.height();
    return {
      start,
      end,
      width,
      height,
      ...this.rows.value,
      x: (time) => (time - start) * scale,
      time: (x) => start + x / scale,
    };
  }

  /** Keeps within the whole height. @param {number} top @param {number} bottom */
  zoomRows(top, bottom) {
    const height = Math.min(1, Math.max(1e-12, bottom - top));
    const first = Math.max(0, Math.min(1 - height, top));
    this.rows.set({ top: first, bottom: first + height });
  }

  /** At most once a frame. */
  redraw() {
    if (this.#isQueued) return;
    this.#isQueued = true;
    requestAnimationFrame(() => {
      this.#isQueued = false;
      const view = this.view;
      this.frame.style.height = `${view.height + MARGIN.t + (this.#content.hasEpochs ? MARGIN.epochs : MARGIN.b)}px`;
      this.#paint(view);
      this.#drawAxes(view);
    });
  }

  /** @param {Viewport} view */
  #paint(view) {
    const [width, scale] = [view.width + GUTTER, devicePixelRatio];
    Object.assign(this.#canvas, { width: width * scale, height: view.height * scale });
    Object.assign(this.#canvas.style, { width: `${width}px`, height: `${view.height}px` });
    const canvas = this.#canvas.getContext("2d");
    if (!canvas) return;
    canvas.scale(scale, scale);
    this.#content.paint(canvas, view);
    if (!selection.value) return;
    const [left, right] = [selection.value.start, selection.value.end].map((time) =>
      Math.max(-2, Math.min(view.width, view.x(time))),
    );
    canvas.fillStyle = `rgb(${channels("var(--card)").join(" ")} / 55%)`;
    canvas.fillRect(0, 0, left, view.height);
    canvas.fillRect(right, 0, view.width - right, view.height);
    canvas.fillStyle = resolved("var(--accent)");
    for (const x of [left, right]) if (x < view.width) canvas.fillRect(x - 1, 0, 2, view.height);
  }

  /** @param {Viewport} view */
  #drawAxes(view) {
    const times = roundTicks(view.start / UNIT, view.end / UNIT, Math.max(5, view.width / 100)).flatMap((tick) => {
      const x = view.x(tick.value * UNIT);
      const label = svgElement("text", { class: "time", x, y: -7 }, `${tick.text} ${UNIT_NAME}`);
      return [svgElement("path", { d: `M${x} 0v${-TICK_PIXELS}` }), label];
    });
    const rows = (this.#content.ticks?.(view) ?? []).flatMap(([level, text]) => {
      const y = ((level - view.top) / (view.bottom - view.top)) * view.height;
      return [svgElement("path", { d: `M0 ${y}h${-TICK_PIXELS}` }), svgElement("text", { x: -5, y: y + 3.5 }, text)];
    });
    fill(this.#axes, [
      svgElement("rect", { width: view.width, height: view.height }),
      ...times,
      ...rows,
      ...this.#epochAxis(view),
    ]);
  }

  /** @param {Viewport} view */
  #epochAxis(view) {
    if (!this.#content.hasEpochs || leadingGpu === undefined) return [];
    const y = view.height + 13;
    const ticks = epochTicks(view).flatMap(([x, text]) => [
      svgElement("path", { d: `M${x} ${view.height}v${TICK_PIXELS}` }),
      svgElement("text", { class: "epoch", x, y }, text),
    ]);
    return [svgElement("text", { class: "title", x: -8, y }, `${agentName(leadingGpu)} epoch`), ...ticks];
  }

  /** Follows the pointer until it is let go, which is a click if it has hardly moved. @param {PointerEvent} down @param {Point} from */
  #followDrag(down, from) {
    const ended = new AbortController();
    let hasMoved = false;
    /** @param {PointerEvent} event */
    const follow = (event) => {
      const [dx, dy] = [event.clientX - down.clientX, event.clientY - down.clientY];
      hasMoved ||= Math.hypot(dx, dy) >= CLICK_PIXELS;
      if (hasMoved && dragMode.value === "pan") this.#pan(from.view, dx, dy);
      else if (hasMoved) this.#drawBox(from, dx, dy, event.type === "pointerup");
      else if (event.type === "pointerup") this.#content.click(from.x, from.y, from.view);
    };
    const end = () => {
      ended.abort();
      this.#dragBox.hidden = true;
    };
    for (const type of /** @type {const} */ (["pointermove", "pointerup"])) addEventListener(type, follow, ended);
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, end, ended);
  }

  /** @param {Viewport} view as the drag began @param {number} dx @param {number} dy */
  #pan(view, dx, dy) {
    zoomTo({ start: view.time(-dx), end: view.time(view.width - dx) });
    const shift = (dy / view.height) * (view.bottom - view.top);
    this.zoomRows(view.top - shift, view.bottom - shift);
  }

  /** Outlines what a drag covers, and in the end selects or zooms to it. @param {Point} from @param {number} dx @param {number} dy @param {boolean} isFinal */
  #drawBox({ x, y, view }, dx, dy, isFinal) {
    /** @param {number} start @param {number} distance @param {number} limit */
    const covered = (start, distance, limit) =>
      [start, start + distance].map((it) => Math.max(0, Math.min(limit, it))).sort((one, other) => one - other);
    const coversRows = dragMode.value === "zoom" && this.#content.ticks && Math.abs(dy) >= ZOOM_PIXELS;
    const [left, right] = coversRows && Math.abs(dx) < ZOOM_PIXELS ? [0, view.width] : covered(x, dx, view.width);
    const [top, bottom] = coversRows ? covered(y, dy, view.height) : [0, view.height];
    this.#dragBox.hidden = false;
    this.#dragBox.style = `translate: ${left}px ${top}px; width: ${right - left}px; height: ${bottom - top}px`;
    if (!isFinal || right - left < CLICK_PIXELS) return;
    const span = { start: view.time(left), end: view.time(right) };
    if (dragMode.value === "select") return select(span);
    zoomTo(span);
    const scale = (view.bottom - view.top) / view.height;
    this.zoomRows(view.top + top * scale, view.top + bottom * scale);
  }

  /** @param {MouseEvent} event */
  #pointOf(event) {
    const [box, view] = [this.#canvas.getBoundingClientRect(), this.view];
    const [x, y] = [event.clientX - box.left, event.clientY - box.top];
    return x >= 0 && x < box.width && y >= 0 && y < box.height ? { x, y, view } : null;
  }

  #listen() {
    const frame = this.frame;
    frame.addEventListener("pointerdown", (down) => {
      const point = this.#pointOf(down);
      if (!point || down.button !== 0) return;
      frame.focus({ preventScroll: true });
      this.#followDrag(down, point);
    });
    frame.addEventListener("wheel", (event) => this.#turnWheel(event), { passive: false });
    frame.addEventListener("keydown", (event) => {
      if (event.target !== frame || event.ctrlKey || event.metaKey || event.altKey) return;
      const action = KEYS[event.key.toLowerCase()];
      const isTaken = this.#content.press(event);
      if (!isTaken) action?.();
      if (isTaken || action) event.preventDefault();
    });
  }

  /** The wheel alone scrolls the page. @param {WheelEvent} event */
  #turnWheel(event) {
    const point = this.#pointOf(event);
    if (!point) return;
    const turn = Math.max(-1, Math.min(1, (event.deltaY || event.deltaX) / 200));
    if (event.ctrlKey || event.metaKey) {
      zoomBy(2 ** turn, point.view.time(point.x));
    } else if (event.shiftKey) {
      panBy(turn / 4);
    } else {
      return;
    }
    event.preventDefault();
  }
}
