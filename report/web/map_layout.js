// Where pages lie on the map, as fractions of its height. Within an allocation the scale is even.

import { roundStep } from "uvmprof/charts.js";
import { cellAt, data, report, summed } from "uvmprof/data.js";
import { brief } from "uvmprof/format.js";
import { ADDRESS_SPACE_BYTES } from "uvmprof/palette.js";

export const bands = data.map.bands;

const TICK_PIXELS = 34;
const positionEdges = summed([0, ...bands.map((band) => band.to - band.from)]);

export const bandEdges = data.map.band_edges;

/** @param {ArrayLike<number>} from @param {ArrayLike<number>} to @param {number} value */
function convert(from, to, value) {
  const band = cellAt(from, value);
  return to[band] + ((value - from[band]) / (from[band + 1] - from[band])) * (to[band + 1] - to[band]);
}

/** @param {number} position */
export const levelOf = (position) => convert(positionEdges, bandEdges, position);

/** @param {number} level */
export const positionAt = (level) =>
  Math.max(0, Math.min(positionEdges[bands.length] - 1, Math.floor(convert(bandEdges, positionEdges, level))));

/** @param {number} level @param {Viewport} view */
export const pixelOf = (level, view) => ((level - view.top) / (view.bottom - view.top)) * view.height;

/** @param {number} y @param {Viewport} view */
export const levelAt = (y, view) => view.top + (y / view.height) * (view.bottom - view.top);

const namesakes = Map.groupBy(bands, (band) => `${band.process} ${band.name}`);

/** With its id, if the name is not its alone. @param {Band} band */
export function bandName({ allocation, name, process, packed_with }) {
  const isUnique = name !== null && namesakes.get(`${process} ${name}`)?.length === 1;
  const bare = allocation === null ? "unknown" : isUnique ? name : `#${allocation} ${name ?? ""}`.trim();
  const own = process === null ? bare : `${bare} of ${process}`;
  return packed_with === null ? own : `${own} + ${packed_with}`;
}

/** In a job, a page's number has its process in its top bits. */
export const PAGES_PER_PROCESS = report.processes ? ADDRESS_SPACE_BYTES / report.page_bytes : Infinity;

/** @param {number} page */
export const addressOf = (page) => `0x${(BigInt(page) * BigInt(report.page_bytes)).toString(16)}`;

/** @param {number} position */
export function pageAt(position) {
  const band = bands[cellAt(positionEdges, position)];
  const number = band.first_page + position - band.from;
  const address = addressOf(number % PAGES_PER_PROCESS);
  return { band, number, offset: position - band.from, address };
}

/** Those in sight that are at least so tall, with their edges in pixels. @param {Viewport} view @param {number} pixels */
export function bandsInSight(view, pixels) {
  return bands.flatMap((band, index) => {
    const top = Math.max(0, pixelOf(bandEdges[index], view));
    const bottom = Math.min(view.height, pixelOf(bandEdges[index + 1], view));
    return bottom - top >= pixels ? [{ band, top, bottom }] : [];
  });
}

/** Page numbers within each allocation. @param {Viewport} view @returns {[number, string][]} */
export function pageTicks(view) {
  return bandsInSight(view, TICK_PIXELS).flatMap(({ band, top, bottom }) => {
    const [first, last] = [top + 0.01, bottom - 14].map((y) => positionAt(levelAt(y, view)) - band.from);
    const step = roundStep(Math.max(1, ((last - first) * TICK_PIXELS) / (bottom - top)));
    /** @type {[number, string][]} */
    const ticks = [];
    for (let page = Math.ceil(first / step) * step; page <= last; page += step) {
      const isRound = page >= 1e4 && step * 20 >= page;
      ticks.push([levelOf(band.from + page + 0.5), isRound ? brief(page) : String(page)]);
    }
    return ticks;
  });
}
