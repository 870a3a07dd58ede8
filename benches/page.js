// Times the page from the user's action to the painted result. Prints JSON.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { find, launchWithProfile, openItem, openTab, pickFiles, pickFolder, root, sees, serveSite } from "../tests/e2e/harness.js";
import { proxy, serve } from "../tests/e2e/servers.js";
import { firstStep, megabytes, plan, timed } from "./stopwatch.js";
import { netron, readLimit, writeLimit } from "./yardsticks.js";

/** @typedef {import("../tests/e2e/harness.js").Page} Page */

const [app, browser] = [await serveSite(), await launchWithProfile()];

/** A new server, so that it remembers no result, behind a link of 100 Mbit/s. */
async function tunnel() {
  const server = await serve(plan.folder);
  const { origin, seen, close } = await proxy(server.port, { bytesPerSecond: 100e6 / 8 });
  return { url: `${origin}/#token=${server.token}`, seen, close: () => [close(), server.close()] };
}

/** Each run has a tab of its own, so that no memory or compiled code carries over. @param {(page: Page, moved: () => number) => Promise<unknown>} body */
async function withPage(body) {
  const page = await browser.page.context().newPage();
  page.setDefaultTimeout(20_000);
  const host = plan.serve ? await tunnel() : undefined;
  await page.goto(host?.url ?? app.url);
  await page.evaluate(async () => (await navigator.storage.getDirectory()).removeEntry("out").catch(() => {}));
  await body(page, () => host?.seen.bytes ?? 0).finally(() => page.close().then(host?.close));
}

/** Opens the folder, on the first step unless told otherwise. @param {Page} page */
async function open(page, step = "model.ckpt-1000") {
  if (plan.url) await enter(page, "URL of a checkpoint", plan.url + step);
  else {
    if (!plan.serve) await pickFolder(page, plan.folder);
    await page.getByRole("combobox", { name: "Checkpoint" }).selectOption({ label: step });
  }
  await sees(page, step);
  await page.getByRole("searchbox").fill(plan.table);
  await openItem(page, plan.table);
}

/** @param {Page} page @param {string} name */
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
/** @param {Page} page @param {string} label @param {string} text */
const enter = (page, label, text) => page.getByLabel(label, { exact: true }).fill(text).then(() => page.keyboard.press("Enter"));
/** @param {Page} page @param {string[]} ids */
const lookup = (page, ids) => timed(page, () => find(page, ids.join("\n")), /found[^]*[Ss]tored in partition/);
/** Follows a link to the view with more `fields`. @param {Page} page @param {string} fields @param {RegExp} pattern */
const follow = (page, fields, pattern) => timed(page, () => page.evaluate((more) => {
  dispatchEvent(new KeyboardEvent("keydown"));
  location.hash += `&${more}`;
}, fields), pattern);
/** @param {Page} page @param {string} button */
const check = (page, button) => openTab(page, "Check").then(() => timed(page, () => press(page, button), /Checksums match|No checksum vouches/));
/** @param {(page: Page) => Promise<unknown>} job @returns {(page: Page) => Promise<unknown>} */
const opened = (job) => (page) => open(page).then(() => job(page));
/** Skips the job for a tensor, which has no partitions. @param {(page: Page) => unknown} job @returns {(page: Page) => Promise<unknown>} */
const onTable = (job) => opened(async (page) => ((await page.getByRole("link", { name: "Partitions", exact: true }).count()) ? job(page) : undefined));

