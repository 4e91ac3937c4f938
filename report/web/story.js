// All that happened to one page.

import { agentColour, swatch } from "uvmprof/colours.js";
import { accesses, cellAt, clock, data, eachWithin, holders, report, rowEdges, summed } from "uvmprof/data.js";
import { copyable, element, note, table, title } from "uvmprof/dom.js";
import { agentName, count, counted } from "uvmprof/format.js";
import { addressOf, bandName, pageAt } from "uvmprof/map_layout.js";
import { sharing } from "uvmprof/matrix.js";
import { BY_KERNEL, WRITES } from "uvmprof/palette.js";
import { selection, wholeRun } from "uvmprof/state.js";

/** @typedef {{time: number, event: string, agent: number | null, detail: string, isDrivers: boolean}} PageEvent */

const FIRST_EVENTS = 60;
const starts = summed(data.stories?.start_steps ?? []);

/** @param {number} position @param {Span} span @param {(marks: Marks, mark: number) => void} visit */
export function eachMarkOn(position, span, visit) {
  for (const marks of [accesses, holders]) {
    eachWithin(marks, span, (mark) => {
      if (marks.from[mark] <= position && position < marks.from[mark] + marks.pages[mark]) visit(marks, mark);
    });
  }
}

/** @param {Marks} marks @param {number} mark */
export function roleOf(marks, mark) {
  if (marks === holders) return "holder";
  const isCopy = marks.agent[mark] >= 0 && !(marks.flags[mark] & BY_KERNEL);
  return `${marks.flags[mark] & WRITES ? "write" : "read"}${isCopy ? " (copy)" : ""}`;
}

/** @param {number} position */
export function describeSharing(position) {
  if (!report.sharing.matrix) return "";
  const [row, { rows, span }] = [cellAt(rowEdges, position), sharing.value];
  const [shared, pages] = [rows.shared[row], data.map.rows.pages[row]];
  const when = span && rows !== data.map.rows ? " in the selected span" : "";
  if (shared === 0) return `Not shared${when}.`;
  if (shared < pages) return `${count(shared)} of the ${count(pages)} pages in its row are shared.`;
  return `Shared${rows.shared_written[row] > 0 ? " and written" : ", read-only"}${when}.`;
}

/** @param {Stories} stories @param {number} page @returns {PageEvent[]} */
function exactStory(stories, page) {
  return stories.first_page.flatMap((first, index) => {
    if (page < first || page >= first + stories.pages[index]) return [];
    const [event, detail] = [stories.words[stories.event[index]], stories.words[stories.detail[index]]];
    return {
      time: starts[index],
      event,
      agent: stories.agent[index],
      detail,
      isDrivers: stories.is_drivers[index] > 0,
    };
  });
}

/** From the map's own marks. @param {number} position */
function outline(position) {
  /** @type {PageEvent[]} */
  const events = [];
  eachMarkOn(position, wholeRun, (marks, mark) => {
    const detail = `until ${(marks.end[mark] / 1e6).toFixed(3)}`;
    events.push({
      time: marks.start[mark],
      event: roleOf(marks, mark),
      agent: marks.agent[mark],
      detail,
      isDrivers: marks === holders,
    });
  });
  return events.sort((one, other) => one.time - other.time);
}

/** @param {number | null} agent */
const agentCell = (agent) =>
  agent !== null && element("span", { class: "agent" }, swatch(agentColour(agent)), agentName(agent));

/** @param {PageEvent[]} events */
function summary(events) {
  const moves = events.filter((it) => it.event === "migrate").length;
  const parts = ["read", "write"].flatMap((kind) => {
    const agents = new Set(events.filter((it) => it.event === kind).map((it) => it.agent ?? 0));
    const names = [...agents].sort((one, other) => one - other).map(agentName);
    return names.length > 0 ? `${kind === "read" ? "Read" : "Written"} by ${names.join(", ")}.` : [];
  });
  return [...parts, moves > 0 ? `Moved ${counted(moves, "time")}.` : ""].join(" ");
}

/** @param {number} position @returns {Child[]} */
export function story(position) {
  const { band, number, offset, address } = pageAt(position);
  const [all, span] = [data.stories ? exactStory(data.stories, number) : outline(position), selection.value];
  const events = all.filter((it) => !span || (span.start <= it.time && it.time < span.end));
  const columns = {
    ms: (/** @type {PageEvent} */ it) => (it.time / 1e6).toFixed(3),
    event: (/** @type {PageEvent} */ it) => `${it.event}${it.isDrivers ? "*" : ""}`,
    agent: (/** @type {PageEvent} */ it) => agentCell(it.agent),
    detail: (/** @type {PageEvent} */ it) => it.detail,
  };
  // Several processes may have the address.
  const owner = report.processes && band.allocation !== null ? ` --allocation ${band.allocation}` : "";
  const reduced =
    "The run is too large for this file to hold each page's story. This is an outline of the page and its neighbours; the command tells it all.";
  return [
    title(`${bandName(band)}, page ${count(offset)}`, address),
    element("p", {}, `${describeSharing(position)} ${data.stories ? summary(events) : ""}`),
    !data.stories && element("p", { class: "warning" }, reduced),
    span &&
      note(
        `These are the ${count(events.length)} of its ${counted(all.length, "event")} that begin in the selected span.`,
      ),
    copyable(
      element(
        "pre",
        {},
        `${data.command} --page ${owner ? address : addressOf(number)}${data.has_allocation_filter ? "" : owner}`,
      ),
    ),
    note(`Times: ${clock}.`, data.story_legend && ` The driver's events: ${data.story_legend}.`),
    element("div", { id: "story", "aria-live": "off" }, table(events, 4, columns, FIRST_EVENTS)),
  ];
}
