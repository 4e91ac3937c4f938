// The sections on who shares what, over all that the report selects.

import { stackedBars } from "uvmprof/charts.js";
import { allocationNames, fullLengths, processName, report } from "uvmprof/data.js";
import { card, clipped, cutShort, element, note, section, table, title, wideCard } from "uvmprof/dom.js";
import { bytes, count, counted, fileName, percent } from "uvmprof/format.js";
import { matrixTable } from "uvmprof/matrix.js";
import { rangeCards } from "uvmprof/ranges.js";

const { matrix, degrees } = report.sharing;

function matrixCard() {
  const legend = note("Pages that kernels on both GPUs touched. The diagonal has all that one touched.");
  const source = report.coverage.inferred_launches > 0 ? "partly inferred from arguments" : null;
  return !!matrix?.length && card("matrix", title("Sharing matrix", source), matrixTable(matrix, false), legend);
}

function flowCard() {
  const { flow, gpus } = report.sharing;
  const legend = note("Pages that the row's agent wrote and the column's read next.");
  return (
    flow &&
    gpus.length > 0 &&
    card("flow", title("Who feeds whom"), matrixTable(flow.matrix, false, [-1, ...gpus]), legend)
  );
}

function weightedCard() {
  const { by_accesses, gpus } = report.sharing;
  if (!by_accesses) return null;
  return card(
    "by-accesses",
    title("Sharing by accesses"),
    matrixTable(by_accesses.matrix, false, gpus, "access"),
    note("Accesses by the row's GPU to pages that the column's touched. The diagonal has all of them."),
    table(by_accesses.degrees, 1, {
      "pages touched by": (it) => counted(it.gpus, "GPU"),
      "accesses to read-only ones": (it) => count(it.read_only),
      "to written ones": (it) => count(it.written),
    }),
  );
}

function degreeCard() {
  const rows = degrees?.filter((it) => it.read_only + it.written > 0 || degrees.length <= 4) ?? [];
  const total = rows.reduce((sum, it) => sum + it.read_only + it.written, 0);
  /** @param {"read_only" | "written"} key @param {string} name @param {string} colour */
  const series = (key, name, colour) => ({
    name,
    colour,
    values: rows.map((it) => it[key]),
    texts: rows.map((it) => `${counted(it[key], "page")} ${name}`),
  });
  return (
    total > 0 &&
    card(
      "degrees",
      title("Pages by sharing degree"),
      stackedBars(
        rows.map((it) => counted(it.gpus, "GPU")),
        [series("read_only", "read-only", "var(--shared)"), series("written", "written", "var(--series-5)")],
        "",
      ),
      table(rows, 1, {
        "touched by": (it) => counted(it.gpus, "GPU"),
        "read-only": (it) => count(it.read_only),
        written: (it) => count(it.written),
        share: (it) => percent(it.read_only + it.written, total),
      }),
    )
  );
}

/** With the caller, which tells apart the allocations of one helper function. @param {Allocation} allocation */
function siteOf({ site, callers }) {
  const places = site === null ? [] : [site, ...callers];
  return element(
    "span",
    { class: "clipped", title: places.join("\n") },
    places.slice(0, 2).map(fileName).join(" < ") || "–",
  );
}

