// Sharing within each NVTX range and phase, which can differ greatly from that of the whole run.

import { allocationName, fullLengths, report } from "uvmprof/data.js";
import { button, card, clipped, cutShort, fill, note, table, title } from "uvmprof/dom.js";
import { count } from "uvmprof/format.js";
import { matrixTable } from "uvmprof/matrix.js";
import { Choice } from "uvmprof/state.js";

/** @param {Part} part @param {"touched" | "shared"} key */
const pages = (part, key) => part.allocations?.reduce((sum, it) => sum + it[key], 0) ?? null;

/** @param {Part} part */
function sharingOf(part) {
  const rows =
    part.allocations?.toSorted((one, other) => other.shared - one.shared || other.touched - one.touched) ?? [];
  /** @type {Record<string, (row: (typeof rows)[number]) => Child>} */
  const columns = {
    allocation: (it) => clipped(`#${it.allocation} ${allocationName(it.allocation)}`),
    class: (it) => `${it.sharing}, ${it.access}`,
    pattern: (it) => it.pattern,
    touched: (it) => count(it.touched),
    shared: (it) => count(it.shared),
  };
  return [title(`Sharing in ${part.name}`), matrixTable(part.matrix ?? [], false), table(rows, 3, columns, 4)];
}

export function rangeCards() {
  const parts = report.ranges.filter((it) => it.launches > 0);
  // A lone phase is the whole report again.
  if (parts.length < 2 && parts.every((it) => it.kind === "phase")) return [];
  const chosen = new Choice(parts.find((it) => it.matrix));
  const shown = card("range-sharing");
  chosen.watch((part) => part && fill(shown, sharingOf(part)));
  const list = table(parts, 2, {
    name: (it) => (it.matrix ? button(it.name, () => chosen.set(it), { class: "link clipped" }) : clipped(it.name)),
    kind: (it) => clipped(it.kernels ? `phase of ${it.kernels.join(", ")}` : "NVTX range"),
    instances: (it) => count(it.instances),
    launches: (it) => count(it.launches),
    touched: (it) => count(pages(it, "touched")),
    shared: (it) => count(pages(it, "shared")),
  });
  const hint = note("Each has the work that was submitted in it. --range NAME limits a report to one.");
  return [
    card("ranges", title("Ranges and phases"), list, hint, cutShort(report.ranges.length, fullLengths["/ranges"])),
    chosen.value && shown,
  ];
}
