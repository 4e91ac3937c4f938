// What a reader does with the page, in Chromium and in Firefox. It runs beside the traces, as `page.test.js` does.

import assert from "node:assert/strict";
import { test } from "node:test";
import { open, settle, startBrowser, startFirefox, written } from "./browser.js";
import { drag, geometry, json, matrixIn, timeAxis } from "./reading.js";

/** @typedef {import("playwright-core").Page} Page */

const words = ["report", "bands", "--allocation", "relax"];
const [file, report] = [written(...words), /** @type {JsonReport} */ (json(...words))];

/** @param {Page} page @param {string} name */
const button = (page, name) => page.getByRole("button", { name, exact: true });

/** @param {Page} page @param {string} unit @param {number[]} values */
async function typeSpan(page, unit, [from, to]) {
  await button(page, "Clear").dispatchEvent("click");
  for (const field of await page.getByLabel(`, in ${unit}`).all()) await field.clear();
  await page.getByLabel(`From, in ${unit}`).pressSequentially(String(from));
  await page.getByLabel(`To, in ${unit}`).pressSequentially(String(to));
  await page.keyboard.press("Enter");
  return page.locator("#span-matrix").innerText();
}

/** @param {Page} page */
const focused = (page) => page.evaluate(() => document.activeElement?.id);

/** @type {Record<string, (page: Page) => Promise<void>>} */
const CHECKS = {
  async "a finding leads to its evidence, and to code that can be copied"(page) {
    const [finding] = report.findings;
    await page.getByRole("link", { name: finding.title }).click();
    assert.equal(await focused(page), "explorer");
    await page.getByRole("link", { name: "Show the code." }).first().click();
    assert.equal(await focused(page), `advice-${finding.advice[0] + 1}`);
    await page.locator(":focus").getByRole("button", { name: "Copy" }).click();
    const selected = await page.evaluate(() => getSelection()?.toString().trim());
    assert.equal(selected, report.advice?.[finding.advice[0]].cuda12.join("\n"));
  },

  async "a reload gives the same view"(page) {
    await button(page, "Zoom in").click();
    await button(page, "Sharing").click();
    const { start, end } = await timeAxis(page, "#map");
    await drag(page, "#timeline", { start: start + (end - start) / 4, end: end - (end - start) / 4 });
    const { x, y } = await geometry(page, "#map");
    await page.mouse.click(x((start + end) / 2), y(66.5 / 256));
    const view = async () => [
      await timeAxis(page, "#map"),
      await page.locator("#explorer [aria-pressed=true]").allTextContents(),
      await page.locator("#explorer aside").innerText(),
    ];
    await page.waitForFunction(() => /zoom=.*select=.*colour=sharing.*page=66/.test(location.hash));
    const before = await view();
    assert.match(await page.locator("#details pre").innerText(), /report bands --allocation relax --page 0x/);
    await page.reload();
    await page.waitForSelector("#story");
    assert.deepEqual(await view(), before);
  },

  async "an address can name a section, and may be nonsense"(page) {
    const first = await timeAxis(page, "#map");
    await page.evaluate(() => location.assign("#advice&zoom=9,1&select=x&page=1e99&colour=%3Cb%3E&bar=7&rows=5,6"));
    await page.reload();
    await page.waitForSelector("#tiles");
    assert.equal(await focused(page), "advice");
    assert.ok(await page.evaluate(() => scrollY > innerHeight));
    assert.deepEqual(await timeAxis(page, "#map"), first);
  },

  async "epochs can be selected, and a span that cannot be gets a message"(page) {
    assert.match(await typeSpan(page, "epochs", [2, 3]), /Epochs 2–3 of gpu0, gpu1, gpu2, gpu3\./);
    assert.deepEqual(await matrixIn(page, "#span-matrix"), json(...words, "--epochs", "2-3").sharing.matrix);
    assert.match(await typeSpan(page, "epochs", [8, 9]), /No GPU has such an epoch/);
    assert.match(await typeSpan(page, "ms", [0.05, 0.01]), /ends before it starts/);
    assert.match(await typeSpan(page, "ms", [0.05, 0.05]), /is empty/);
  },

  async "nothing is cut off in a narrow window"(page) {
    for (const width of [1280, 960]) {
      await page.setViewportSize({ width, height: 800 });
      await settle(page);
      const cut = await page
        .locator("html, .card, .card > *, nav")
        .evaluateAll((all) =>
          all
            .filter((it) => it.scrollWidth > it.clientWidth + 1 && it.clientWidth > 0)
            .map((it) => it.closest("[id]")?.id),
        );
      assert.deepEqual(cut, [], `at ${width} pixels`);
    }
  },
};

for (const [name, start] of Object.entries({ Chromium: startBrowser, Firefox: startFirefox })) {
  const browser = await start();
  for (const [title, check] of Object.entries(CHECKS)) {
    await test(`${name}: ${title}`, async () => {
      const { page, complaints } = await open(browser, file);
      await page.waitForSelector("#tiles");
      await check(page);
      assert.deepEqual(complaints, []);
      await page.close();
    });
  }
  await browser.close();
}
