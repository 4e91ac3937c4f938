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

/** Each key's colour, and how far up and down the map it reaches. @typedef {Record<string, {colour: string, top: number, bottom: number}>} Keys */

/** @param {Page} page @returns {Promise<Keys>} */
export async function keysOfMap(page) {
  await settle(page);
  return page.locator("#map canvas").evaluate((/** @type {HTMLCanvasElement} */ canvas) => {
    // Less the marks beside the map.
    const [width, height] = [canvas.width - 18, canvas.height];
    const copy = Object.assign(document.createElement("canvas"), { width, height }).getContext("2d");
    copy?.drawImage(canvas, 0, 0);
    const pixels = new Uint32Array(copy?.getImageData(0, 0, width, height).data.buffer ?? new ArrayBuffer(0));
    // The lines between bands go right across, under the marks.
    const isMark = (/** @type {number} */ at) => pixels[at] !== pixels[at - (at % width)];
    const keys = [...document.querySelectorAll("#plots .legend button")].map((key) => {
      const colour = getComputedStyle(key.children[0]).backgroundColor;
      const [red, green, blue] = colour.match(/\d+/g)?.map(Number) ?? [];
      const wanted = new Uint32Array(Uint8Array.of(red, green, blue, 255).buffer)[0];
      const matches = (/** @type {number} */ pixel, /** @type {number} */ at) =>
        pixel === wanted && (key.textContent !== "CPU or copy" || isMark(at));
      const [first, last] = [pixels.findIndex(matches), pixels.findLastIndex(matches)];
      return [key.textContent, { colour, top: first / width / height, bottom: last / width / height }];
    });
    return Object.fromEntries(keys);
  });
}

/** @param {Page} page @param {string} svg @returns {Promise<Keys>} */
export const keysOfFigure = (page, svg) =>
  page.evaluate((svg) => {
    const all = [...new DOMParser().parseFromString(svg, "image/svg+xml").querySelectorAll("rect")].slice(1);
    // The thin ones are ticks.
    const boxes = all.filter((it) => Math.min(it.width.baseVal.value, it.height.baseVal.value) > 2);
    /** @param {Element} box */
    const paint = (box) => `${box.getAttribute("fill")} ${box.getAttribute("opacity")}`;
    const legend = boxes.filter((it) => it.nextElementSibling?.tagName === "text");
    const marks = legend.map((key) => boxes.filter((it) => it !== key && paint(it) === paint(key)));
    const edges = marks.map((all) =>
      all.flatMap((it) => [0, it.height.baseVal.value].map((dy) => it.y.baseVal.value + dy)),
    );
    const [top, bottom] = [Math.min(...edges.flat()), Math.max(...edges.flat())];
    const keys = legend.map((key, index) => {
      const channels = key
        .getAttribute("fill")
        ?.match(/\w\w/g)
        ?.map((it) => Number.parseInt(it, 16));
      const [first, last] = [Math.min(...edges[index]), Math.max(...edges[index])].map(
        (y) => (y - top) / (bottom - top),
      );
      return [
        key.nextElementSibling?.textContent?.trim(),
        { colour: `rgb(${channels?.join(", ")})`, top: first, bottom: last },
      ];
    });
    return Object.fromEntries(keys);
  }, svg);