function allocationCard() {
  const classes = new Map(report.memory.classes.map((it) => [it.allocation, `${it.sharing}, ${it.access}`]));
  const details = new Map(report.detail?.flatMap((it) => (it.allocations.length > 1 ? [] : [[it.allocation, it]])));
  /** @param {Allocation} it */
  const siteKey = (it) => JSON.stringify([it.name, it.site, it.memory, it.process]);
  const crowded = new Set(report.sites.map(siteKey));
  const together = report.sites.map((it) => ({ ...it, name: `${it.name ?? "–"} ×${it.count}` }));
  const rows = [...together, ...report.allocations.filter((it) => !crowded.has(siteKey(it)))].sort(
    (one, other) => (other.shared ?? 0) - (one.shared ?? 0) || (other.touched ?? 0) - (one.touched ?? 0),
  );
  return (
    rows.length > 0 &&
    wideCard(
      "allocations",
      title("Allocations, most shared first"),
      table(rows, report.processes ? 7 : 6, {
        id: (it) => `${it.allocation}${it.packed ? "*" : ""}`,
        ...(report.processes && { process: (it) => processName(it.process) }),
        name: (it) => clipped(it.name ?? "–"),
        site: siteOf,
        memory: (it) => it.memory,
        class: (it) => element("span", { class: "wrapped" }, classes.get(it.allocation) ?? "–"),
        pattern: (it) => element("span", { class: "wrapped" }, it.pattern ?? "–"),
        size: (it) => bytes(it.bytes),
        touched: (it) => count(it.touched),
        shared: (it) => count(it.shared),
        "and written": (it) => count(it.shared_written),
        "by several": (it) => count(it.multi_writer),
        ...(report.detail && {
          "truly shared": (it) => count(details.get(it.allocation)?.truly_shared ?? null),
          "falsely shared": (it) => count(details.get(it.allocation)?.falsely_shared ?? null),
        }),
      }),
      note("Counts are pages. A class is what over 90% of the pages that kernels touched agree on, else “varied”."),
      cutShort(report.allocations.length, fullLengths["/allocations"]),
    )
  );
}

function packedCard() {
  return (
    report.packed.length > 0 &&
    wideCard(
      "packed",
      title("Pages of 4 KiB with several allocations", "over the whole run"),
      table(report.packed, 2, {
        address: (it) => it.address,
        "who uses which": (it) => element("span", { class: "wrapped" }, it.account),
      }),
      note("A page moves as one, whichever of its allocations is touched. They are marked * above."),
      cutShort(report.packed.length, fullLengths["/packed"]),
    )
  );
}

function lineCard() {
  const rows = (report.detail ?? []).flatMap(({ allocations, lines }) =>
    lines.map((it) => ({ allocations, ...it, all: it.reads + it.writes + it.atomics })),
  );
  rows.sort((one, other) => other.all - one.all);
  return (
    rows.length > 0 &&
    card(
      "lines",
      title("Source lines, busiest first"),
      table(rows, 2, {
        line: (it) => clipped(fileName(it.line ?? "–")),
        allocation: (it) => clipped(allocationNames(it.allocations)),
        reads: (it) => count(it.reads),
        writes: (it) => count(it.writes),
        atomics: (it) => count(it.atomics),
      }),
    )
  );
}

function launchSiteCard() {
  if (!report.launch_sites?.length) return null;
  return card(
    "launch-sites",
    title("Lines that launch kernels"),
    table(report.launch_sites, 2, {
      line: (it) => clipped(fileName(it.site ?? "–")),
      kernel: (it) => clipped(it.kernel),
      launches: (it) => count(it.launches),
    }),
  );
}

function kernelCard() {
  return (
    matrix &&
    report.kernels.length > 0 &&
    card(
      "kernels",
      title("Kernels"),
      table(report.kernels, 2, {
        kernel: (it) => clipped(it.kernel),
        probes: (it) =>
          it.instrumented ? (it.unprobed.length > 0 ? `all but ${it.unprobed.join(", ")}` : "all") : "none",
        launches: (it) => count(it.launches),
      }),
      !report.detail && note("For source lines and false sharing, build with --uvmprof-detail and run with --detail."),
    )
  );
}

export const sharingSection = () =>
  section(
    "sharing",
    "Sharing",
    matrixCard(),
    flowCard(),
    degreeCard(),
    weightedCard(),
    allocationCard(),
    packedCard(),
    ...rangeCards(),
    lineCard(),
    launchSiteCard(),
    kernelCard(),
    document.getElementById("library-calls"),
    document.getElementById("bounds"),
  );
