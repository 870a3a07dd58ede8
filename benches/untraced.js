// The page's memory while it scans a URL. Playwright has the browser keep every response for its tracing, up to 200 MB
// in each worker, so this drives the browser without it. Prints JSON.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { chromiumOptions, scratch, serveSite } from "../tests/e2e/harness.js";

const [url, table] = process.argv.slice(2);
const site = await serveSite();
const profile = scratch();
const fields = new URLSearchParams({ source: url, name: table, tab: "statistics" });
const { executablePath, args } = chromiumOptions();
const options = ["--headless", "--no-sandbox", "--disable-background-networking", "--remote-debugging-pipe", `--user-data-dir=${profile}`];
const browser = spawn(executablePath, [...args, ...options, `${site.url}#${fields}`], { stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"] });
const [commands, replies] = /** @type {import("node:stream").Duplex[]} */ (browser.stdio.slice(3));

/** Sends a command of the DevTools protocol, whose messages end in NUL. @param {object} command */
async function ask(command) {
  commands.write(`${JSON.stringify({ id: 1, ...command })}\0`);
  for (let text = ""; ; ) {
    text += (await once(replies, "data"))[0];
    const reply = text.split("\0").slice(0, -1).map((message) => JSON.parse(message)).find(({ id }) => id === 1);
    if (reply) return reply.result;
  }
}

await sleep(3000);
const targets = /** @type {{ type: string, targetId: string }[]} */ ((await ask({ method: "Target.getTargets" })).targetInfos);
const targetId = targets.find(({ type }) => type === "page")?.targetId;
const { sessionId } = await ask({ method: "Target.attachToTarget", params: { targetId, flatten: true } });

/** Runs in the page: agrees to the download, and tells whether the statistics are complete. */
function step() {
  document.querySelectorAll("button").forEach((button) => button.textContent?.startsWith("Fetch ") && button.click());
  return /^(?![^]*Reading every row)[^]*Deviation/.test(document.querySelector("main")?.textContent ?? "");
}

for (let tries = 0; ; tries++) {
  const { result } = await ask({ sessionId, method: "Runtime.evaluate", params: { expression: `(${step})()` } });
  if (result.value === true) break;
  if (tries > 150) throw new Error("no result was painted");
  await sleep(200);
}

/** @param {string} pid */
function megabytesIfTab(pid) {
  try {
    const command = readFileSync(`/proc/${pid}/cmdline`, "utf8");
    const isTab = command.includes("--type=renderer") && command.includes(profile);
    return isTab ? Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1000 : 0;
  } catch {
    return 0;
  }
}

console.log(JSON.stringify({ megabytes: Math.max(...readdirSync("/proc").map(megabytesIfTab)) }));
browser.kill();
await once(browser, "exit");
site.close();
