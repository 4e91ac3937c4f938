// Arranges the timeline's lanes in groups of rows, which fold.

import { data, lanes, processName } from "uvmprof/data.js";
import { agentName, counted } from "uvmprof/format.js";

const ROW_PIXELS = 20;
/** With more GPUs than this, they start folded. */
const FEW = 4;
/** Any more threads, or rows of a group, are drawn over each other. */
const MANY = 16;

/**
 * @typedef {{label: string, lanes: Lane[]}} Row
 * @typedef {object} Group
 * @property {string} label
 * @property {number | null} gpu
 * @property {Lane[]} open what its first row shows while it is open
 * @property {Lane[]} folded
 * @property {Row[]} rows
 * @property {boolean} isOpen
 * @typedef {Row & {group: Group, isFirst: boolean, top: number, height: number}} PlacedRow
 */

/** @param {LaneKind[]} kinds */
const lanesOf = (...kinds) => lanes.filter((lane) => kinds.includes(lane.kind));

/** In a job, after its process. @param {Lane} lane @param {string} name */
const labelOf = (lane, name) => [processName(lane.process), name].filter(Boolean).join(", ");

/** @param {Lane[]} all */
const byOwner = (all) => [...Map.groupBy(all, (lane) => lane.owner)].sort(([one], [other]) => one - other);

/** @param {Lane[]} all @param {(lane: Lane) => string} label @returns {Row[]} */
function rowsOf(all, label) {
  const rows = all.map((lane, index) => {
    const isDeeper = index > 0 && label(all[index - 1]) === label(lane);
    return { label: isDeeper ? "" : label(lane), lanes: [lane] };
  });
  const rest = all.slice(MANY - 1);
  return all.length > MANY ? [...rows.slice(0, MANY - 1), { label: `${rest.length} more`, lanes: rest }] : rows;
}

/** @param {string} label @param {Lane[]} all @returns {Group[]} */
const oneRow = (label, all) =>
  all.length > 0 ? [{ label, gpu: null, open: all, folded: all, rows: [], isOpen: false }] : [];

/** @returns {Group[]} */
function threadGroups() {
  const threads = byOwner(lanesOf("ranges", "calls"));
  threads.sort(([, [one]], [, [other]]) => (one.process ?? 0) - (other.process ?? 0));
  const groups = threads.slice(0, MANY).map(([id, own], index) => {
    const rows = own.length > 1 ? rowsOf(own, (lane) => (lane.kind === "calls" ? "CUDA calls" : "NVTX ranges")) : [];
    const isOpen = own.length > 1 && (threads.length <= 2 || index === 0);
    const calls = own.filter((lane) => lane.kind === "calls");
    return {
      label: labelOf(own[0], own[0].name || `thread ${id}`),
      gpu: null,
      open: [],
      folded: calls.length > 0 ? calls : own,
      rows,
      isOpen,
    };
  });
  const rest = threads.slice(MANY);
  return [
    ...groups,
    ...oneRow(
      counted(rest.length, "more thread"),
      rest.flatMap(([, own]) => own),
    ),
  ];
}

/** @returns {Group[]} */
function gpuGroups() {
  const gpus = byOwner(lanesOf("busy", "stream"));
  return gpus.map(([gpu, own]) => {
    const streams = own.filter((lane) => lane.kind === "stream");
    return {
      label: agentName(gpu),
      gpu,
      open: own.filter((lane) => lane.kind === "busy"),
      folded: streams,
      rows: rowsOf(streams, (lane) => labelOf(lane, lane.name)),
      isOpen: gpus.length <= FEW && lanesOf("stream").length <= MANY,
    };
  });
}

/** @param {"migrations" | "faults"} kind @param {boolean} isOpen @returns {Group[]} */
function memoryGroup(kind, isOpen) {
  const own = lanesOf(kind);
  const rows = rowsOf(own, (lane) => lane.name);
  const source = kind === "faults" ? data.fault_source : data.memory_source;
  const caveat = ["modelled", "incomplete"].find((it) => source?.endsWith(it));
  const label = caveat ? `${kind} (${caveat})` : kind;
  return oneRow(label, own).map((group) => ({ ...group, open: [], rows, isOpen }));
}

const groups = [
  ...oneRow("phases", lanesOf("phases")),
  ...threadGroups(),
  ...gpuGroups(),
  ...memoryGroup("migrations", true),
  ...memoryGroup("faults", false),
];

/** @returns {PlacedRow[]} */
export function placeRows() {
  const rows = groups.flatMap((group) => [
    { label: group.label, lanes: group.isOpen ? group.open : group.folded, group, isFirst: true },
    ...(group.isOpen ? group.rows : []).map((row) => ({ ...row, group, isFirst: false })),
  ]);
  const height = rows.length > MANY ? ROW_PIXELS - 4 : ROW_PIXELS;
  return rows.map((row, index) => ({ ...row, top: index * height, height }));
}
