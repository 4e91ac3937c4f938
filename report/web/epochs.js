// Between spans of time and the epochs of kernels in them.

import { eachWithin, lanes } from "uvmprof/data.js";
import { agentName } from "uvmprof/format.js";

const streams = lanes.filter((it) => it.kind === "stream");

/** @param {Span} span @param {(gpu: number, epoch: number, start: number, end: number) => void} visit */
function eachEpoch(span, visit) {
  for (const lane of streams) {
    eachWithin(lane, span, (at) => {
      if (!lane.is_copy[at] && !Number.isNaN(lane.epoch[at]))
        visit(lane.owner, lane.epoch[at], lane.start[at], lane.end[at]);
    });
  }
}

const ALWAYS = { start: 0, end: Infinity };

/** The first and the last of each GPU. @param {Span} span */
export function epochsIn(span) {
  /** @type {Map<number, number[]>} */
  const all = new Map();
  eachEpoch(span, (gpu, epoch) => {
    const [first, last] = all.get(gpu) ?? [epoch, epoch];
    all.set(gpu, [Math.min(first, epoch), Math.max(last, epoch)]);
  });
  return all;
}

/** `Epochs 2–3 of gpu0, gpu1; 2 of gpu2.` @param {Span} span */
export function describeEpochs(span) {
  const groups = Map.groupBy(epochsIn(span), ([, [first, last]]) => (first === last ? `${first}` : `${first}–${last}`));
  const parts = [...groups].map(([epochs, all]) => `${epochs} of ${all.map(([gpu]) => agentName(gpu)).join(", ")}`);
  return parts.length > 0 ? `Epochs ${parts.join("; ")}.` : "No kernel ran in this span.";
}

/** From the first of them on any GPU to the last. @param {number} first @param {number} last @returns {Span | null} */
export function spanOfEpochs(first, last) {
  const span = { start: Infinity, end: 0 };
  eachEpoch(ALWAYS, (_, epoch, start, end) => {
    if (first <= epoch && epoch <= last)
      [span.start, span.end] = [Math.min(span.start, start), Math.max(span.end, end)];
  });
  return span.start <= span.end ? span : null;
}

/** The GPU with the most, whose epochs the map's axis has. */
export const leadingGpu = [...epochsIn(ALWAYS)].sort((one, other) => other[1][1] - one[1][1]).at(0)?.[0];

/** Where its epochs begin, as far as there is room to say. @param {Viewport} view @returns {[number, string][]} */
export function epochTicks(view) {
  /** @type {Map<number, number>} */
  const byPixel = new Map();
  eachEpoch(view, (gpu, epoch, start) => {
    const x = Math.max(0, Math.round(view.x(start)));
    if (gpu === leadingGpu && !byPixel.has(x)) byPixel.set(x, epoch);
  });
  let free = 0;
  return [...byPixel]
    .sort((one, other) => one[0] - other[0])
    .flatMap(([x, epoch]) => {
      if (x < free) return [];
      free = x + 16 + 7 * String(epoch).length;
      return [/** @type {[number, string]} */ ([x, String(epoch)])];
    });
}
