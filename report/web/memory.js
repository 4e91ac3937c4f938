// The sections on where pages went: migrations, faults and ping-pong.

import { stackedBars } from "uvmprof/charts.js";
import { allocationName, allocationNames, data, report } from "uvmprof/data.js";
import { button, card, clipped, element, note, section, table, title } from "uvmprof/dom.js";
import { BYTE_UNITS, bytes, byteUnit, count, counted, duration, percent } from "uvmprof/format.js";
import { showPage } from "uvmprof/page_map.js";

const { traffic, faults, ping_pong, ping_pong_runs, contention } = report.memory;

/** @param {{from: string, to: string}} route */
const direction = ({ from, to }) => `${from === "cpu" ? "CPU" : "GPU"} to ${to === "cpu" ? "CPU" : "GPU"}`;

/** Bars of sizes, in the unit that suits the longest. @param {string[]} labels @param {{name: string, colour: string, values: number[]}[]} series */
export function sizeBars(labels, series) {
  const unit = byteUnit(Math.max(...series.flatMap((it) => it.values)));
  const scaled = series.map((it) => ({
    ...it,
    values: it.values.map((size) => size / 1024 ** unit),
    texts: it.values.map((size) => `${it.name}: ${bytes(size)}`),
  }));
  return stackedBars(labels, scaled, ` ${BYTE_UNITS[unit]}`);
}

function trafficCard() {
  if (!traffic) return null;
  const heading = title("Migrations by cause", data.memory_source);
  if (traffic.length === 0) return card("traffic", heading, element("p", {}, "None."));
  const total = traffic.reduce((sum, it) => sum + it.bytes, 0);
  const rows = traffic.toSorted((one, other) => other.bytes - one.bytes);
  const causes = [...new Set(rows.map((it) => it.cause))];
  const series = ["CPU to GPU", "GPU to CPU", "GPU to GPU"].map((name, index) => ({
    name,
    colour: `var(--series-${index})`,
    values: causes.map((cause) =>
      rows.reduce((sum, it) => sum + (it.cause === cause && direction(it) === name ? it.bytes : 0), 0),
    ),
  }));
  return card(
    "traffic",
    heading,
    sizeBars(
      causes,
      series.filter((it) => it.values.some(Boolean)),
    ),
    table(
      rows,
      3,
      {
        from: (it) => it.from,
        to: (it) => it.to,
        cause: (it) => it.cause,
        count: (it) => count(it.migrations),
        size: (it) => bytes(it.bytes),
        share: (it) => percent(it.bytes, total),
      },
      6,
    ),
  );
}

function faultCard() {
  return (
    faults?.some((it) => it.faults !== null) &&
    card(
      "faults",
      title("Faults", data.fault_source),
      table(faults, 1, {
        agent: (it) => it.agent,
        faults: (it) => (it.faults === null ? "not recorded" : count(it.faults)),
        touches: (it) => count(it.touches),
        "never faulted": (it) => count(it.never_faulted),
      }),
      note("A touch is one managed page in one epoch. Fault events alone miss those that never faulted."),
    )
  );
}

function pingPongCard() {
  if (!ping_pong?.length) return null;
  return card(
    "ping-pong",
    title("Pages that went back and forth", data.memory_source),
    table(ping_pong, 3, {
      allocation: (it) => clipped(allocationNames(it.allocations)),
      address: (it) =>
        button(it.address, () => showPage(it.allocation, it.address), { class: "link", title: "Show its story" }),
      among: (it) => clipped(it.agents.join(", ")),
      size: (it) => bytes(it.bytes),
      moves: (it) => count(it.moves),
      returns: (it) => count(it.returns),
    }),
    (ping_pong_runs ?? 0) > ping_pong.length &&
      note(`These moved the most bytes, of ${count(ping_pong_runs)} such runs.`),
  );
}

function unusedCard() {
  const rows = report.memory.unused?.toSorted((one, other) => other.unused_bytes - one.unused_bytes);
  if (!rows?.length) return null;
  return card(
    "unused",
    title("Moved and never touched", data.memory_source),
    table(rows, 1, {
      allocation: (it) => clipped(allocationName(it.allocation)),
      moved: (it) => bytes(it.moved_bytes),
      "never touched": (it) => bytes(it.unused_bytes),
    }),
  );
}

function contentionCard() {
  if (!contention) return null;
  const { thrashing, throttling, remote_maps } = contention;
  const sentence = `The driver detected thrashing ${counted(thrashing.count, "time")}, on ${bytes(thrashing.bytes)}, and throttled ${counted(throttling.count, "time")}, for ${duration(throttling.total_ns)}.`;
  return card(
    "contention",
    title("Thrashing and remote maps", data.contention_source),
    element("p", {}, sentence),
    remote_maps.length > 0 &&
      table(remote_maps, 3, {
        from: (it) => it.from,
        to: (it) => it.to,
        cause: (it) => it.cause,
        "remote maps": (it) => count(it.count),
        size: (it) => bytes(it.bytes),
      }),
  );
}

export const memorySection = () =>
  section("memory", "Migrations", trafficCard(), faultCard(), pingPongCard(), unusedCard(), contentionCard());
