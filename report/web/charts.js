// Bar charts, and the ticks and tooltips that they share with the plots.

import { swatch } from "uvmprof/colours.js";
import { button, element, fill } from "uvmprof/dom.js";

/** The least of 1, 2, 5, 10, 20… that is at least `least`. @param {number} least */
export const roundStep = (least) =>
  [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(least))).find((it) => it >= least) ?? least;

/** At most about `count` round values with their labels. @param {number} start @param {number} end @param {number} count @param {number} [finest] step */
export function roundTicks(start, end, count, finest = 0) {
  const step = roundStep(Math.max(finest, (end - start) / count));
  const decimals = Math.max(0, Math.ceil(-Math.log10(step) - 0.01));
  const first = Math.ceil(start / step);
  const values = Array.from({ length: Math.floor(end / step) - first + 1 }, (_, index) => (first + index) * step);
  return values.map((value) => ({ value, text: value.toFixed(decimals) }));
}

/** Shows lines of text beside the pointer while it is over `frame`. @param {HTMLElement} frame @param {(event: PointerEvent) => string[]} describe */
export function addTooltip(frame, describe) {
  const tip = frame.appendChild(element("div", { class: "tip", hidden: "" }));
  frame.addEventListener("pointerleave", () => tip.setAttribute("hidden", ""));
  frame.addEventListener("pointermove", (event) => {
    const lines = event.buttons === 0 ? describe(event) : [];
    tip.hidden = lines.length === 0;
    fill(
      tip,
      lines.map((line) => element("div", {}, line)),
    );
    const left = Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24);
    const top = Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4);
    Object.assign(tip.style, { left: `${left}px`, top: `${top}px` });
  });
}

/**
 * One stacked bar for each label. The table beside it has the same figures, for screen readers too.
 * A click on the legend hides a series.
 * @param {string[]} labels
 * @param {{name: string, colour: string, values: number[], texts: string[]}[]} series
 * @param {string} unit none for counts
 */
export function stackedBars(labels, series, unit) {
  const hidden = new Set();
  const body = element("div", { class: `bars ${labels.length > 8 ? "dense" : ""}` });
  const draw = () => {
    const shown = series.filter((it) => !hidden.has(it));
    const totals = labels.map((_, row) => shown.reduce((sum, it) => sum + it.values[row], 0));
    const end = 1.04 * Math.max(...totals) || 1;
    /** @param {number} value */
    const share = (value) => `${(100 * value) / end}%`;
    const rows = labels.flatMap((label, row) => {
      const parts = shown.map(({ colour, values, texts }) =>
        element("i", { style: `width: ${share(values[row])}; background: ${colour}`, "data-tip": texts[row] }),
      );
      return [element("span", {}, label), element("div", { class: "stack" }, ...parts)];
    });
    const ticks = roundTicks(0, end, 7, unit ? 0 : 1).map(({ value, text }) =>
      element("span", { style: `left: ${share(value)}`, "data-label": text + unit }),
    );
    fill(body, [element("div", { class: "ticks" }, ...ticks), ...rows]);
  };
  const keys = series.map((one) => {
    const toggle = () => {
      if (!hidden.delete(one)) hidden.add(one);
      key.classList.toggle("off");
      draw();
    };
    const key = button(one.name, toggle, { tabindex: "-1", title: "Hide or show" });
    key.prepend(swatch(one.colour));
    return key;
  });
  draw();
  const legend = element("div", { class: "legend" }, ...keys);
  const chart = element("div", { class: "chart", "aria-hidden": "true" }, legend, body);
  addTooltip(chart, ({ target }) => (target instanceof HTMLElement && target.dataset.tip ? [target.dataset.tip] : []));
  return chart;
}
