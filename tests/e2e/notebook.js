// Checks `ckptscope.view` in a real JupyterLab, alone and behind JupyterHub. Their commands must be on PATH.
// With a folder as the argument, it leaves screenshots there.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import { chromiumOptions, fixture, scratch } from "./harness.js";

const home = scratch();
const folder = JSON.stringify(fixture("deeprec-hash-table/basic"));
const cells = [
  `import ckptscope\ncheckpoint = ckptscope.open(${folder})\ncheckpoint`,
  `checkpoint["user_id"].get([277203630060614371, 42])`,
  `ckptscope.view(${folder}, height=560)`,
].map((source, id) => ({ id: `cell${id}`, cell_type: "code", source, metadata: {}, outputs: [], execution_count: null }));
const metadata = { kernelspec: { name: "python3", display_name: "Python 3" } };
for (const name of ["lab", "hub"]) writeFileSync(join(home, `${name}.ipynb`), JSON.stringify({ cells, metadata, nbformat: 4, nbformat_minor: 5 }));

// JupyterLab would otherwise ask the internet for news, updates and extensions.
const lab = [
  "--allow-root",
  `--ServerApp.root_dir=${home}`,
  "--LabApp.news_url=None",
  "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
  "--LabApp.extension_manager=readonly",
  "--LabApp.expose_app_in_browser=True",
];

async function freePort() {
  const spare = createServer();
  await once(spare.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (spare.address());
  await once(spare.close(), "close");
  return port;
}

/** @param {number} port @param {string} program @param {string[]} args */
async function start(port, program, args) {
  const child = spawn(program, args, { cwd: home, env: { PATH: process.env.PATH, HOME: home }, stdio: "ignore" });
  while (!(await fetch(`http://127.0.0.1:${port}/`).then((answer) => answer.status < 500 && answer.status !== 404, () => false))) {
    if (child.exitCode !== null) throw new Error(`${program} ended`);
    await sleep(200);
  }
  return { [Symbol.asyncDispose]: async () => void (await once((child.kill(), child), "exit")) };
}

/** Runs the open notebook, and browses in its viewer. @param {import("playwright-core").Page} page @param {string} name */
async function tryNotebook(page, name) {
  await page.getByText("Python 3 (ipykernel) | Idle").waitFor();
  await page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')");
  await page.getByRole("cell", { name: "absent" }).waitFor();
  const viewer = page.frameLocator("iframe[title=ckptscope]");
  await viewer.getByRole("listbox", { name: "Tables and tensors" }).getByTitle("input_layer/user_id", { exact: true }).click();
  await viewer.getByText("65536 (inferred)").first().waitFor();
  await viewer.getByRole("navigation").getByRole("link", { name: "Rows", exact: true }).last().click();
  await viewer.getByRole("grid").getByRole("row").nth(3).waitFor();
  if (process.argv[2]) await page.screenshot({ path: join(process.argv[2], `${name}.png`) });
  console.log(`${name}: shows the viewer`);
}

const options = chromiumOptions();
await using browser = await chromium.launch({ ...options, args: [...options.args, "--host-resolver-rules=MAP hub.test 127.0.0.1"] });
const newPage = async () => {
  const page = await browser.newPage({ viewport: { width: 1400, height: 1500 } });
  page.setDefaultTimeout(120_000);
  return page;
};

{
  const port = await freePort();
  await using _lab = await start(port, "jupyter-lab", [...lab, "--no-browser", "--ip=127.0.0.1", `--port=${port}`, "--IdentityProvider.token=dummy"]);
  const page = await newPage();
  await page.goto(`http://localhost:${port}/lab/tree/lab.ipynb?token=dummy`);
  await tryNotebook(page, "JupyterLab");
}

{
  const [port, hubPort, proxyPort] = [await freePort(), await freePort(), await freePort()];
  const settings = [
    `c.JupyterHub.bind_url = "http://127.0.0.1:${port}"`,
    `c.JupyterHub.hub_bind_url = "http://127.0.0.1:${hubPort}"`,
    `c.ConfigurableHTTPProxy.api_url = "http://127.0.0.1:${proxyPort}"`,
    `c.JupyterHub.authenticator_class = "dummy"`,
    `c.JupyterHub.spawner_class = "simple"`,
    `c.SimpleLocalProcessSpawner.home_dir_template = ${JSON.stringify(join(home, "{username}"))}`,
    `c.Spawner.args = ${JSON.stringify(lab)}`,
  ];
  writeFileSync(join(home, "jupyterhub_config.py"), settings.join("\n"));
  await using _hub = await start(port, "jupyterhub", []);
  const page = await newPage();
  await page.goto(`http://hub.test:${port}/hub/spawn?next=/user/me/lab/tree/hub.ipynb`);
  await page.getByLabel("Username").fill("me");
  await page.getByLabel("Password").fill("dummy");
  await page.keyboard.press("Enter");
  await tryNotebook(page, "JupyterHub");
}
