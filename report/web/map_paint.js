// Paints the page map pixel by pixel. Every mark gets at least one, and where rows compete for a
// pixel the shared one wins. Of agents the smallest mark wins, and equal ones take the lines in turn.
// A browser test holds it to the figures of `report/src/figure/map_grid.rs`.

import { agentColour, channels, inkOn, mixed, resolved } from "uvmprof/colours.js";
import { accesses, contended, data, eachWithin, holders, report, rowEdges } from "uvmprof/data.js";
import { agentName } from "uvmprof/format.js";
import { levelOf, pixelOf } from "uvmprof/map_layout.js";
import { sharing } from "uvmprof/matrix.js";
import { BY_KERNEL, IS_MINOR, MAP_KEYS, WRITES } from "uvmprof/palette.js";
import { GUTTER } from "uvmprof/time_plot.js";

/**
 * @typedef {"gpu" | "sharing" | "kind" | "holder"} Colouring
 * @typedef {{name: string, colour: string}} Key
 */

/** A pixel holds an index of its colouring's keys, plus one. */
const [NOT_KERNEL, PRIVATE, PARTLY, SHARED, PARTLY_WRITTEN, SHARED_WRITTEN] = [1, 2, 3, 4, 5, 6];
const [READ, WRITTEN] = [1, 2];

const agents = [-1, ...report.sharing.gpus];
const agentCodes = new Map(agents.map((agent, index) => [agent, index + 1]));
const agentKeys = agents.map((agent) => ({ name: agentName(agent), colour: agentColour(agent) }));
const COPIED = agents.length + 1;

/** @type {Record<Colouring, Key[]>} */
export const KEYS = {
  gpu: [...agentKeys, MAP_KEYS.Copy, MAP_KEYS.Several],
  sharing: [
    MAP_KEYS.NotKernel,
    MAP_KEYS.Private,
    MAP_KEYS.SomeShared,
    MAP_KEYS.Shared,
    MAP_KEYS.SomeSharedWritten,
    MAP_KEYS.SharedWritten,
  ],
  kind: [MAP_KEYS.Read, MAP_KEYS.Written, MAP_KEYS.Both],
  holder: [...agentKeys, MAP_KEYS.Several],
};

/** @param {Marks} marks */
const placed = (marks) => ({
  marks,
  tops: Float64Array.from(marks.from, levelOf),
  bottoms: Float64Array.from(marks.from, (from, index) => levelOf(from + marks.pages[index])),
});
const layers = { accesses: placed(accesses), contended: placed(contended), holders: placed(holders) };
const rowLevels = rowEdges.map(levelOf);

/** The lines of pixels that something gets, as `[first, end)`. @param {number} top @param {number} bottom @param {Viewport} view */
function linesOf(top, bottom, view) {
  if (bottom <= view.top || top >= view.bottom) return [0, 0];
  const first = Math.max(0, Math.min(view.height - 1, Math.round(pixelOf(top, view))));
  return [first, Math.max(first + 1, Math.min(view.height, Math.round(pixelOf(bottom, view))))];
}

/** The most shared row on each line of pixels, and its code. @param {Viewport} view */
export function sharedLines(view) {
  const [codes, rows] = [new Uint8Array(view.height).fill(PRIVATE), new Int32Array(view.height).fill(-1)];
  const { shared, shared_written } = sharing.value.rows;
  data.map.rows.pages.forEach((pages, row) => {
    if (shared[row] === 0) return;
    const isPartly = 2 * shared[row] < pages;
    const code = (shared_written[row] > 0 ? SHARED_WRITTEN : SHARED) - Number(isPartly);
    const [first, end] = linesOf(rowLevels[row], rowLevels[row + 1], view);
    for (let y = first; y < end; y++) if (code > codes[y]) [codes[y], rows[y]] = [code, row];
  });
  return { codes, rows };
}

/** @param {Colouring} colouring @param {number} agent @param {number} flags */
function codeOf(colouring, agent, flags) {
  if (colouring === "kind") return flags & WRITES ? WRITTEN : READ;
  if (colouring === "sharing") return flags & BY_KERNEL ? PRIVATE : NOT_KERNEL;
  const isCopy = colouring === "gpu" && agent >= 0 && !(flags & BY_KERNEL);
  return isCopy ? COPIED : (agentCodes.get(agent) ?? 0);
}

