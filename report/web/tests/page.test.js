// The HTML report in Chromium. `cli/tests/commands/browsing.rs` writes the traces and runs this beside them.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { dirname } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { open, settle, startBrowser, uvmprof, written } from "./browser.js";
import {
  cells,
  drag,
  geometry,
  json,
  keysOfFigure,
  keysOfMap,
  mapColumn,
  matrixIn,
  matrixOf,
  number,
  timeAxis,
} from "./reading.js";

/** @typedef {import("playwright-core").Page} Page */

const HOSTILE = process.env.HOSTILE ?? "";
const FIRST_ADDRESS = 0x7f00_0000 * 4096;

const browser = await startBrowser();
after(() => browser.close());

/** Every page is also checked for errors and requests. @param {string} name @param {string[]} words @param {(page: Page, t: import("node:test").TestContext) => Promise<void>} check */
function onPage(name, words, check) {
  test(name, async (t) => {
    const { page, complaints } = await open(browser, written(...words));
    await page
      .waitForFunction(() => !document.querySelector("#page > p"))
      .catch(() => assert.fail(complaints.join("\n")));
    await settle(page);
    await check(page, t);
    await settle(page);
    assert.deepEqual(complaints, []);
    await page.close();
  });
}

/** @param {Page} page @param {string} name */
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

/** @param {number} actual @param {number} expected @param {number} tolerance */
const near = (actual, expected, tolerance) =>
  assert.ok(Math.abs(actual - expected) <= tolerance, `${actual} is not ${expected}`);

/** @param {Page} page @param {string[]} words */
async function numbersEqualJson(page, words) {
  /** @type {JsonReport} */
  const report = json(...words);
  assert.deepEqual(JSON.parse((await page.locator("#report-json").textContent()) ?? ""), report);
  assert.deepEqual(await matrixIn(page, "#matrix"), report.sharing.matrix);
  assert.deepEqual(await matrixIn(page, "#span-matrix"), report.sharing.matrix);
  await page.locator(".more:visible").evaluateAll((all) => all.map((it) => it.dispatchEvent(new Event("click"))));

  /** @param {string} part @param {number[]} columns @param {(number | null)[][]} expected in any order */
  const holds = async (part, columns, expected) => {
    const shown = (await cells(page, part)).map((row) => columns.map((column) => number(row[column])));
    assert.deepEqual(shown.sort(), expected.sort(), part);
  };
  const { traffic, faults, policies } = report.memory;
  const degrees =
    report.sharing.degrees?.filter((it, _, all) => it.read_only + it.written > 0 || all.length <= 4) ?? [];
  await holds(
    "#degrees",
    [1, 2],
    degrees.map((it) => [it.read_only, it.written]),
  );
  await holds(
    "#allocations",
    [7, 8, 9, 10],
    report.allocations.map((it) => [it.touched, it.shared, it.shared_written, it.multi_writer]),
  );
  await holds("#traffic", [3], traffic?.map((it) => [it.migrations]) ?? []);
  await holds("#faults", [2, 3], faults?.map((it) => [it.touches, it.never_faulted]) ?? []);
  await holds("#policies", [1], policies?.map((it) => [it.faults]) ?? []);
  await holds("#utilisation", [6], report.utilisation?.map((it) => [it.gaps]) ?? []);
  if (report.detail) {
    await holds(
      "#lines",
      [2, 3, 4],
      report.detail.flatMap(({ lines }) => lines.map((it) => [it.reads, it.writes, it.atomics])),
    );
  }
  const ranges = report.ranges.filter((it) => it.kind === "range" && it.launches > 0);
  if (ranges.length > 0) assert.deepEqual(await matrixIn(page, "#range-sharing"), ranges[0].matrix);
  const shared = degrees.reduce((sum, it) => sum + (it.gpus > 1 ? it.read_only + it.written : 0), 0);
  assert.equal(number(await page.locator("#tiles .card", { hasText: "shared" }).locator("b").innerText()), shared);
  const coverage = await page.locator("#coverage").textContent();
  for (const sentence of report.coverage.not_seen) assert.ok(coverage?.includes(sentence), sentence);
}

/** Runs the command that the page suggests. @param {Page} page */
async function storyEqualsCommand(page) {
  const env = { PATH: `${dirname(process.env.UVMPROF ?? "")}:${process.env.PATH}` };
  const told = JSON.parse(
    execSync(`${await page.locator("#details pre").innerText()} --format json`, { env, encoding: "utf8" }),
  );
  for (const more of await page.locator("#story .more:visible").all()) await more.click();
  /** @type {{start_ns: number, event: string, agent: string | null, detail: string, source: string | null}[]} */
  const events = told.events;
  assert.deepEqual(
    await cells(page, "#story"),
    events.map((it) => [(it.start_ns / 1e6).toFixed(3), it.event + (it.source ? "*" : ""), it.agent ?? "", it.detail]),
  );
  return Number(told.page);
}