/** @type {Record<string, (page: Page) => Promise<unknown>>} */
const JOBS = {
  // A user's click on the picker starts the workers, which then load while the dialog is open.
  open: (page) => page.locator(".app").click({ position: { x: 5, y: 5 } }).then(() => page.waitForTimeout(1000)).then(() => JOBS.cold_open(page)),
  async cold_open(page) {
    await page.locator(".app").waitFor();
    const act = () => (plan.url ? enter(page, "URL of a checkpoint", plan.url) : pickFiles(page, firstStep));
    return timed(page, act, /What takes the space/);
  },
  one_id: onTable((page) => lookup(page, plan.ids.slice(0, 1))),
  next_id: onTable((page) => lookup(page, plan.ids.slice(0, 1)).then(() => openTab(page, "Partitions")).then(() => lookup(page, plan.ids.slice(1, 2)))),
  many_ids: onTable((page) => lookup(page, plan.ids)),
  verify: opened((page) => check(page, "Checksums only")),
  check: opened((page) => check(page, "Check everything")),
  statistics: opened((page) => timed(page, () => openTab(page, "Statistics"), /^(?![^]*Reading every row)[^]*Deviation/)),
  neighbours: opened((page) => openTab(page, "Query").then(() => timed(page, () => enter(page, "or nearest to", plan.ids[0]), /The top [^]*(verified|unchecked|no checksum)/))),
  map: opened((page) => timed(page, () => openTab(page, "Map"), /of the variance/)),
  find: onTable((page) => follow(page, `name=&tab=find&ids=${plan.ids[0]}`, /In all tables[^]*found/)),
  run: async (page) => {
    await pickFolder(page, plan.folder);
    await sees(page, "What takes the space");
    return timed(page, () => openTab(page, "Run"), /^(?![^]*every step)[^]*The last sound step[^]*Drift/);
  },
  filter: opened((page) => openTab(page, "Query").then(() => timed(page, () => enter(page, "Where", "values[0] > 0"), /match[^]*(verified|unchecked|no checksum)/))),
  what_if: onTable((page) => follow(page, "tab=what-if&servers=8", /Fullest server/)),
  history: onTable((page) => follow(page, `tab=history&id=${plan.ids[0]}`, /2,000[^]*(found|absent)/)),
  diff: (page) => open(page, "model.ckpt-2000").then(() => follow(page, "tab=compare&column=values", /unchanged\s*[\d,]+|elements changed/)),
  async diff_all(page) {
    await pickFolder(page, plan.folder);
    await openItem(page, plan.table);
    return follow(page, "tab=compare", /unchanged\s*[\d,]+/);
  },
  heatmap: opened(async (page) => ((await page.getByRole("link", { name: "Heatmap" }).count()) ? follow(page, "tab=heatmap", /Each cell/) : undefined)),
  export: opened(async (page) => {
    // No dialog can be answered here, so the file goes to the origin's private folder, through the same interface.
    await page.evaluate("window.showSaveFilePicker = async () => (await navigator.storage.getDirectory()).getFileHandle('out', { create: true }); 0");
    await openTab(page, "Export");
    return timed(page, () => press(page, "Export"), /Exported [\d,]+ rows/);
  }),
  cancel: opened(async (page) => {
    await openTab(page, "Statistics");
    return timed(page, () => press(page, "Cancel"), /Cancelled/, true);
  }),
  scroll: opened(async (page) => {
    await openTab(page, "Rows");
    await sees(page, "unchecked");
    return page.getByRole("grid", { name: "Rows" }).evaluate(async (grid) => {
      /** @type {number[]} */
      const frames = [];
      while (frames.length < 180) {
        frames.push(await new Promise(requestAnimationFrame));
        grid.dispatchEvent(new WheelEvent("wheel", { deltaY: 72, cancelable: true }));
      }
      const gaps = frames.slice(1).map((time, index) => time - frames[index]);
      return { seconds: (frames[179] - frames[0]) / 179_000, longest: Math.max(...gaps) };
    });
  }),
  netron,
  read_limit: readLimit,
  write_limit: writeLimit,
};

/** @type {Record<string, unknown>} */
const results = {};
for (const job of plan.jobs.filter((name) => name in JOBS)) {
  /** @type {{ seconds: number }[]} */
  const runs = [];
  for (let repeat = 0; repeat < plan.repeats; repeat++) {
    await withPage(async (page, moved) => {
      const run = /** @type {{ seconds: number } | undefined} */ (await JOBS[job](page));
      if (run && run.seconds < 0) throw new Error("no result was painted");
      if (run) runs.push(Object.assign(run, { megabytes: await megabytes(page), moved: moved() }));
    }).catch((error) => console.error(`${job}: ${error.message.slice(0, 200)}`));
  }
  results[job] = runs.sort((a, b) => a.seconds - b.seconds)[runs.length >> 1];
}
if (!plan.serve) await withPage(async (page) => {
  /** @type {Set<string>} */
  const names = new Set();
  page.context().on("request", (request) => names.add(request.url().slice(app.url.length) || "index.html"));
  await page.reload({ waitUntil: "networkidle" });
  results.start = { gzippedBytes: [...names].reduce((sum, name) => sum + gzipSync(readFileSync(join(root, "dist", name))).length, 0) };
});
app.close();
await browser.close();
console.log(JSON.stringify(results));
