// The theme's colours, for what CSS cannot paint.

import { element } from "uvmprof/dom.js";
import { CPU_COLOUR, GPU_COLOURS, MAP_KEYS } from "uvmprof/palette.js";

const probe = document.body.appendChild(element("span", { hidden: "" }));
const pixel = element("canvas").getContext("2d", { willReadFrequently: true });
/** @type {Map<string, number[]>} */
const known = new Map();
addEventListener("theme", () => known.clear());

/** Red, green and blue. @param {string} css */
export function channels(css) {
  if (!known.has(css) && pixel) {
    probe.style.color = css;
    pixel.fillStyle = getComputedStyle(probe).color;
    pixel.fillRect(0, 0, 1, 1);
    known.set(css, [...pixel.getImageData(0, 0, 1, 1).data.slice(0, 3)]);
  }
  return known.get(css) ?? [0, 0, 0];
}

/** @param {string} css */
export const resolved = (css) => `rgb(${channels(css).join()})`;

/** Black or white, whichever reads better on it. @param {string} css */
export function inkOn(css) {
  const [red, green, blue] = channels(css);
  return 0.3 * red + 0.59 * green + 0.11 * blue > 120 ? "#000" : "#fff";
}

/** @param {string} css @param {number} percent @param {string} [other] */
export const mixed = (css, percent, other = "var(--card)") => `color-mix(in srgb, ${css} ${percent}%, ${other})`;

/** In both themes: a darker shade would sink into a dark page. @param {string} css @param {number} percent */
export const paler = (css, percent) => mixed(css, percent, "white");

/** @param {number} agent */
export const agentColour = (agent) => (agent < 0 ? CPU_COLOUR : GPU_COLOURS[agent % GPU_COLOURS.length]);

export const COPY = MAP_KEYS.Copy.colour;

/** @param {string} css @param {string} [kind] */
export const swatch = (css, kind = "") => element("i", { class: `swatch ${kind}`, style: `background-color: ${css}` });
