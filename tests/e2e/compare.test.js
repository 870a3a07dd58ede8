import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { button, command, drop, enter, expected, filesIn, find, fixture, launch, openItem, openTab, pickFolder, scratch, sees, selectedRow } from "./harness.js";

const app = await launch();
after(() => app.close());
const inPage = (name, body) => test(name, () => app.withPage(body));
const TFRA = "tfra/tf1_two_steps";

const openList = (page, name) => page.getByRole("navigation", { name: "Lists of ids" }).getByRole("link", { name }).click();
const openCompare = (page) => page.getByRole("navigation", { name: "Checkpoint pages" }).getByRole("link", { name: "Compare" }).click();

/** Makes the page a browser that cannot stream to disk. */
const withoutPicker = (page) => page.evaluate("window.showSaveFilePicker = undefined");

/** Answers "Save as" with a file in the origin's private file system. */
const withPrivatePicker = (page) =>
  page.evaluate(`window.showSaveFilePicker = async ({ suggestedName }) =>
    (await navigator.storage.getDirectory()).getFileHandle(suggestedName, { create: true }); 0`);
const PRIVATE_FILES = `(async () => {
  const files = {};
  for await (const [name, handle] of await navigator.storage.getDirectory())
    if (handle.kind === "file") files[name] = await handle.getFile().then((file) => file.text(), () => "");
  return files;
})()`;

async function download(page, format) {
  await page.getByRole("combobox", { name: "Format" }).selectOption({ label: format });
  const [file] = await Promise.all([page.waitForEvent("download"), button(page, "Export").click()]);
  return { name: file.suggestedFilename(), bytes: readFileSync(await file.path()) };
}

inPage("a second checkpoint is dropped and compared by id", async (page) => {
  const files = filesIn(fixture("deeprec-hash-table/two-steps"));
  await drop(page, files.filter((file) => file.includes("ckpt-2000")));
  await openCompare(page);
  await sees(page, "There is only one checkpoint here");
  await drop(page, files.filter((file) => file.includes("ckpt-1000")));
  await page.getByRole("row", { name: /^emb repartitioned: 4 partitions → 3 partitions 9 7 11 42/ }).waitFor();
  await button(page, "Swap").click();
  await page.getByRole("row", { name: /^emb .* 7 9 11 42/ }).waitFor();
  await enter(page, "Tolerance", "100");
  await page.getByRole("row", { name: /^emb .* 7 9 0 53/ }).waitFor();
});

inPage("a comparison's lists are browsed and exported, and an id shows old beside new", async (page) => {
  const { since, tables } = expected(TFRA);
  await pickFolder(page, fixture(TFRA));
  await withoutPicker(page);
  await openItem(page, "user");
  await openTab(page, "Compare");
  const grid = page.getByRole("grid", { name: "Rows" });
  for (const list of ["added", "removed", "changed"]) {
    await openList(page, `${list} ${since[list].length}`);
    for (const id of since[list]) await grid.getByText(id, { exact: true }).last().waitFor();
  }
  const id = "9007199254740993";
  await grid.getByText(id, { exact: true }).click();
  const values = (await selectedRow(page, id)).getByRole("table", { name: "values" });
  await values.waitFor();
  const shown = (await values.locator("tbody tr").first().locator("td").allInnerTexts()).map(Number);
  const old = JSON.parse(readFileSync(join(fixture(TFRA), "expected-3.json"), "utf8")).tables[0].rows[id].value[0];
  const now = tables[0].rows[id].value[0];
  assert.deepEqual([Math.fround(shown[1]), Math.fround(shown[2]), shown[3]], [old, now, Number((now - old).toPrecision(4))]);

  await openList(page, "removed");
  await button(page, "Export…").click();
  const { name, bytes } = await download(page, "JSON Lines");
  const ids = bytes.toString().trim().split("\n").map((line) => JSON.parse(line).id);
  assert.deepEqual([name, ids.sort()], ["user-removed.jsonl", since.removed.toSorted()]);
  await enter(page, "Show an id", "123");
  await sees(page, "in neither checkpoint");
});

inPage("in the sample, damage spares the other tables and a tensor's difference is drawn", async (page) => {
  await page.getByRole("button", { name: /sample/i }).click();
  await openCompare(page);
  await page.getByRole("row", { name: /^input_layer\/user_id Not finite: 2 rows, of which 0 added\. 600 300 / }).waitFor();
  await page.getByRole("row", { name: /^input_layer\/category .*expected checksum/ }).waitFor();
  await page.getByRole("table", { name: "Tensors" }).getByRole("link", { name: "dnn/layer_0/kernel", exact: true }).click();
  await sees(page, /of 14,336/);
  await sees(page, "Each cell is one element");
});