onPage("four GPUs", ["report", "bands"], async (page, t) => {
  /** @type {{start_ns: number, end_ns: number}[]} */
  const launches = json("export", "bands", "--table", "launches");
  const steps = { start: launches[8].start_ns - 1000, end: launches[15].end_ns + 1000 };

  await t.test("the numbers are the JSON's", () => numbersEqualJson(page, ["report", "bands"]));

  await t.test("a drag on either plot selects a span, and the matrix follows", async () => {
    await drag(page, "#timeline", steps);
    assert.deepEqual(await matrixIn(page, "#span-matrix"), json("report", "bands", "--epochs", "2-3").sharing.matrix);
    const odd = { start: launches[17].start_ns - 1000, end: launches[19].end_ns + 1000 };
    await drag(page, "#map", odd);
    assert.deepEqual(await matrixIn(page, "#span-matrix"), matrixOf("bands", 4, odd));
    await press(page, "Clear");
    assert.deepEqual(await matrixIn(page, "#span-matrix"), await matrixIn(page, "#matrix"));
  });

  await t.test("zoom and pan move both plots", async () => {
    const [before, { perPixel }] = [await timeAxis(page, "#timeline"), await geometry(page, "#timeline")];
    await press(page, "Zoom");
    await drag(page, "#timeline", steps);
    const zoomed = await timeAxis(page, "#map");
    near(zoomed.start, steps.start, 2 * perPixel);
    near(zoomed.end, steps.end, 2 * perPixel);
    await press(page, "Pan");
    await drag(page, "#map", { start: steps.start + 15_000, end: steps.start + 5000 });
    near((await timeAxis(page, "#timeline")).start, zoomed.start + 10_000, perPixel);
    await page.keyboard.down("Control");
    await page.mouse.wheel(0, -200);
    await page.keyboard.up("Control");
    const closer = await timeAxis(page, "#timeline");
    near(closer.end - closer.start, (zoomed.end - zoomed.start) / 2, 1);
    await press(page, "Reset");
    await press(page, "Select");
    assert.deepEqual(await timeAxis(page, "#map"), before);
  });

  await t.test("a drag down the map zooms to those pages alone", async () => {
    const [before, { x, y }] = [await timeAxis(page, "#map"), await geometry(page, "#map")];
    await press(page, "Zoom");
    await page.mouse.move(x(steps.start), y(0.25));
    await page.mouse.down();
    await page.mouse.move(x(steps.start), y(0.5), { steps: 3 });
    await page.mouse.up();
    near((await timeAxis(page, "#map")).start, before.start, 1);
    const pages = (await page.locator("#map .axes text:not([class])").allTextContents()).map(Number);
    assert.deepEqual([pages[0], pages.at(-1)], [70, 120]);
    await press(page, "Reset");
    await press(page, "Select");
  });

  await t.test("a chart's bars are to scale, tell their values, and can be hidden", async () => {
    /** @type {JsonReport} */
    const { sharing } = json("report", "bands");
    const [one, two] = (sharing.degrees ?? []).map((it) => it.written);
    const bars = page.locator("#degrees .stack > :nth-child(2)");
    const widths = await bars.evaluateAll((all) => all.map((it) => it.getBoundingClientRect().width));
    near(widths[1] / widths[0], two / one, 0.001);
    await bars.nth(1).hover();
    assert.equal(await page.locator("#degrees .tip").innerText(), `${two} pages written`);
    await page.locator("#degrees .legend button", { hasText: "written" }).click();
    assert.equal(await bars.count(), 0);
  });

  await t.test("a kernel links to its launch", async () => {
    const { x } = await geometry(page, "#timeline");
    const row = await page.locator("#timeline .labels > div", { hasText: "stream 1" }).nth(2).boundingBox();
    await page.mouse.click(x(launches[6].start_ns + 250), (row?.y ?? 0) + 10);
    assert.match(await page.locator("#details").innerText(), /relax.*gpu2, stream 1, epoch 1.*began 800 ns after/s);
    await press(page, "Queued by cuLaunchKernel");
    await press(page, "Go to relax");
    assert.match(await page.locator("#details").innerText(), /gpu2, stream 1, epoch 1/);
  });

  await t.test("a click on a page tells its story", async () => {
    const { x, y } = await geometry(page, "#map");
    await page.mouse.click(x(steps.start), y(66.5 / 256));
    assert.equal(await storyEqualsCommand(page), FIRST_ADDRESS + 66 * 4096);
  });

  await t.test("each colouring tells the right pages apart", async () => {
    const { x, y } = await geometry(page, "#map");
    /** Which of some pages look alike, during gpu1's last kernel. @param {string} colouring @param {number[]} pages */
    const looks = async (colouring, pages) => {
      await press(page, colouring);
      const column = await mapColumn(
        page,
        Math.round(x(launches[21].start_ns + 250) - x((await timeAxis(page, "#map")).start)),
      );
      const colours = pages.map((it) => column[Math.floor(y((it + 0.5) / 256) - y(0))]);
      return colours.map((colour) => (colour === 0 ? "none" : colours.indexOf(colour)));
    };
    // It writes 64-127, of which gpu0 reads the first 5, and reads 128-132 of gpu2's.
    assert.deepEqual(await looks("Sharing", [30, 100, 110, 130]), ["none", 1, 1, 3]);
    assert.deepEqual(await looks("Read or write", [30, 100, 110, 130]), ["none", 1, 1, 3]);
    assert.deepEqual(await looks("GPU", [30, 100, 110, 130]), ["none", 1, 1, 1]);
    assert.deepEqual(await looks("Holder", [30, 100, 110, 230]), [0, 1, 1, 3]);
  });

  await t.test("the themes differ, on the canvas too", async () => {
    const background = () => page.locator("body").evaluate((it) => getComputedStyle(it).backgroundColor);
    const [light, lightMap] = [await background(), await mapColumn(page, 500)];
    await press(page, "Light / dark");
    assert.notEqual(await background(), light);
    assert.notDeepEqual(await mapColumn(page, 500), lightMap);
  });
});

