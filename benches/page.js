// Times the page from the user's action to the painted result. Reads run.py's plan, and prints JSON.
import { readFileSync, readdirSync, openSync, readSync, closeSync, statSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { find, launchWithProfile, openItem, openTab, pickFiles, pickFolder, root, sees, serveSite } from "../tests/e2e/harness.js";

/** @typedef {import("../tests/e2e/harness.js").Page} Page */

/** @type {{ folder: string, table: string, ids: string[], repeats: number, jobs: string[], netron: string }} */
const plan = JSON.parse(readFileSync(0, "utf8"));
const files = readdirSync(plan.folder, { recursive: true, encoding: "utf8" }).map((name) => join(plan.folder, name)).filter((path) => statSync(path).isFile());
const firstStep = files.filter((path) => path.includes("-1000"));
const app = await serveSite();

/** Each run has a browser of its own, so that no cache or memory carries over. @param {(page: Page) => Promise<unknown>} body */
async function withPage(body) {
  const { page, close } = await launchWithProfile();
  page.setDefaultTimeout(20_000);
  await page.goto(app.url).then(() => body(page)).finally(close);
}

/** These machines drop idle pages from the cache. */
function warm() {
  const buffer = Buffer.alloc(1 << 20);
  for (const file of files.map((path) => openSync(path, "r"))) {
    while (readSync(file, buffer) > 0);
    closeSync(file);
  }
}

/**
 * Seconds from the first input event of `act` until a frame after the main pane matches `pattern`.
 * @param {Page} page @param {() => Promise<unknown>} act @param {RegExp} pattern
 */
async function timed(page, act, pattern) {
  warm();
  const watch = await page.evaluateHandle((source) => {
    let [started, longest] = [0, 0];
    for (const type of ["change", "click", "keydown"]) addEventListener(type, (event) => (started ||= event.timeStamp), true);
    // A long paste is searched at once, with no Enter.
    addEventListener("beforeinput", (event) => (started ||= (event.data ?? "").length > 8000 ? event.timeStamp : 0), true);
    new PerformanceObserver((tasks) => (longest = Math.max(longest, ...tasks.getEntries().map((task) => task.duration)))).observe({ type: "longtask" });
    const done = new Promise((resolve) => {
      const observer = new MutationObserver(() => {
        if (!started || !new RegExp(source).test(document.querySelector("main")?.textContent ?? "")) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve({ seconds: (performance.now() - started) / 1000, longest })));
      });
      observer.observe(document, { subtree: true, childList: true, characterData: true, attributes: true });
      setTimeout(() => resolve({ seconds: -1, longest }), 90_000);
    });
    return { done };
  }, pattern.source);
  await act();
  return /** @type {Promise<{ seconds: number, longest: number }>} */ (watch.evaluate(({ done }) => done));
}

