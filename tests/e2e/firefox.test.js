// Playwright cannot drive a stock Firefox, so the main flow is run there through WebDriver BiDi.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import puppeteer from "puppeteer-core";
import { command, filesIn, scratch, serveSite } from "./harness.js";

test("Firefox opens a checkpoint, looks an id up, scrolls, scans and checks", async (t) => {
  const [site, folder] = [await serveSite(), scratch()];
  t.after(site.close);
  command("synth", folder, "--rows", "150000", "--partitions", "2");
  const { id, columns } = JSON.parse(command("rows", folder, "emb", "--skip", "149999", "--json")).rows[0];
  const executablePath = process.env.FIREFOX ?? execFileSync("sh", ["-c", "command -v firefox-esr || command -v firefox"], { encoding: "utf8" }).trim();
  const browser = await puppeteer.launch({ browser: "firefox", executablePath, timeout: 120_000, defaultViewport: { width: 1280, height: 800 } });
  t.after(() => browser.close());
  const page = await browser.newPage();
  const sees = (text) => page.waitForFunction((text) => document.body.textContent.includes(text), { timeout: 90_000 }, text);
  const click = (text) => page.evaluate((text) => [...document.querySelectorAll("a, button")].find((link) => link.textContent === text).click(), text);

  await page.goto(site.url);
  await (await page.waitForSelector("input[type=file][multiple]")).uploadFile(...filesIn(folder));
  await sees("What takes the space");
  await page.type("[aria-label='Find ids']", `${id}\n`);
  await sees("stored in partition 1");
  const shown = await page.$$eval(".values bdi", (values) => values.map((value) => Math.fround(Number(value.textContent))));
  assert.deepEqual(shown, Object.values(columns).flat());
  await click("Partitions");
  await sees("32768 – 65535");
  await click("Rows");
  await sees("unchecked");
  await page.$eval("[aria-label=Rows]", (grid) => (grid.scrollTop = grid.scrollHeight));
  await page.waitForFunction((id) => document.querySelector("[aria-label=Rows]").textContent.includes(id), {}, id);
  await click("Statistics");
  await sees("Largest norms");
  await click("Check");
  await sees("Check everything");
  await click("Check everything");
  await sees("No faults found");
});
