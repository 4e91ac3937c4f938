// What the page opens on: the few figures that matter most, and what was not seen.

import { allocationName, allocationNames, clock, data, report } from "uvmprof/data.js";
import { card, element, title } from "uvmprof/dom.js";
import { agentName, bytes, count, counted, duration, percent } from "uvmprof/format.js";

const { sharing, memory } = report;

/** @template T @param {T[]} items @param {(item: T) => number | null} amount */
const sum = (items, amount) => items.reduce((total, item) => total + (amount(item) ?? 0), 0);

/** The one with the most, unless that is none. @template T @param {T[]} items @param {(item: T) => number | null} amount */
const most = (items, amount) =>
  items.filter((item) => (amount(item) ?? 0) > 0).sort((one, other) => (amount(other) ?? 0) - (amount(one) ?? 0))[0];

/** @param {string} text */
const name = (text) => element("code", {}, text);

const degrees = sharing.degrees ?? [];
const touched = sum(degrees, (it) => it.read_only + it.written);
const shared = sum(degrees.slice(1), (it) => it.read_only + it.written);
const migrated = sum(memory.traffic ?? [], (it) => it.bytes);

/** @returns {Child[] | undefined} */
function whatIsShared() {
  if (!sharing.matrix) return ["Accesses were not recorded, so which pages GPUs share is not known."];
  if (sharing.gpus.length < 2) return;
  const caveat = report.coverage.not_seen.length > 0 && " Some accesses were not seen.";
  if (shared === 0) return ["No page was seen to be touched by two GPUs.", caveat];
  const written = sum(degrees.slice(1), (it) => it.written);
  const top = most(report.allocations, (it) => it.shared);
  const kind =
    written === 0 ? "all read-only" : written === shared ? "all written" : `${count(written)} of them written`;
  const opening = `${counted(shared, "page is", "pages are")} shared, ${kind}. `;
  if (!top) return [opening];
  const page = top.shared === 1 && report.packed.find((it) => it.gpus.length > 1 && it.users.includes(top.allocation));
  if (page && page.users.length > 1) return [opening, name(allocationNames(page.users)), " lie on one page."];
  return [opening, name(allocationName(top.allocation)), ` has the most: ${count(top.shared)}.`];
}

/** One kernel that fills an array can make all of it look shared. @returns {Child[] | undefined} */
function busiestRange() {
  const top = most(report.ranges, (it) => it.launches);
  const own = sum(top?.allocations ?? [], (it) => it.shared);
  if (top?.allocations && own < shared)
    return [
      "In ",
      name(top.name),
      `, which has ${counted(top.launches, "launch", "launches")}, only ${count(own)} are.`,
    ];
}

/** @returns {Child[] | undefined} */
function longestKernel() {
  const rows = report.statistics.filter((it) => it.category === "kernel" && it.metric === "duration_ns" && it.name);
  const top = report.virtual ? undefined : most(rows, (it) => it.total);
  return (
    top && [
      "The kernel ",
      name(top.name?.replace(/\([^()]*\)$/, "") ?? ""),
      ` took the most time: ${duration(top.total ?? 0)} (${clock}).`,
    ]
  );
}

/** @returns {Child[] | undefined} */
function exposedCopies() {
  const gpus = report.virtual || !data.is_timed ? [] : (report.utilisation ?? []);
  const [copy, overlap] = [sum(gpus, (it) => it.copy_ns), sum(gpus, (it) => it.overlap_ns)];
  if (copy > 0)
    return [`Copies took ${duration(copy)}, and ${percent(overlap, copy)} of that was hidden by compute (${clock}).`];
}

/** @returns {Child[] | undefined} */
function closestPair() {
  const pairs = (sharing.matrix ?? []).flatMap((row, one) =>
    row.slice(0, one).map((pages, other) => ({ one, other, pages })),
  );
  const top = most(pairs, (it) => it.pages);
  if (!top || pairs.length < 2) return;
  const ties = pairs.filter((it) => it.pages === top.pages).length;
  const who = [top.other, top.one].map((index) => agentName(sharing.gpus[index])).join(" and ");
  if (ties === pairs.length) return [`Every pair of GPUs shares ${counted(top.pages, "page")}.`];
  return [
    `${ties > 1 ? `${ties} of the ${pairs.length} pairs of GPUs, such as ${who},` : who} share the most: ${counted(top.pages, "page")}.`,
  ];
}

