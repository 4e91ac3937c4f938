// Which pages GPUs share in a span of time, and the table that shows it.

import { mixed } from "uvmprof/colours.js";
import { accesses, cellAt, countBelow, data, eachWithin, report, rowEdges } from "uvmprof/data.js";
import { element } from "uvmprof/dom.js";
import { agentName, brief, count, counted } from "uvmprof/format.js";
import { BY_KERNEL, WRITES } from "uvmprof/palette.js";
import { Choice, selection } from "uvmprof/state.js";

const gpus = report.sharing.gpus;

/**
 * @typedef {object} Sharing
 * @property {Span | null} span as counted, which is wider than the selection if times are binned
 * @property {number[][]} matrix
 * @property {Record<"shared" | "shared_written", ArrayLike<number>>} rows of the whole report, if they are too coarse for a span
 */

/** For each GPU and then for writes by any: how many marks begin at each row, less those that end. @param {Span} span */
function stepsIn(span) {
  const steps = [...gpus, null].map(() => new Int32Array(rowEdges.length));
  const [byOrdinal, writes] = [new Map(gpus.map((gpu, index) => [gpu, steps[index]])), steps[gpus.length]];
  eachWithin(accesses, span, (mark) => {
    const [own, flags] = [byOrdinal.get(accesses.agent[mark]), accesses.flags[mark]];
    if (!own || !(flags & BY_KERNEL)) return;
    const first = countBelow(rowEdges, accesses.from[mark]);
    const end = countBelow(rowEdges, accesses.from[mark] + accesses.pages[mark]);
    for (const counts of flags & WRITES ? [own, writes] : [own]) {
      counts[first]++;
      counts[end]--;
    }
  });
  return steps;
}

/** All pages of a row are alike. @param {Span} span @returns {Sharing} */
function countRows(span) {
  const [steps, pages] = [stepsIn(span), data.map.rows.pages];
  const matrix = gpus.map(() => gpus.map(() => 0));
  const rows = { shared: new Float64Array(pages.length), shared_written: new Float64Array(pages.length) };
  const open = steps.map(() => 0);
  pages.forEach((height, row) => {
    for (let index = 0; index < open.length; index++) open[index] += steps[index][row];
    const users = [...gpus.keys()].filter((index) => open[index] > 0);
    for (const one of users) for (const other of users) matrix[one][other] += height;
    rows.shared[row] = users.length > 1 ? height : 0;
    rows.shared_written[row] = open[gpus.length] > 0 ? rows.shared[row] : 0;
  });
  return { span, matrix, rows };
}

/** @param {Span | null} span @returns {Sharing} */
function sharingIn(span) {
  const { matrices, rows } = data.map;
  const edges = matrices?.edges ?? accesses.bins;
  if (!span) return { span, matrix: report.sharing.matrix ?? [], rows };
  if (!edges) return countRows(span);
  if (span.end <= edges[0] || span.start >= edges[edges.length - 1]) return { ...countRows(span), rows };
  const [first, last] = [cellAt(edges, span.start), cellAt(edges, span.end - 1)];
  const snapped = { start: edges[first], end: edges[last + 1] };
  return matrices ? { span: snapped, matrix: matrices.matrices[first][last - first], rows } : countRows(snapped);
}

export const sharing = new Choice(sharingIn(null));
selection.watch((span) => sharing.set(sharingIn(span)));

/** @param {number[][]} matrix */
export const digitsAcross = (matrix) => matrix.length * String(Math.max(0, ...matrix.flat())).length;

/** Shades follow the shared cells alone, which the diagonal would drown. @param {number[][]} matrix @param {boolean} isBrief */
export function matrixTable(matrix, isBrief, agents = gpus, unit = "page") {
  const most = Math.max(1, ...matrix.flatMap((row, one) => row.filter((_, other) => other !== one)));
  /** @param {number} pages @param {number} one @param {number} other */
  const cell = (pages, one, other) => {
    const users = one === other ? agentName(agents[one]) : `${agentName(agents[one])} and ${agentName(agents[other])}`;
    const shade = mixed("var(--shared)", pages > 0 ? 12 + 58 * Math.sqrt(pages / most) : 0);
    const look = one === other ? "diagonal" : pages === 0 ? "none" : "";
    const style = one === other ? "" : `background: ${shade}`;
    return element(
      "td",
      { class: look, style, title: `${users}: ${counted(pages, unit, unit === "page" ? "pages" : "accesses")}` },
      (isBrief ? brief : count)(pages),
    );
  };
  const names = agents.map((gpu) => (agents.length > 8 && gpu >= 0 ? String(gpu) : agentName(gpu)));
  const corner = element("th", {}, agents.length > 8 && "gpu");
  return element(
    "table",
    { class: `matrix ${agents.length > 8 || digitsAcross(matrix) > 16 ? "dense" : ""}` },
    element("thead", {}, element("tr", {}, corner, ...names.map((name) => element("th", { scope: "col" }, name)))),
    element(
      "tbody",
      {},
      ...matrix.map((row, one) =>
        element(
          "tr",
          {},
          element("th", { scope: "row" }, names[one]),
          ...row.map((pages, other) => cell(pages, one, other)),
        ),
      ),
    ),
  );
}