/** The most memory that the tab has held, its workers included. @param {Page} page */
async function megabytes(page) {
  const session = await page.context().browser()?.newBrowserCDPSession();
  if (!session) return NaN;
  const tabs = (await session.send("SystemInfo.getProcessInfo")).processInfo.filter((process) => process.type === "renderer");
  return Math.max(...tabs.map(({ id }) => Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${id}/status`, "utf8"))?.[1]) / 1000));
}

/** Opens the folder, on the first step unless told otherwise. @param {Page} page */
async function open(page, step = "model.ckpt-1000") {
  await pickFolder(page, plan.folder);
  await page.getByRole("combobox", { name: "Checkpoint" }).selectOption({ label: step });
  await sees(page, step);
  await page.getByRole("searchbox").fill(plan.table);
  await openItem(page, plan.table);
  await page.waitForTimeout(400);
}

/** @param {Page} page @param {string} name */
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
/** @param {Page} page @param {string} label @param {string} text */
const enter = (page, label, text) => page.getByLabel(label, { exact: true }).fill(text).then(() => page.keyboard.press("Enter"));
/** @param {Page} page @param {string[]} ids */
const lookup = (page, ids) => timed(page, () => find(page, ids.join("\n")), /found[^]*[Ss]tored in partition/);
/** @param {Page} page @param {string} button */
const check = (page, button) => openTab(page, "Check").then(() => timed(page, () => press(page, button), /Checksums match/));
/** @param {(page: Page) => Promise<unknown>} job @returns {(page: Page) => Promise<unknown>} */
const opened = (job) => (page) => open(page).then(() => job(page));
/** A tensor has no box for ids. @param {(page: Page) => unknown} job @returns {(page: Page) => Promise<unknown>} */
const onTable = (job) => opened(async (page) => ((await page.getByRole("textbox", { name: "Find ids" }).count()) ? job(page) : undefined));

/** @type {Record<string, (page: Page) => Promise<unknown>>} */
const JOBS = {
  // A user's click on the picker starts the workers, which then load while the dialog is open.
  open: (page) => page.mouse.click(5, 5).then(() => page.waitForTimeout(1000)).then(() => JOBS.cold_open(page)),
  cold_open: (page) => page.locator(".app").waitFor().then(() => timed(page, () => pickFiles(page, firstStep), /What takes the space/)),
  one_id: onTable((page) => lookup(page, plan.ids.slice(0, 1))),
  next_id: onTable((page) => lookup(page, plan.ids.slice(0, 1)).then(() => openTab(page, "Partitions")).then(() => lookup(page, plan.ids.slice(1, 2)))),
  many_ids: onTable((page) => lookup(page, plan.ids)),
  verify: opened((page) => check(page, "Checksums only")),
  check: opened((page) => check(page, "Check everything")),
  statistics: opened((page) => timed(page, () => openTab(page, "Statistics"), /^(?![^]*Reading every row)[^]*Deviation/)),
  neighbours: opened((page) => openTab(page, "Query").then(() => timed(page, () => enter(page, "or nearest to", plan.ids[0]), /The top [^]*(verified|unchecked|no checksum)/))),
  async diff(page) {
    await open(page, "model.ckpt-2000");
    return timed(page, () => page.evaluate(() => {
      dispatchEvent(new KeyboardEvent("keydown"));
      location.hash += "&tab=compare&column=values";
    }), /unchanged\s*[\d,]+|elements changed/);
  },
  export: opened(async (page) => {
    // No dialog can be answered here, so the file goes to the origin's private folder, through the same interface.
    await page.evaluate("window.showSaveFilePicker = async () => (await navigator.storage.getDirectory()).getFileHandle('out', { create: true }); 0");
    await openTab(page, "Export");
    return timed(page, () => press(page, "Export"), /Exported [\d,]+ rows/);
  }),
  cancel: opened(async (page) => {
    await openTab(page, "Statistics");
    return timed(page, () => press(page, "Cancel"), /Cancelled/);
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
  async netron(page) {
    // Netron is served from its package, and every other request is dropped.
    await page.route("**/*", (route) => {
      const url = new URL(route.request().url());
      return url.host === new URL(app.url).host ? route.fulfill({ path: join(plan.netron, url.pathname) }).catch(() => route.fulfill({ body: "" })) : route.abort();
    });
    await page.context().addCookies([{ name: "consent", value: "1", url: new URL(app.url).origin }]);
    await page.goto(new URL("/index.html", app.url).href);
    await page.locator("body.welcome:not(.spinner)").waitFor();
    // Netron lets no script be evaluated in its page, so it is timed from outside.
    warm();
    const started = performance.now();
    await page.locator("#open-file-dialog").setInputFiles(firstStep);
    await page.locator("body.default").waitFor({ state: "attached", timeout: 90_000 });
    return { seconds: (performance.now() - started) / 1000 };
  },
  async read_limit(page) {
    await page.goto("about:blank");
    await page.setContent("<input type=file multiple>");
    await pickFiles(page, firstStep);
    warm();
    return page.locator("input").evaluate(async (/** @type {HTMLInputElement} */ input) => {
      const code = `onmessage = async ({ data }) => {
        const memory = new Uint8Array(4 << 20);
        let buffer = new ArrayBuffer(4 << 20);
        for (const file of data) {
          const reader = file.stream().getReader({ mode: "byob" });
          for (let left = file.size; left > 0; ) {
            const { value } = await reader.read(new Uint8Array(buffer));
            memory.set(value);
            [buffer, left] = [value.buffer, left - value.length];
          }
        }
        postMessage(0);
      }`;
      const [count, started] = [navigator.hardwareConcurrency, performance.now()];
      await Promise.all(Array.from({ length: count }, (_, number) => new Promise((resolve) => {
        const worker = new Worker(URL.createObjectURL(new Blob([code])));
        worker.onmessage = resolve;
        worker.postMessage([...(input.files ?? [])].filter((_, index) => index % count === number));
      })));
      return { seconds: (performance.now() - started) / 1000 };
    });
  },
};

/** @type {Record<string, unknown>} */
const results = {};
for (const job of plan.jobs) {
  /** @type {{ seconds: number }[]} */
  const runs = [];
  for (let repeat = 0; repeat < plan.repeats; repeat++) {
    await withPage(async (page) => {
      const run = /** @type {{ seconds: number } | undefined} */ (await JOBS[job](page));
      if (run && run.seconds < 0) throw new Error("no result was painted");
      if (run) runs.push(Object.assign(run, { megabytes: await megabytes(page) }));
    }).catch((error) => console.error(`${job}: ${error.message.slice(0, 200)}`));
  }
  results[job] = runs.sort((a, b) => a.seconds - b.seconds)[runs.length >> 1];
}
await withPage(async (page) => {
  /** @type {Set<string>} */
  const names = new Set();
  page.context().on("request", (request) => names.add(request.url().slice(app.url.length) || "index.html"));
  await page.reload({ waitUntil: "networkidle" });
  results.start = { gzippedBytes: [...names].reduce((sum, name) => sum + gzipSync(readFileSync(join(root, "dist", name))).length, 0) };
});
app.close();
console.log(JSON.stringify(results));