/** @returns {Child[] | undefined} */
function falseSharing() {
  const top = most(report.detail ?? [], (it) => it.falsely_shared);
  return (
    top && [
      name(allocationName(top.allocation)),
      ` has ${counted(top.falsely_shared ?? 0, "falsely shared page")}, which padding would separate.`,
    ]
  );
}

/** @returns {Child[] | undefined} */
function mainCause() {
  const causes = [...Map.groupBy(memory.traffic ?? [], (it) => it.cause)];
  const top = most(causes, ([, routes]) => sum(routes, (it) => it.bytes));
  return (
    top && [
      `${percent(
        sum(top[1], (it) => it.bytes),
        migrated,
      )} of the bytes that migrated have the cause `,
      name(top[0]),
      ` (${data.memory_source}).`,
    ]
  );
}

/** @returns {Child[] | undefined} */
function pingPong() {
  const top = most(memory.ping_pong ?? [], (it) => it.bytes * it.moves);
  return (
    top && [
      `${bytes(top.bytes)} of `,
      name(allocationNames(top.allocations)),
      top.allocations.length > 1 && ", which share a page,",
      ` moved ${count(top.moves)} times among ${top.agents.length > 4 ? counted(top.agents.length, "holder") : top.agents.join(", ")} (${data.memory_source}).`,
    ]
  );
}

/** @returns {Child[] | undefined} */
function advice() {
  const all = report.advice ?? [];
  if (all.length === 0) return;
  const saved = sum(all, (it) => it.before.faults - it.after.faults);
  return [
    element("a", { href: "#advice" }, counted(all.length, "piece of advice", "pieces of advice")),
    saved > 0 ? ` would save ${counted(saved, "fault")} (modelled).` : " would cut the traffic (modelled).",
  ];
}

/** @returns {Child[] | undefined} */
function idleness() {
  const top = report.virtual ? undefined : most(report.utilisation ?? [], (it) => it.idle_ns);
  return (
    top && [
      `${agentName(top.gpu)} was idle for ${percent(top.idle_ns, top.end_ns - top.start_ns)} of the time from the first work to the last (${clock}).`,
    ]
  );
}

const FINDERS = [
  whatIsShared,
  busiestRange,
  closestPair,
  falseSharing,
  mainCause,
  pingPong,
  advice,
  longestKernel,
  exposedCopies,
  idleness,
];

function tiles() {
  const timed = report.statistics.find((it) => it.category === "kernel" && it.name === null)?.count ?? 0;
  const faults = memory.faults?.filter((it) => it.faults !== null) ?? [];
  const launches = sharing.matrix ? report.coverage.launches : Math.max(timed, report.coverage.launches);
  const all = [
    [count(sharing.gpus.length), `${report.virtual ? "virtual " : ""}${sharing.gpus.length === 1 ? "GPU" : "GPUs"}`],
    (sharing.matrix || launches > 0) && [count(launches), launches === 1 ? "launch" : "launches"],
    sharing.matrix && [count(touched), `pages touched, ${bytes(touched * report.page_bytes)}`],
    sharing.matrix && [count(shared), `pages shared, ${percent(shared, touched)}`],
    memory.traffic && [bytes(migrated), `migrated, ${data.memory_source}`],
    faults.length > 0 && [count(sum(faults, (it) => it.faults)), `faults, ${data.fault_source}`],
  ];
  const made = all.map((tile) => tile && element("div", { class: "card" }, element("b", {}, tile[0]), tile[1]));
  return element("div", { id: "tiles" }, ...made);
}

export function findings() {
  // The heading, coverage and processes are the document's. Its first fact is the page's title again.
  const facts = document.querySelector(".facts");
  facts?.firstElementChild?.remove();
  const found = FINDERS.map((find) => {
    const parts = find();
    return parts && element("li", {}, ...parts);
  });
  const list = found.some(Boolean) ? element("ul", {}, ...found) : element("p", {}, "Nothing stands out.");
  return element(
    "section",
    { id: "findings", "aria-label": "Findings" },
    facts,
    tiles(),
    element(
      "div",
      { class: "cards" },
      card("found", title("Findings"), list),
      document.getElementById("coverage"),
      document.getElementById("processes"),
    ),
  );
}
