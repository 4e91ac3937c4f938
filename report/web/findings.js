// What the page opens on: what is wrong, the few figures that matter most, and what was not seen.

import { data, report } from "uvmprof/data.js";
import { element, title, wideCard } from "uvmprof/dom.js";
import { bytes, count, percent } from "uvmprof/format.js";
import { showBands } from "uvmprof/page_map.js";

const { sharing, memory } = report;

/** @template T @param {T[]} items @param {(item: T) => number | null} amount */
const sum = (items, amount) => items.reduce((total, item) => total + (amount(item) ?? 0), 0);

const degrees = sharing.degrees ?? [];
const touched = sum(degrees, (it) => it.read_only + it.written);
const shared = sum(degrees.slice(1), (it) => it.read_only + it.written);
const migrated = sum(memory.traffic ?? [], (it) => it.bytes);

/** The colouring in which the map shows each cause. @type {Record<string, "gpu" | "sharing" | "kind" | undefined>} */
const COLOURINGS = {
  interleaved: "gpu",
  "cpu-in-every-step": "gpu",
  "initialised-by-gpu": "gpu",
  "false-sharing": "gpu",
};

/** What is in backquotes is code. @param {string} text */
const prose = (text) => text.split("`").map((part, index) => (index % 2 ? element("code", {}, part) : part));

/** @param {Finding} finding */
function entry({ title, explanation, cost, fix, cause, allocations, advice }) {
  const evidence = element("a", { href: "#explorer" }, title);
  evidence.addEventListener("click", () => showBands(allocations, COLOURINGS[cause] ?? "holder"));
  const code = advice.length > 0 && element("a", { href: `#advice-${advice[0] + 1}` }, "Show the code.");
  return element(
    "li",
    {},
    element("p", {}, element("b", {}, evidence)),
    element("p", {}, ...prose(`${explanation} ${cost}`)),
    element("p", {}, element("b", {}, "Fix: "), ...prose(fix), " ", code),
  );
}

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
  const list = report.findings.length > 0 && element("ol", {}, ...report.findings.map(entry));
  return element(
    "section",
    { id: "findings", "aria-label": "Findings" },
    facts,
    tiles(),
    element(
      "div",
      { class: "cards" },
      wideCard("found", title("Findings", data.findings_source), element("p", {}, report.verdict), list),
      document.getElementById("coverage"),
      document.getElementById("processes"),
    ),
  );
}