/**
 * Each pixel's code, and whether several holders are on it. Pixels go column by column.
 * @param {Viewport} view @param {Colouring} colouring @param {number} only a code, or 0 for all
 */
function rasterise(view, colouring, only) {
  const { width, height } = view;
  const [codes, ranks] = [new Uint16Array(width * height), new Uint16Array(width * height)];
  const several = new Uint8Array(width * height);
  // Where a mark has too few lines to take turns by them, the agent that shows least wins.
  const shown = new Int32Array(KEYS[colouring].length + 1);
  const [byAgent, isHolder] = [colouring === "gpu" || colouring === "holder", colouring === "holder"];
  /** @param {typeof layers.accesses} layer @param {number} [fixed] a code that goes over all others */
  const paint = ({ marks, tops, bottoms }, fixed) =>
    eachWithin(marks, view, (mark) => {
      const code = fixed ?? codeOf(colouring, marks.agent[mark], marks.flags[mark]);
      if (byAgent && only && code !== only) return;
      const [first, end] = linesOf(tops[mark], bottoms[mark], view);
      const left = Math.max(0, Math.min(width - 1, Math.round(view.x(marks.start[mark]))));
      const right = Math.max(left + 1, Math.min(width, Math.round(view.x(marks.end[mark]))));
      const size = isHolder && marks.flags[mark] & IS_MINOR ? 16 : Math.log2((end - first) * (right - left)) >> 1;
      const isThin = !fixed && end - first < COPIED;
      for (let column = left * height; column < right * height; column += height) {
        for (let y = first, at = column + first; y < end; y++, at++) {
          const [before, rank] = [codes[at], fixed ? 0 : 128 * (size + 1) + ((code + y) % COPIED)];
          if (isHolder && before && before !== code) several[at] = Number(!fixed);
          if (!byAgent) codes[at] = colouring === "kind" ? before | code : Math.max(before, code);
          else if (
            !before ||
            (isThin && rank >> 7 === ranks[at] >> 7 ? shown[code] <= shown[before] : rank <= ranks[at])
          ) {
            shown[before]--;
            shown[code]++;
            codes[at] = code;
            ranks[at] = rank;
          }
        }
      }
    });
  paint(isHolder ? layers.holders : layers.accesses);
  if (byAgent) paint(layers.contended, KEYS[colouring].length);
  return { codes, several };
}

/** @param {string} css */
const packed = (css) => new Uint32Array(Uint8Array.of(...channels(css), 255).buffer)[0];

/**
 * The map, and the codes that occur on it.
 * @param {Viewport} view @param {Colouring} colouring @param {number} only a code, or 0 for all
 */
export function mapImage(view, colouring, only) {
  const { width, height } = view;
  const [{ codes, several }, lines] = [rasterise(view, colouring, only), sharedLines(view).codes];
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  const plain = [0, ...KEYS[colouring].map((key) => packed(key.colour))];
  const hatched = [0, ...KEYS[colouring].map((key) => packed(mixed(key.colour, 25, inkOn(key.colour))))];
  const occurs = new Uint8Array(plain.length);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      let code = codes[x * height + y];
      if (colouring === "sharing" && code === PRIVATE) code = lines[y];
      if (only && code !== only) continue;
      const isHatched = several[x * height + y];
      pixels[y * width + x] = (isHatched && (x + y) % 5 === 0 ? hatched : plain)[code];
      occurs[code] = 1;
    }
  }
  return { image, occurs };
}

/** Beside the map, whatever its colouring, so that one shared page in millions shows. @param {CanvasRenderingContext2D} canvas @param {Viewport} view */
export function paintSharedMarks(canvas, view) {
  const lines = sharedLines(view).codes;
  for (const code of [PARTLY, SHARED, PARTLY_WRITTEN, SHARED_WRITTEN]) {
    canvas.fillStyle = resolved(KEYS.sharing[code - 1].colour);
    lines.forEach((own, y) => {
      if (own === code) canvas.fillRect(view.width + 4, y - 1, GUTTER - 6, 3);
    });
  }
}
