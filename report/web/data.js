// Unpacks what the page embeds.

/** @param {string} id */
const embedded = (id) => document.getElementById(id)?.textContent ?? "";

/** @returns {Promise<PageData>} */
function unpack() {
  const text = atob(embedded("packed-data"));
  const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

/** @param {(number | null)[]} steps */
export function summed(steps) {
  const values = new Float64Array(steps.length);
  let sum = 0;
  steps.forEach((step, index) => {
    sum += step ?? 0;
    values[index] = step === null ? Number.NaN : sum;
  });
  return values;
}

/** @param {PackedTimes} packed @returns {Times} */
function times(packed) {
  const start = summed(packed.start_steps);
  const end = start.map((time, index) => time + packed.lengths[index]);
  const reach = end.slice();
  for (let index = 1; index < reach.length; index++) reach[index] = Math.max(reach[index], reach[index - 1]);
  return { start, end, reach };
}

/** How many of some ascending numbers are below `limit`. @param {ArrayLike<number>} sorted @param {number} limit */
export function countBelow(sorted, limit) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The index of the cell between `edges` that holds `value`, or is nearest. @param {ArrayLike<number>} edges @param {number} value */
export function cellAt(edges, value) {
  const below = countBelow(edges, value);
  return Math.max(0, Math.min(edges.length - 2, edges[below] === value ? below : below - 1));
}

/** Visits the items that overlap a span, and instants in it. @param {Times} items @param {Span} span @param {(index: number) => void} visit */
export function eachWithin(items, span, visit) {
  const last = countBelow(items.start, span.end);
  for (let index = countBelow(items.reach, span.start); index < last; index++) {
    if (items.end[index] > span.start || items.start[index] >= span.start) visit(index);
  }
}

/** @type {JsonReport} */
export const report = JSON.parse(embedded("report-json"));
/** Of the report's lists that were cut short, by JSON pointer. @type {Record<string, number | undefined>} */
export const fullLengths = JSON.parse(embedded("full-lengths"));
export const data = await unpack();

/** @type {Lane[]} */
export const lanes = data.timeline.lanes.map(({ bars, ...track }) => ({
  ...track,
  ...bars,
  ...times(bars),
  call: summed(bars.call_steps),
  epoch: summed(bars.epoch_steps),
}));

/** @type {Marks} */
export const accesses = { ...data.map.accesses, ...times(data.map.accesses) };
/** @type {Marks} */
export const contended = { ...data.map.contended, ...times(data.map.contended) };
/** @type {Marks} */
export const holders = { ...data.map.holders, ...times(data.map.holders) };
export const rowEdges = summed([0, ...data.map.rows.pages]);

/** @param {number | null | undefined} index */
export const processName = (index) => report.processes?.[index ?? -1]?.name;

const allocations = new Map(report.allocations.map((it) => [it.allocation, it]));

/** @param {number | null} id */
export function allocationName(id) {
  if (id === null) return "unknown memory";
  const { name, process } = allocations.get(id) ?? {};
  return [name ?? `allocation ${id}`, processName(process)].filter(Boolean).join(" of ");
}

/** Of those that share a page, each name once. @param {number[]} ids */
export const allocationNames = (ids) => [...new Set(ids.map(allocationName))].join(", ") || allocationName(null);

/** What the times on this page are. */
export const clock = report.virtual
  ? "virtual clock, not GPU time"
  : data.is_timed
    ? "measured"
    : "estimated by the recorder";
