// What the model of the driver says: advice, other policies, and how far to trust it.

import { allocationNames, report } from "uvmprof/data.js";
import { card, copyable, element, note, section, switcher, table, title } from "uvmprof/dom.js";
import { bytes, count, duration, fileName } from "uvmprof/format.js";
import { sizeBars } from "uvmprof/memory.js";
import { Choice } from "uvmprof/state.js";

const { policies, model, model_error } = report.memory;
const toolkit = new Choice(/** @type {"cuda12" | "cuda13"} */ ("cuda12"));

/** @param {Cost} cost */
const traffic = (cost) => bytes(cost.migrated_bytes + cost.remote_bytes);

/** @param {Advice} advice @param {number} index */
function entry(advice, index) {
  const { name, site, remedy, where, before, after } = advice;
  const source = element("pre");
  toolkit.watch((chosen) => source.replaceChildren((advice.python ?? advice[chosen]).join("\n")));
  return element(
    "li",
    { id: `advice-${index + 1}` },
    element(
      "p",
      {},
      element("code", {}, name ?? "pointer"),
      advice.processes && ` of ${advice.processes}`,
      site && ` (${fileName(site)})`,
      advice.packed_with.length > 0 && `, on a page with ${allocationNames(advice.packed_with)}`,
      ": ",
      element("b", {}, remedy),
      `, ${where}.`,
    ),
    note(
      `Saves ${duration(advice.saving.stall_ns)} of ${duration(before.stall_ns)}. Faults ${count(before.faults)} → ${count(after.faults)}, traffic ${traffic(before)} → ${traffic(after)}.`,
    ),
    copyable(source),
  );
}

function adviceCard() {
  if (!report.advice) return null;
  const heading = title("Calls to add", "modelled");
  if (report.advice.length === 0)
    return card(
      "calls",
      heading,
      element("p", {}, report.advice_withheld ?? "No hint that was tried saves enough to add it."),
    );
  return card(
    "calls",
    element(
      "div",
      { class: "bar" },
      heading,
      switcher("For", toolkit, [
        ["cuda12", "CUDA 12"],
        ["cuda13", "CUDA 13"],
      ]),
    ),
    element("ol", {}, ...report.advice.map(entry)),
    note(
      "Figures are of the whole run, each with the advice above it. Give a prefetch the launch's stream, if it has one.",
    ),
    report.advice_withheld !== null && note(report.advice_withheld),
  );
}

function errorTable() {
  if (!model_error) return null;
  const { migrated_bytes, cpu_faults, gpu_faults } = model_error;
  const rows = [
    cpu_faults && { name: "CPU faults", show: count, ...cpu_faults },
    gpu_faults && { name: "GPU fault batches", show: count, ...gpu_faults },
    migrated_bytes && { name: "migrated", show: bytes, ...migrated_bytes },
  ];
  return table(
    rows.flatMap((row) => row ?? []),
    1,
    {
      "the model's error": (it) => it.name,
      [model_error.complete ? "measured" : "measured, incomplete"]: (it) => it.show(it.measured),
      modelled: (it) => it.show(it.modelled),
      error: (it) => (it.error === null ? "–" : `${it.error < 0 ? "" : "+"}${(100 * it.error).toFixed(1)}%`),
    },
  );
}

/** @param {PolicyCost[]} all */
function rangeNote(all) {
  const ranges = all
    .filter(({ range }) => range.open || range.stall_ns[0] < range.stall_ns[1])
    .map(
      ({ policy, range }) => `${policy} ${range.stall_ns.map(duration).join(" to ")}${range.open ? " or more" : ""}`,
    );
  return ranges.length > 0 && note(`The trace leaves these stalls open: ${ranges.join("; ")}.`);
}

function policyCard() {
  if (!policies) return null;
  const assumptions = element(
    "ul",
    { class: "note" },
    ...(model?.assumptions ?? []).map((it) => element("li", {}, it)),
  );
  return card(
    "policies",
    title("If the driver had another policy", "modelled, over the whole run"),
    sizeBars(
      policies.map((it) => it.policy),
      [
        { name: "migrated", colour: "var(--series-0)", values: policies.map((it) => it.migrated_bytes) },
        { name: "accessed remotely", colour: "var(--series-1)", values: policies.map((it) => it.remote_bytes) },
      ],
    ),
    table(policies, 1, {
      policy: (it) => it.policy,
      faults: (it) => count(it.faults),
      migrated: (it) => bytes(it.migrated_bytes),
      remote: (it) => bytes(it.remote_bytes),
      traffic,
      stall: (it) => duration(it.stall_ns),
    }),
    rangeNote(policies),
    errorTable(),
    element("details", {}, element("summary", { class: "note" }, "What the model assumes"), assumptions),
  );
}

export const adviceSection = () => section("advice", "Advice", adviceCard(), policyCard());