onPage("sixteen GPUs, by keyboard alone", ["report", "sixteen"], async (page) => {
  /** @param {string} keys */
  const type = async (keys) => {
    for (const key of keys.split(" ")) await page.keyboard.press(key);
  };
  /** @param {string} id */
  const tabTo = async (id) => {
    for (let tabs = 0; (await page.evaluate(() => document.activeElement?.id)) !== id; tabs++) {
      assert.ok(tabs < 60, `Tab never reaches ${id}`);
      await type("Tab");
    }
  };
  await tabTo("timeline");
  const before = await timeAxis(page, "#map");
  await type("w d");
  const closer = await timeAxis(page, "#map");
  near(closer.start, before.start + (before.end - before.start) * (1 / 4 + 1 / 8), 1);
  await type("0 ArrowDown ArrowRight m");
  assert.deepEqual(await matrixIn(page, "#span-matrix"), json("report", "sixteen", "--epochs", "1").sharing.matrix);
  await type("Escape ArrowDown Enter");
  assert.match(await page.locator("#details").innerText(), /gpu0, stream 1, epoch 1/);
  await tabTo("map");
  await type("ArrowDown Shift+ArrowDown Shift+ArrowDown Shift+ArrowDown Shift+ArrowDown Shift+ArrowDown");
  assert.equal(await storyEqualsCommand(page), FIRST_ADDRESS + 64 * 4096);
  await numbersEqualJson(page, ["report", "sixteen"]);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
});

onPage("a reduced map shows one shared page in millions", ["report", "haystack"], async (page) => {
  const marked = (await mapColumn(page, -8)).flatMap((colour, line, all) => (colour ? (line + 0.5) / all.length : []));
  assert.equal(marked.length, 3);
  near(marked[1], 0x12_3456 / (20 << 20), 0.005);
  const { x, y } = await geometry(page, "#map");
  await page.mouse.click(x(300_000), y(marked[1]));
  const story = await page.locator("#details").innerText();
  assert.match(story, /1 of the 20,480 pages in its row.*too large/s);
  assert.ok(story.includes(`uvmprof report haystack --page 0x${(FIRST_ADDRESS + 0x12_3456 * 4096).toString(16)}`));

  await drag(page, "#timeline", { start: 330_000, end: 400_000 });
  const said = /Exact for (\S+) ms to (\S+) ms/.exec(await page.locator("#span-matrix").innerText()) ?? [];
  const span = { start: Math.round(Number(said[1]) * 1e6), end: Math.round(Number(said[2]) * 1e6) };
  const matrix = await matrixIn(page, "#span-matrix");
  assert.deepEqual(matrix, matrixOf("haystack", 2, span));
  assert.equal(matrix[0][1], 1);
});

const everyEvent = ["report", "every-event", "--page-size", "64KiB"];
onPage("every kind of event, in large pages", everyEvent, async (page) => {
  await numbersEqualJson(page, everyEvent);
  for (let row = 0; row < 3; row++) {
    await page.locator("#map").press("ArrowDown");
    await storyEqualsCommand(page);
  }
});

