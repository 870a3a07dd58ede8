import assert from "node:assert/strict";
import { after, test } from "node:test";
import { command, filesIn, launch, openItem, openTab, pickFiles, pickFolder, scratch, sees } from "./harness.js";

const app = await launch();
after(() => app.close());

// One partition whose slots are in another order, and too large to join in one piece.
const shuffled = scratch();
for (const step of [[], ["--churn"]]) {
  command("synth", shuffled, "--family", "tfra", "--slot-ids", "shuffled", "--rows", "600000", "--partitions", "1", ...step);
}

/** The files that engines have in the private folder, apart from their locks. */
const spilled = (page) => page.evaluate(async () => {
  const common = await (await navigator.storage.getDirectory()).getDirectoryHandle("ckptscope-spill", { create: true });
  const folders = await Array.fromAsync(common.values());
  const names = await Promise.all(folders.map((folder) => Array.fromAsync(folder.keys()).catch(() => [])));
  return { engines: folders.length, files: names.flat().filter((name) => name !== "lock").length };
});

async function until(page, holds) {
  for (let tries = 0; !holds(await spilled(page)); tries++) {
    assert.ok(tries < 3000, JSON.stringify(await spilled(page)));
    await page.waitForTimeout(10);
  }
}

async function startComparing(page) {
  await pickFolder(page, shuffled);
  await openItem(page, "emb");
  await openTab(page, "Compare");
  await until(page, ({ files }) => files > 0);
}

test("a comparison spills to the private folder, gives the right counts, and leaves nothing there", () => app.withPage(async (page) => {
  await startComparing(page);
  await page.getByRole("main").filter({ hasText: /unchanged\s*534,000/ }).waitFor({ timeout: 120_000 });
  const text = await page.getByRole("main").textContent();
  for (const count of [/added\s*12,000/i, /removed\s*6,000/i, /[^n]changed\s*60,000/i]) assert.match(text, count);
  await until(page, ({ files }) => files === 0);
}));

test("the files of a tab that died are removed by the next, and those of a living tab are not", () => app.withPage(async (page) => {
  const visit = async () => {
    const other = await page.context().newPage();
    await other.goto(app.url);
    return other;
  };
  const dying = await visit();
  await startComparing(dying);
  const later = await visit();
  await pickFiles(later, filesIn(shuffled));
  await sees(later, "What takes the space");
  assert.equal((await spilled(page)).engines, 1);
  await dying.close();
  assert.equal((await spilled(page)).engines, 1);
  await page.waitForTimeout(500);
  await pickFiles(page, filesIn(shuffled));
  await until(page, ({ engines }) => engines === 0);
}));

test("many small partitions give the answers that the command does", () => app.withPage(async (page) => {
  const folder = scratch();
  command("synth", folder, "--rows", "200000", "--partitions", "300", "--stray");
  await pickFolder(page, folder);
  await openTab(page, "Check");
  await page.getByRole("button", { name: "Check everything", exact: true }).click();
  await sees(page, "1 row with an id that is already stored");
  await sees(page, "1 id outside the partition that should hold it");
  await openItem(page, "emb");
  await openTab(page, "Query");
  await page.getByLabel("Where", { exact: true }).fill("Adam[0] > 0");
  await page.keyboard.press("Enter");
  const { matching } = JSON.parse(command("rows", folder, "emb", "--where", "Adam[0] > 0", "--limit", "0", "--json"));
  await sees(page, `${matching.toLocaleString("en")} rows matching`);
}));
