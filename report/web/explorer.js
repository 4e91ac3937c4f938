// The timeline and the page map on one time axis, with their controls and the panel beside them.

import { clock, data, report } from "uvmprof/data.js";
import { button, card, element, fill, note, switcher, term, title } from "uvmprof/dom.js";
import { describeEpochs, epochsIn, leadingGpu, spanOfEpochs } from "uvmprof/epochs.js";
import { duration } from "uvmprof/format.js";
import { digitsAcross, matrixTable, sharing } from "uvmprof/matrix.js";
import { pageMap, showAllPages } from "uvmprof/page_map.js";
import { details, dragMode, select, selection, wholeRun, work, zoom, zoomBy, zoomTo } from "uvmprof/state.js";
import { timeline } from "uvmprof/timeline.js";

const KEYS = [
  [
    "Both plots",
    "W S zoom, A D pan, 0 reset, V select what is in view, Z zoom to the selection, Esc clear it. Ctrl+wheel zooms and Shift+wheel pans.",
  ],
  [
    "Timeline",
    "The arrows move among the bars, Enter goes between a launch and its kernel, and M selects a bar's span.",
  ],
  ["Page map", "↑ ↓ move among the pages, with Shift among the shared ones. + − zoom up and down."],
];

/** @param {Span} span @param {number} margin */
function reset(span, margin) {
  zoomTo(span, margin);
  showAllPages();
}

function controls() {
  const toSelection = button("To selection", () => selection.value && zoomTo(selection.value, 0.02));
  selection.watch((span) => toSelection.toggleAttribute("disabled", !span));
  return element(
    "div",
    { class: "bar" },
    title("Threads and GPUs", clock),
    switcher("Drag to", dragMode, [
      ["select", "Select"],
      ["zoom", "Zoom"],
      ["pan", "Pan"],
    ]),
    element(
      "span",
      { class: "actions" },
      button("+", () => zoomBy(0.5), { "aria-label": "Zoom in" }),
      button("−", () => zoomBy(2), { "aria-label": "Zoom out" }),
      toSelection,
      button("Reset", () => reset(work, 0.02)),
      button("Whole run", () => reset(wholeRun, 0)),
    ),
  );
}

/** @param {string} unit @param {string} step @param {(span: Span) => number[]} valuesOf @param {(from: number, to: number) => string} choose gives what is wrong, if anything */
function fieldPair(unit, step, valuesOf, choose) {
  const fields = ["From", "To"].map((name) =>
    element("input", {
      type: "number",
      min: "0",
      step,
      placeholder: name.toLowerCase(),
      "aria-label": `${name}, in ${unit}`,
    }),
  );
  const message = element("span", { class: "warning", role: "alert" });
  selection.watch((span) => {
    const values = span ? valuesOf(span) : [];
    for (const [index, field] of fields.entries()) field.value = String(values[index] ?? "");
    message.textContent = "";
  });
  const form = element("p", { class: "actions" }, fields[0], "to", fields[1], term(unit), message);
  form.addEventListener("change", () => {
    const [from, to] = fields.map((field) => field.valueAsNumber);
    if (!Number.isNaN(from + to))
      message.textContent = from > to ? "This span ends before it starts." : choose(from, to);
  });
  return form;
}

function spanFields() {
  const times = fieldPair(
    "ms",
    "any",
    (span) => [span.start / 1e6, span.end / 1e6],
    (from, to) => {
      const [start, end] = [from, to].map((it) => Math.round(it * 1e6));
      if (start === end) return "This span is empty.";
      if (start >= wholeRun.end) return `The run ends at ${wholeRun.end / 1e6} ms.`;
      select({ start, end });
      return "";
    },
  );
  const epochs = fieldPair(
    "epochs",
    "1",
    (span) => epochsIn(span).get(leadingGpu ?? 0) ?? [],
    (first, last) => {
      const span = spanOfEpochs(first, last);
      if (span) select(span);
      return span ? "" : "No GPU has such an epoch.";
    },
  );
  const clear = button("Clear", () => selection.set(null));
  selection.watch((span) => clear.toggleAttribute("disabled", !span));
  times.insertBefore(clear, times.lastChild);
  return [times, leadingGpu !== undefined && epochs];
}

function spanMatrix() {
  const [heading, body] = [element("div"), element("div", { "aria-live": "polite" })];
  sharing.watch(({ span, matrix }) => {
    const isWidened = span?.start !== selection.value?.start || span?.end !== selection.value?.end;
    const isTight = digitsAcross(matrix) > 32;
    fill(heading, [title("Pages in common", span && `selected: ${duration(span.end - span.start)}`)]);
    fill(body, [
      matrixTable(matrix, isTight),
      span && note(describeEpochs(span)),
      span &&
        isWidened &&
        note(`Exact for ${span.start / 1e6} ms to ${span.end / 1e6} ms: the selection, widened to whole bins.`),
      span && data.map.matrices && note("The map still shows the pages that are shared at any time."),
      !span && note("Drag across a plot to count only that span."),
    ]);
  });
  return card("span-matrix", heading, body, ...spanFields());
}

function detailsPanel() {
  const panel = card("details");
  panel.setAttribute("aria-live", "polite");
  const hint = [
    title("Details"),
    note(`Click a bar to link a launch with its kernel${pageMap.length > 0 ? ", or a page to read its story" : ""}.`),
  ];
  panel.tabIndex = -1;
  const show = () => {
    const hadFocus = panel.contains(document.activeElement);
    fill(panel, details.value?.() ?? hint);
    panel.scrollTop = 0;
    if (hadFocus) (panel.querySelector("button") ?? panel).focus({ preventScroll: true });
  };
  for (const choice of [details, sharing]) choice.watch(show);
  return panel;
}

export function explorer() {
  if (!timeline && pageMap.length === 0) return null;
  const inView = element("span", { id: "in-view" });
  zoom.watch(({ start, end }) => fill(inView, [`In view: ${duration(end - start)} of ${duration(wholeRun.end)}.`]));
  const gutter =
    report.sharing.matrix &&
    pageMap.length > 0 &&
    " Marks to the right of the map are shared pages: blue if read-only, orange if written.";
  const keys = KEYS.map(([where, what]) => note(element("b", {}, `${where}: `), what));
  const help = element("details", {}, element("summary", { class: "note" }, "Keys"), ...keys);
  const plots = card("plots", controls(), timeline, ...pageMap, note(inView, gutter), help);
  const aside = element("aside", {}, report.sharing.matrix && spanMatrix(), detailsPanel());
  const layout = element("div", { class: `explorer ${report.sharing.gpus.length > 8 ? "many" : ""}` }, plots, aside);
  return element("section", { id: "explorer" }, element("h2", {}, "Timeline"), layout);
}
