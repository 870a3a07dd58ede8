// Serves the built page from a subfolder of a plain static server, and drives it in Chromium.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, readdirSync, rmSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { extname, join, resolve } from "node:path";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

export const root = resolve(import.meta.dirname, "../..");
export const binary = process.env.CKPTSCOPE ?? join(process.env.CARGO_TARGET_DIR ?? join(root, "target"), "debug/ckptscope");

/** @type {Record<string, string>} */
const TYPES = { ".html": "text/html", ".js": "text/javascript", ".wasm": "application/wasm", ".css": "text/css", ".svg": "image/svg+xml" };

/** @param {string} name */
export const fixture = (name) => join(root, "tests/fixtures", name);
/** @param {string} name */
export const expected = (name) => JSON.parse(readFileSync(join(fixture(name), "expected.json"), "utf8"));
/** @param {...string} args */
export const command = (...args) => execFileSync(binary, args, { encoding: "utf8", stdio: ["ignore", "pipe", "ignore"] });

/** @param {string} folder */
export function filesIn(folder) {
  const entries = readdirSync(folder, { withFileTypes: true });
  return entries.filter((entry) => entry.isFile()).map((entry) => join(folder, entry.name));
}

/** A folder that is removed when the process ends. */
export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "ckptscope-"));
  process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Serves `dist/` on loopback. */
export async function serveSite() {
  const server = createServer(async (request, response) => {
    const name = /^\/some\/folder\/([\w.-]*)$/.exec(request.url ?? "")?.[1];
    const body = name === undefined ? undefined : await readFile(join(root, "dist", name || "index.html")).catch(() => undefined);
    response.writeHead(body ? 200 : 404, { "Content-Type": TYPES[extname(name || "index.html")] ?? "text/plain" }).end(body);
  });
  await new Promise((listening) => server.listen(0, "127.0.0.1", () => listening(undefined)));
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  return { url: `http://127.0.0.1:${port}/some/folder/`, close: () => server.close().closeAllConnections() };
}

export const chromiumOptions = () => ({
  executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-quic"],
  ignoreDefaultArgs: ["--hide-scrollbars"],
});

/** A browser that keeps its storage on disk, as a user's does. */
export async function launchWithProfile() {
  const profile = mkdtempSync(join(tmpdir(), "ckptscope-profile-"));
  const context = await chromium.launchPersistentContext(profile, { ...chromiumOptions(), viewport: { width: 1280, height: 800 } });
  return { page: context.pages()[0], close: () => context.close().then(() => rmSync(profile, { recursive: true, force: true })) };
}

export async function launch() {
  const site = await serveSite();
  const browser = await chromium.launch(chromiumOptions());
  return {
    url: site.url,
    browser,
    /**
     * Runs `body` on a fresh start page. It fails if the page logs an error or opens a dialog.
     * @param {(page: Page) => Promise<unknown>} body
     * @param {import("playwright-core").BrowserContextOptions} [options]
     * @param {RegExp} [harmless] errors that may be logged
     */
    async withPage(body, options, harmless) {
      const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, permissions: ["clipboard-read", "clipboard-write"], ...options });
      const page = await context.newPage();
      page.setDefaultTimeout(Number(process.env.E2E_TIMEOUT ?? 30_000));
      /** @type {string[]} */
      const faults = [];
      page.on("pageerror", (error) => faults.push(error.message));
      page.on("console", (message) => message.type() === "error" && !harmless?.test(message.text()) && faults.push(message.text()));
      page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`));
      try {
        await page.goto(site.url);
        await body(page);
      } catch (error) {
        console.error(faults, (await page.locator("body").innerText()).slice(0, 1500));
        throw error;
      } finally {
        await context.close();
      }
      assert.deepEqual(faults, []);
    },
    async close() {
      await browser.close();
      site.close();
    },
  };
}

/** @param {Page} page @param {string[]} files */
export const pickFiles = (page, files) => page.locator("input[type=file][multiple]").first().setInputFiles(files);
/** @param {Page} page @param {string} folder */
export const pickFolder = (page, folder) => page.locator("input[webkitdirectory]").setInputFiles(folder);

/** Drags files or folders from the desktop onto the page. @param {Page} page @param {string[]} files */
export async function drop(page, files) {
  await page.locator(".app").waitFor();
  const session = await page.context().newCDPSession(page);
  // At the top edge, where no element is replaced between two of the events.
  for (const type of /** @type {const} */ (["dragEnter", "dragOver", "drop"])) {
    await session.send("Input.dispatchDragEvent", { type, x: 600, y: 2, data: { items: [], files, dragOperationsMask: 1 } });
  }
}

/** Opens a table or tensor from the sidebar. @param {Page} page @param {string} name */
export async function openItem(page, name) {
  await page.getByRole("listbox", { name: "Tables and tensors" }).getByTitle(name, { exact: true }).click();
  await page.getByRole("heading", { name, level: 1, exact: true }).waitFor();
}

/** @param {Page} page @param {string} name */
export const openTab = (page, name) => page.getByRole("navigation").getByRole("link", { name, exact: true }).last().click();

/** @param {Page} page @param {string} ids */
export const find = (page, ids) => enter(page, "Find ids", ids);

/** @param {Page} page @param {string} name */
export const button = (page, name) => page.getByRole("button", { name, exact: true });

/** Fills the field called `label`, and presses Enter. @param {Page} page @param {string} label @param {string} text */
export async function enter(page, label, text) {
  await page.getByRole("textbox", { name: label, exact: true }).fill(text);
  await page.keyboard.press("Enter");
}

/** @param {Page} page */
export async function openSample(page) {
  await page.getByRole("button", { name: "Open a sample" }).click();
  await sees(page, "24,000");
}

/** Waits until the main pane shows `text`. @param {Page} page @param {string | RegExp} text */
export const sees = (page, text) => page.getByRole("main").getByText(text).first().waitFor();

/** The panel of the selected row, once it is about `id`. @param {Page} page @param {string} id */
export async function selectedRow(page, id) {
  const panel = page.getByRole("complementary", { name: "Selected row" });
  await panel.getByRole("heading", { name: id, exact: true }).waitFor();
  return panel;
}
