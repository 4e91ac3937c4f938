// The sections on how long things took.

import { stackedBars } from "uvmprof/charts.js";
import { COPY } from "uvmprof/colours.js";
import { clock, data, report } from "uvmprof/data.js";
import { button, clipped, element, note, section, table, title, wideCard } from "uvmprof/dom.js";
import { agentName, bytes, count, duration, percent } from "uvmprof/format.js";
import { zoomTo } from "uvmprof/state.js";
import { BOTH } from "uvmprof/timeline_paint.js";

/** @param {Utilisation} gpu */
const lengthOf = (gpu) => gpu.end_ns - gpu.start_ns;

/** @param {Utilisation} gpu */
function longestGap({ longest_gaps: [gap] }) {
  if (!gap) return "–";
  const show = () => {
    zoomTo({ start: gap.start_ns, end: gap.end_ns }, 0.25);
    document.getElementById("timeline")?.focus();
  };
  return button(duration(gap.end_ns - gap.start_ns), show, { class: "link", title: "Show it on the timeline" });
}

function utilisationCard() {
  const gpus = report.utilisation;
  if (!gpus) return null;
  /** @param {string} name @param {string} colour @param {(gpu: Utilisation) => number} time */
  const series = (name, colour, time) => ({
    name,
    colour,
    values: gpus.map((it) => (100 * time(it)) / lengthOf(it)),
    texts: gpus.map((it) => `${name}: ${duration(time(it))}`),
  });
  return wideCard(
    "utilisation",
    title("Utilisation", clock),
    stackedBars(
      gpus.map((it) => agentName(it.gpu)),
      [
        series("compute only", "var(--series-0)", (it) => it.compute_ns - it.overlap_ns),
        series("both", BOTH, (it) => it.overlap_ns),
        series("copy only", COPY, (it) => it.copy_ns - it.overlap_ns),
        series("idle", "var(--shade)", (it) => it.idle_ns),
      ],
      "%",
    ),
    table(gpus, 1, {
      GPU: (it) => agentName(it.gpu),
      busy: (it) => percent(lengthOf(it) - it.idle_ns, lengthOf(it)),
      compute: (it) => duration(it.compute_ns),
      copy: (it) => duration(it.copy_ns),
      "copy hidden by compute": (it) => (it.copy_ns > 0 && data.is_timed ? percent(it.overlap_ns, it.copy_ns) : "–"),
      idle: (it) => duration(it.idle_ns),
      gaps: (it) => count(it.gaps),
      "longest gap": longestGap,
    }),
    note(
      `Of the ${duration(lengthOf(gpus[0]))} from the first work on any GPU to the last.`,
      !data.is_timed && " A copy has the times of its call.",
    ),
  );
}

/** @type {Record<string, [string, (value: number) => string] | undefined>} */
const METRICS = {
  duration_ns: ["times", duration],
  overhead_ns: ["launch overhead", duration],
  slack_ns: ["slack, from launch to start", duration],
  bytes: ["sizes", bytes],
  bytes_per_s: ["bandwidth", (rate) => `${(rate / 1e9).toPrecision(3)} GB/s`],
};
/** @type {Record<string, string | undefined>} */
const CATEGORIES = { kernel: "Kernel", transfer: "Transfer", call: "CUDA call", range: "NVTX range" };

/** @param {Statistic[]} rows of one category and metric */
function statisticsTable(rows) {
  const { category, metric, source } = rows[0];
  const [name, unit] = METRICS[metric] ?? [metric, count];
  /** @param {number | null} value */
  const show = (value) => (value === null ? "–" : unit(value));
  const items = rows.filter((it) => it.name !== null);
  const badge = report.virtual ? (metric === "bytes" ? "on virtual GPUs" : clock) : source;
  const caveat = data.incomplete.includes(category) ? ", incomplete" : "";
  const heading = title(`${CATEGORIES[category] ?? category} ${name}`, badge + caveat);
  // A virtual clock says nothing of a GPU's speed.
  const isOpen = report.virtual ? metric === "bytes" : metric === "duration_ns";
  return element(
    "details",
    { id: `${category}-${metric}`, ...(isOpen && { open: "" }) },
    element("summary", {}, heading),
    table([...rows.filter((it) => it.name === null && items.length !== 1), ...items], 1, {
      name: (it) => clipped(it.name ?? "all"),
      share: (it) => (it.share_percent === null || it.name === null ? "" : percent(it.share_percent, 100)),
      total: (it) => show(it.total),
      count: (it) => count(it.count),
      mean: (it) => show(it.mean),
      median: (it) => show(it.median),
      min: (it) => show(it.min),
      max: (it) => show(it.max),
      stddev: (it) => show(it.stddev),
    }),
  );
}

export function timeSection() {
  const rows = report.statistics.filter((it) => it.category !== "run");
  const tables = [...Map.groupBy(rows, (it) => `${it.category} ${it.metric}`).values()].map(statisticsTable);
  return section(
    "times",
    "Times",
    utilisationCard(),
    tables.length > 0 && wideCard("statistics", ...tables),
    ...document.querySelectorAll(".figure"),
  );
}
