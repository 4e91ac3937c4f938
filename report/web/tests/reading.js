// Reads and works a page as its reader would, and works out from the exports what it should show.

import { settle, uvmprof } from "./browser.js";

/** @typedef {import("playwright-core").Page} Page */

/** @param {string[]} words */
export const json = (...words) => JSON.parse(uvmprof(...words, "--format", "json"));

/** The text of each cell of the first table in a part of the page. @param {Page} page @param {string} part */
export const cells = (page, part) =>
  page
    .locator(`${part} tbody`)
    .first()
    .evaluate((body) => [...body.children].map((row) => [...row.querySelectorAll("td")].map((it) => it.textContent)));

/** @param {string} text */
export const number = (text) => (text === "–" ? null : Number(text.replaceAll(",", "")));

/** @param {Page} page @param {string} part */
export const matrixIn = async (page, part) => (await cells(page, part)).map((row) => row.map(number));

/** The span in view in nanoseconds, as the axis' labels give it. @param {Page} page @param {string} plot */
export async function timeAxis(page, plot) {
  await settle(page);
  const width = Number(await page.locator(`${plot} .axes rect`).getAttribute("width"));
  const labels = await page
    .locator(`${plot} .axes .time`)
    .evaluateAll((all) => all.map((it) => [it.getAttribute("x"), ...(it.textContent ?? "").split(" ")]));
  const [first, last] = [labels[0], labels[labels.length - 1]].map(([x, value, unit]) => ({
    x: Number(x),
    time: Number(value) * 1000 ** ["ns", "µs", "ms", "s"].indexOf(unit ?? ""),
  }));
  const perPixel = (last.time - first.time) / (last.x - first.x);
  return { start: first.time - first.x * perPixel, end: first.time + (width - first.x) * perPixel };
}

/** Where things are on the screen. @param {Page} page @param {string} plot */
export async function geometry(page, plot) {
  await page.locator(plot).scrollIntoViewIfNeeded();
  const { start, end } = await timeAxis(page, plot);
  const box = await page.locator(`${plot} .axes rect`).evaluate((it) => it.getBoundingClientRect().toJSON());
  return {
    perPixel: (end - start) / box.width,
    x: (/** @type {number} */ time) => box.left + ((time - start) / (end - start)) * box.width,
    y: (/** @type {number} */ fraction) => box.top + fraction * box.height,
  };
}

/** @param {Page} page @param {string} plot @param {Span} span */
export async function drag(page, plot, span) {
  const { x, y } = await geometry(page, plot);
  await page.mouse.move(x(span.start), y(0.5));
  await page.mouse.down();
  await page.mouse.move(x(span.end), y(0.5), { steps: 3 });
  await page.mouse.up();
  await settle(page);
}

/** The colour of each line of the map's canvas, at a distance from its left or, if negative, its right. @param {Page} page @param {number} x */
export async function mapColumn(page, x) {
  await settle(page);
  return page.locator("#map canvas").evaluate((/** @type {HTMLCanvasElement} */ canvas, x) => {
    const copy = Object.assign(document.createElement("canvas"), { width: 1, height: canvas.height }).getContext("2d");
    copy?.drawImage(canvas, x < 0 ? -canvas.width - x : -x, 0);
    return [...new Uint32Array(copy?.getImageData(0, 0, 1, canvas.height).data.buffer ?? new ArrayBuffer(0))];
  }, x);
}

/** The matrix of the kernels that ran in a span, page by page. @param {string} trace @param {number} gpus @param {Span} span */
export function matrixOf(trace, gpus, span) {
  const touched = Array.from({ length: gpus }, () => new Set());
  for (const run of json("export", trace, "--table", "accesses")) {
    if (run.via !== "kernel" || run.end_ns <= span.start || run.start_ns >= span.end) continue;
    for (let page = 0; page < run.pages; page++)
      touched[Number(run.agent.slice(3))].add(Number(run.address) + page * 4096);
  }
  return touched.map((one) => touched.map((other) => [...one].filter((page) => other.has(page)).length));
}
