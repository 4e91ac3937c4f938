// Opens uvmprof's pages in a browser, and keeps every error and request that they make.

import { execFileSync } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium, firefox } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

/** @param {string[]} words */
export const uvmprof = (...words) =>
  execFileSync(process.env.UVMPROF ?? "uvmprof", words, { encoding: "utf8", maxBuffer: 1 << 30, stdio: "pipe" });

/** @param {string} variable */
function browserIn(variable) {
  const path = process.env[variable];
  if (!path) throw new Error(`${variable} names no browser; \`cargo xtask test\` sets it`);
  return path;
}

/** That channel drives an ordinary Firefox. From version 1.65, Playwright needs a newer one than Debian has. */
export const startFirefox = () =>
  firefox.launch({ channel: "moz-firefox", executablePath: browserIn("UVMPROF_TEST_FIREFOX") });

export function startBrowser() {
  const executablePath = browserIn("UVMPROF_TEST_CHROMIUM");
  const offline = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
  return chromium.launch({ executablePath, args: ["--disable-gpu", ...offline] });
}

/** Writes a page into the current folder. @param {string[]} words */
export function written(...words) {
  const file = resolve(mkdtempSync("page"), "page.html");
  uvmprof(...words, "--format", "html", "-o", file);
  return file;
}

/** @param {import("playwright-core").Browser} browser @param {string} file */
export async function open(browser, file) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 1300 }, offline: true });
  const url = pathToFileURL(file).href;
  /** @type {string[]} */
  const complaints = [];
  page.on("console", (message) => complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(error.stack ?? error.message));
  page.on("dialog", (dialog) => complaints.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on("request", (request) => {
    if (request.url().split("#")[0] !== url && !request.url().startsWith("data:"))
      complaints.push(`a request: ${request.url()}`);
  });
  page.setDefaultTimeout(60_000);
  await page.goto(url);
  return { page, complaints };
}

/** Waits until all that was asked for is drawn. @param {Page} page */
export const settle = (page) =>
  page.evaluate(async () => {
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
  });