inPage("history says when an id appeared or was evicted", async (page) => {
  await pickFolder(page, fixture(TFRA));
  await openItem(page, "user");
  await find(page, "7");
  await (await selectedRow(page, "7")).getByRole("link", { name: "History" }).click();
  await page.getByRole("row", { name: /^6 found .*appeared/ }).waitFor();
  await page.getByRole("img", { name: "Norm, by step" }).waitFor();
  await enter(page, "Follow an id", "9007199254740992");
  await page.getByRole("row", { name: /^6 absent .*evicted/ }).waitFor();
});

inPage("a downloaded export is the same file that the command writes", async (page) => {
  const [folder, out] = [scratch(), scratch()];
  command("synth", folder, "--rows", "20000", "--partitions", "3");
  await pickFolder(page, folder);
  await withoutPicker(page);
  await openItem(page, "emb");
  await openTab(page, "Export");
  await page.getByRole("checkbox", { name: "Adam_1" }).uncheck();
  for (const format of ["Parquet", "NumPy .npz", "CSV"]) {
    const { name, bytes } = await download(page, format);
    await sees(page, "Exported 20,000 rows, checksums verified.");
    command("export", folder, "emb", "--columns", "values,Adam", "-o", join(out, name));
    assert.ok(bytes.length > 2_000_000 && bytes.equals(readFileSync(join(out, name))), name);
  }
  await page.getByRole("checkbox", { name: "Adam", exact: true }).uncheck();
  const { name, bytes } = await download(page, "Embedding Projector");
  assert.ok(name === "emb.zip" && bytes.includes("vectors.tsv") && bytes.includes("metadata.tsv"));
});

inPage("an export streams to a picked file, and damage leaves none", async (page) => {
  const folder = fixture("deeprec-hash-table/flipped-bit");
  await pickFolder(page, folder);
  await withPrivatePicker(page);
  await openItem(page, "emb");
  await openTab(page, "Export");
  await page.getByRole("combobox", { name: "Format" }).selectOption({ label: "CSV" });
  await button(page, "Export").click();
  await sees(page, /Nothing was written.*expected checksum/);
  while (Object.keys(await page.evaluate(PRIVATE_FILES)).length) await page.waitForTimeout(20);
  await enter(page, "Partition", "1");
  await button(page, "Export").click();
  await sees(page, "checksums verified");
  const wanted = command("export", folder, "emb", "--partition", "1", "--format", "csv", "-o", "-");
  assert.deepEqual(await page.evaluate(PRIVATE_FILES), { "emb-1.csv": wanted });
});

inPage("Parquet that the browser copies from the checkpoint is the same file that the command writes", async (page) => {
  const [folder, out] = [scratch(), join(scratch(), "emb.parquet")];
  // Each row group has two pages of a slot that has ids of its own.
  command("synth", folder, "--family", "tfra", "--rows", "150000", "--dim", "64", "--partitions", "2");
  await pickFolder(page, folder);
  await withPrivatePicker(page);
  await openItem(page, "emb");
  await openTab(page, "Export");
  for (const name of ["values", "v"]) await page.getByRole("checkbox", { name, exact: true }).uncheck();
  await button(page, "Export").click();
  await sees(page, "Exported 150,000 rows, checksums verified.");
  const digest = await page.evaluate(async () => {
    const file = await (await (await navigator.storage.getDirectory()).getFileHandle("emb.parquet")).getFile();
    return [...new Uint8Array(await crypto.subtle.digest("SHA-256", await file.arrayBuffer()))];
  });
  command("export", folder, "emb", "--columns", "m", "-o", out);
  assert.deepEqual(digest, [...createHash("sha256").update(readFileSync(out)).digest()]);
});

inPage("a download that would be too large is refused beforehand, with the command", async (page) => {
  const folder = scratch();
  command("synth", folder, "--rows", "90000", "--dim", "1000", "--dtype", "float16", "--no-slots", "--partitions", "1");
  await pickFolder(page, folder);
  await withoutPicker(page);
  await openItem(page, "emb");
  await openTab(page, "Export");
  await page.getByRole("combobox", { name: "Format" }).selectOption({ label: "CSV" });
  await sees(page, "exports at most 1.00 GB");
  await sees(page, /^ckptscope export \S+model.ckpt-1000 emb -o emb.csv$/);
  assert.ok(await button(page, "Export").isDisabled());
});