onPage("inferred pages are called so", ["report", "libraries"], async (page) => {
  for (const part of ["#matrix", "#library-calls", "#explorer"])
    assert.match(await page.locator(part).innerText(), /inferred/, part);
});

onPage("the map and its figures have the same keys, colours and pages", ["report", "keys"], async (page) => {
  const colourings = { gpu: "GPU", sharing: "Sharing", kind: "Read or write", holder: "Holder" };
  for (const [figure, colouring] of Object.entries(colourings)) {
    await press(page, colouring);
    const drawn = await keysOfFigure(page, uvmprof("export", "keys", "--figure", `map-${figure}`));
    const shown = await keysOfMap(page);
    assert.deepEqual(Object.keys(shown), Object.keys(drawn), figure);
    for (const [name, { colour, top, bottom }] of Object.entries(drawn)) {
      // The theme has greys of its own.
      if (colour !== "rgb(0, 0, 0)") assert.equal(shown[name].colour, colour, name);
      near(shown[name].top, top, 0.01);
      near(shown[name].bottom, bottom, 0.01);
    }
  }
});

test("without JavaScript, the page has all that the Markdown report has", async () => {
  const page = await browser.newPage({ javaScriptEnabled: false, offline: true });
  await page.goto(pathToFileURL(written("report", "every-event")).href);
  const rows = uvmprof("report", "every-event", "--format", "markdown").match(/^\| .*/gm) ?? [];
  const expected = rows.flatMap((row) => row.slice(2, -2).replaceAll("\\", "").split(" | "));
  assert.ok(expected.length > 200);
  assert.deepEqual(await page.locator(":is(th, td):visible").allTextContents(), expected);
  await page.close();
});

onPage("a job says whose each thing is", ["report", "rank 0", "rank 1"], async (page) => {
  assert.deepEqual(
    (await cells(page, "#processes")).map((row) => `${row[0]}: ${row[3]}`),
    ["rank 0: 0-1", "rank 1: 2-3"],
  );
  assert.match(await page.locator("#coverage").innerText(), /rank 2 of the job's 3 is missing/);
  assert.deepEqual(
    (await cells(page, "#allocations")).map((row) => row[1]),
    ["rank 0", "rank 1"],
  );
  assert.match(
    await page.locator("#timeline .labels").innerText(),
    /rank 0, relax.*rank 1, relax.*gpu3.*rank 1, stream 1/s,
  );
  const { x, y } = await geometry(page, "#map");
  for (const rank of [1, 0]) {
    await page.mouse.click(x(20_000), y((128 * rank + 64.5) / 256));
    assert.match(await page.locator("#details h3").innerText(), RegExp(`relax of rank ${rank}, page 64`));
    assert.equal(await storyEqualsCommand(page), FIRST_ADDRESS + 64 * 4096);
  }
  const link = page.locator("#ping-pong tr", { hasText: "rank 1" }).first().getByRole("button");
  await link.click();
  assert.match(await page.locator("#details h3").innerText(), RegExp(`rank 1.*${await link.innerText()}`, "s"));
});

onPage("a run that did nothing", ["report", "empty"], async (page) => {
  assert.match(await page.locator("#coverage").innerText(), /No kernel launch was recorded/);
});

/** @param {Page} page */
const hasNoMarkup = async (page) =>
  assert.equal(await page.locator("img, b:has-text('=1+1'), script:not([type])").count(), 0);

onPage("hostile names stay text", ["report", "hostile '$(x)"], async (page) => {
  const { x, y } = await geometry(page, "#timeline");
  /** @param {string} part */
  const shows = async (part) => assert.ok((await page.locator(part).first().textContent())?.includes(HOSTILE), part);
  await page.mouse.move(x(20_000), y(0) + 30);
  await shows("#timeline .tip");
  await page.mouse.move(x(20_000), (await geometry(page, "#map")).y(0.3));
  await page.locator("#map").press("ArrowDown");
  await storyEqualsCommand(page);
  const parts = ["title", "h1", "#coverage", "#timeline .labels", "#map .labels", "#map .tip", "#details h3", "#story"];
  for (const part of [...parts, "#allocations", "#kernels", "#ranges", "#range-sharing", "#statistics"])
    await shows(part);
  // A finding has room only for the start of a name.
  assert.ok((await page.locator("#found").innerText()).includes(`${HOSTILE.slice(0, 31)}…`));
  await hasNoMarkup(page);
});

onPage("a comparison", ["compare", "hostile '$(x)", "bands"], async (page) => {
  assert.ok((await page.locator("main").textContent())?.includes(HOSTILE));
  await hasNoMarkup(page);
});
