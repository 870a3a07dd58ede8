// Reads run.py's plan, and measures a page.
import { closeSync, openSync, readFileSync, readSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** @typedef {import("../tests/e2e/harness.js").Page} Page */

/** @type {{ folder: string, url: string, serve: boolean, table: string, ids: string[], repeats: number, jobs: string[], netron: string }} */
export const plan = JSON.parse(readFileSync(0, "utf8"));
const files = readdirSync(plan.folder, { recursive: true, encoding: "utf8" }).map((name) => join(plan.folder, name)).filter((path) => statSync(path).isFile());
export const firstStep = files.filter((path) => path.includes("-1000"));

/** @param {Page} page */
async function processes(page) {
  const session = await page.context().browser()?.newBrowserCDPSession();
  return (await session?.send("SystemInfo.getProcessInfo").finally(() => session.detach()))?.processInfo ?? [];
}

/** Waits until the browser is idle. One that has just started has seconds of chores. @param {Page} page */
export async function settle(page) {
  const spent = async () => (await processes(page)).reduce((sum, { cpuTime }) => sum + cpuTime, 0);
  for (let tries = 0; tries < 50; tries++) {
    const before = await spent();
    await sleep(200);
    if ((await spent()) - before < 0.025) return;
  }
}

/** A virtual machine may drop idle pages from the cache. */
export function warm() {
  const buffer = Buffer.alloc(1 << 20);
  for (const file of files.map((path) => openSync(path, "r"))) {
    while (readSync(file, buffer) > 0);
    closeSync(file);
  }
}

/**
 * Seconds from the first input event of `act` until a frame after the main pane matches `pattern`.
 * @param {Page} page @param {() => Promise<unknown>} act @param {RegExp} pattern
 * @param {boolean} busy whether the page is meant to be at work already
 */
export async function timed(page, act, pattern, busy = false) {
  if (!busy) await settle(page).then(warm);
  const watch = await page.evaluateHandle((source) => {
    let [started, longest] = [0, 0];
    for (const type of ["change", "click", "keydown"]) addEventListener(type, (event) => (started ||= event.timeStamp), true);
    // A long paste is searched at once, with no Enter.
    addEventListener("beforeinput", (event) => (started ||= (event.data ?? "").length > 8000 ? event.timeStamp : 0), true);
    new PerformanceObserver((tasks) => (longest = Math.max(longest, ...tasks.getEntries().map((task) => task.duration)))).observe({ type: "longtask" });
    const done = new Promise((resolve) => {
      const observer = new MutationObserver(() => {
        // A large scan of remote files asks first.
        document.querySelectorAll("button").forEach((button) => /^Fetch \d/.test(button.textContent ?? "") && button.click());
        if (!started || !new RegExp(source).test(document.querySelector("main")?.textContent ?? "")) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve({ seconds: (performance.now() - started) / 1000, longest })));
      });
      observer.observe(document, { subtree: true, childList: true, characterData: true, attributes: true });
      setTimeout(() => resolve({ seconds: -1, longest }), 600_000);
    });
    return { done };
  }, pattern.source);
  await act();
  return /** @type {Promise<{ seconds: number, longest: number }>} */ (watch.evaluate(({ done }) => done));
}

/** The most memory that the tab has held, its workers included. @param {Page} page */
export async function megabytes(page) {
  const tabs = (await processes(page)).filter((process) => process.type === "renderer");
  return Math.max(...tabs.map(({ id }) => Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${id}/status`, "utf8"))?.[1]) / 1000));
}
