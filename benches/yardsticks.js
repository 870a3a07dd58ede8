// What the page is compared with: Netron, and the browser reading and writing with nothing else to do.
import { statSync } from "node:fs";
import { join } from "node:path";
import { pickFiles } from "../tests/e2e/harness.js";
import { firstStep, plan, settle, warm } from "./stopwatch.js";

/** @typedef {import("../tests/e2e/harness.js").Page} Page */

/** @param {Page} page */
export async function netron(page) {
  const site = new URL(page.url());
  // Netron is served from its package, and every other request is dropped.
  await page.route("**/*", (route) => {
    const url = new URL(route.request().url());
    return url.host === site.host ? route.fulfill({ path: join(plan.netron, url.pathname) }).catch(() => route.fulfill({ body: "" })) : route.abort();
  });
  await page.context().addCookies([{ name: "consent", value: "1", url: site.origin }]);
  await page.goto(new URL("/index.html", site).href);
  await page.locator("body.welcome:not(.spinner)").waitFor();
  // Netron lets no script be evaluated in its page, so it is timed from outside.
  await settle(page);
  warm();
  const started = performance.now();
  await page.locator("#open-file-dialog").setInputFiles(firstStep);
  await page.locator("body.default").waitFor({ state: "attached", timeout: 90_000 });
  return { seconds: (performance.now() - started) / 1000 };
}

/** The fastest way that is known: a worker for each core, each with all its files streaming at once. @param {Page} page */
export async function readLimit(page) {
  await page.goto("about:blank");
  await page.setContent("<input type=file multiple>");
  await pickFiles(page, firstStep);
  await settle(page);
  warm();
  return page.locator("input").evaluate(async (/** @type {HTMLInputElement} */ input) => {
    const code = `const memory = new Uint8Array(4 << 20);
      async function read(file) {
        const reader = file.stream().getReader({ mode: "byob" });
        for (let left = file.size, buffer = new ArrayBuffer(4 << 20); left > 0; ) {
          const { value } = await reader.read(new Uint8Array(buffer));
          memory.set(value);
          [buffer, left] = [value.buffer, left - value.length];
        }
      }
      onmessage = ({ data }) => Promise.all(data.map(read)).then(() => postMessage(0));`;
    const [count, started] = [navigator.hardwareConcurrency, performance.now()];
    await Promise.all(Array.from({ length: count }, (_, number) => new Promise((resolve) => {
      const worker = new Worker(URL.createObjectURL(new Blob([code])));
      worker.onmessage = resolve;
      worker.postMessage([...(input.files ?? [])].filter((_, index) => index % count === number));
    })));
    return { seconds: (performance.now() - started) / 1000 };
  });
}

/** Writes as many bytes as the checkpoint has, from memory, as an export is written. @param {Page} page */
export async function writeLimit(page) {
  await settle(page);
  return page.evaluate(async (size) => {
    const [block, started] = [new Uint8Array(16 << 20).fill(7), performance.now()];
    const file = await (await navigator.storage.getDirectory()).getFileHandle("out", { create: true });
    const stream = await file.createWritable();
    for (let written = 0; written < size; written += block.length) await stream.write(block);
    await stream.close();
    return { seconds: (performance.now() - started) / 1000 };
  }, firstStep.reduce((sum, path) => sum + statSync(path).size, 0));
}
