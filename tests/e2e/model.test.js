import assert from "node:assert/strict";
import { appendFileSync, cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { enter, expected, filesIn, fixture, launch, openItem, openTab, pickFiles, pickFolder, scratch, sees, selectedRow } from "./harness.js";

const app = await launch();
after(() => app.close());
const inPage = (name, body) => test(name, () => app.withPage(body));
const open = (page, name) => pickFolder(page, fixture(`tensorflow/${name}`));
const stored = (name, tensor) => expected(`tensorflow/${name}`).tensors[tensor].values;
const row = (page, list, text) => page.locator(`[aria-label="${list}"]`).getByRole("row").filter({ hasText: text }).first();

/** The exact value at `index`, once the panel of the selected row has it. */
function exact(page, index) {
  const items = page.getByRole("complementary", { name: "Selected row" }).getByRole("listitem");
  return items.filter({ has: page.getByText(index, { exact: true }) }).locator("bdi").innerText();
}

inPage("the grid shows any type and rank exactly", async (page) => {
  await open(page, "all-dtypes");
  await page.getByRole("listbox").press("End");
  await openItem(page, "uint64");
  await sees(page, "18446744073709551615");
  await openItem(page, "string");
  await sees(page, "héllo 用户");
  await sees(page, "0xff0001");
  await openItem(page, "no_rows");
  await sees(page, "There are no elements.");
  await openItem(page, "rank4");
  await page.getByRole("slider", { name: "Index on axis 1" }).press("End");
  await page.getByRole("checkbox", { name: "Axis 0" }).check();
  await page.getByRole("slider", { name: "Index on axis 2" }).press("End");
  await page.getByRole("grid", { name: "Values" }).press("End");
  assert.equal(Math.fround(Number(await exact(page, "[1, 2, 1, 0]"))), stored("all-dtypes", "rank4")[22]);
  await enter(page, "Slice", "9");
  await sees(page, "index 9 is outside an axis of length 2");
});

inPage("a heatmap says how it reduces, and zooms to single cells", async (page) => {
  await open(page, "sliced");
  await openItem(page, "by_row");
  await openTab(page, "Heatmap");
  await sees(page, "value farthest from zero of 29 × 1 elements; verified");
  await page.getByRole("combobox", { name: "Reduce by" }).selectOption("mean");
  await sees(page, "mean of 29 × 1 elements");
  const heatmap = page.getByRole("application", { name: "Heatmap" });
  const box = await heatmap.boundingBox();
  assert.ok(box);
  await page.mouse.move(box.x + 5, box.y + box.height - 8);
  await page.mouse.down();
  await page.mouse.move(box.x + 5, box.y + box.height + 20);
  await page.mouse.up();
  await sees(page, "Each cell is one element");
  await page.mouse.move(box.x + 5, box.y + 100);
  await sees(page, /Row 8,\d+, column 0/);
  const [, number, value] = /Row ([\d,]+), column 0: (\S+)/.exec(await page.locator(".readout").innerText()) ?? [];
  assert.ok(Math.abs(Number(value) - stored("sliced", "by_row")[Number(number.replace(",", ""))]) < 1e-6, `${number}: ${value}`);
  assert.ok(await heatmap.locator("canvas").evaluate((canvas) => canvas.getContext("2d").getImageData(0, 0, 1, 9).data.some(Boolean)));
  await page.goBack();
  await sees(page, "of 29 × 1 elements");
  await heatmap.press("Enter");
  await sees(page, "of 8 × 1 elements");
});

inPage("a slice map leads to values, and a missing shard spares the other slices", async (page) => {
  await pickFiles(page, filesIn(fixture("tensorflow/sliced")).filter((file) => !file.includes("00001-of")));
  await openItem(page, "grid");
  await sees(page, "model.data-00001-of-00002 is missing");
  assert.equal(await page.getByRole("gridcell", { name: "no data" }).count(), 24);
  await openTab(page, "Heatmap");
  await sees(page, "damaged, in no slice, or in two");
  await openTab(page, "Slices");
  await page.getByRole("button", { name: "[0:3, 4:8], shard 1, unreadable" }).waitFor();
  await page.getByRole("button", { name: "[3:6, 0:4], shard 0" }).click();
  await row(page, "Values", /^3/).click();
  assert.equal(Math.fround(Number(await exact(page, "[3, 1]"))), stored("sliced", "grid")[25]);
});

inPage("gaps and overlaps are marked, and have no values", async (page) => {
  await pickFolder(page, fixture("flawed-slices"));
  await openItem(page, "m");
  await sees(page, "two slices hold some of these elements");
  assert.equal(await page.getByRole("gridcell", { name: "no data" }).count(), 8);
  await openTab(page, "Slices");
  assert.match((await page.getByRole("img", { name: "In two slices" }).getAttribute("style")) ?? "", /top:33.3333%;height:16.6667%/);
});

inPage("a matrix has its slots beside it, in the older format too", async (page) => {
  await open(page, "saver-v1-format");
  await page.getByRole("list", { name: "Size by purpose" }).getByText("optimizer state 1.00 kB").waitFor();
  await openItem(page, "embedding");
  await page.getByRole("main").getByRole("link", { name: "Adam_1" }).click();
  await sees(page, "Slot Adam_1 of");
  await page.getByRole("main").getByRole("link", { name: "embedding" }).click();
  await page.getByRole("heading", { name: "embedding", exact: true }).waitFor();
  await openTab(page, "Rows");
  await page.getByRole("grid", { name: "Rows" }).getByRole("gridcell", { name: "verified" }).first().click();
  const panel = await selectedRow(page, "0");
  await panel.getByText("Adam_1").waitFor();
  assert.equal(await panel.locator(".values bdi").count(), 12);
});

inPage("the tree folds, follows references, and leads to tensors", async (page) => {
  await open(page, "saved-model");
  await openTab(page, "Objects");
  await sees(page, "object, callable");
  await sees(page, "→ the root");
  assert.match(await row(page, "Objects", "layers").innerText(), /list\s+96 B\s+64 B/);
  await page.getByRole("button", { name: "Collapse all" }).click();
  await row(page, "Objects", "m of kernel").waitFor({ state: "detached" });
  await row(page, "Objects", "24 B").getByRole("button", { name: "Expand" }).click();
  await row(page, "Objects", "m of kernel").click();
  await page.getByRole("row", { selected: true }).filter({ hasText: "kept by optimizer" }).waitFor();
  await page.getByRole("treegrid").press("Enter");
  await page.getByRole("heading", { name: "Adam/kernel/m" }).waitFor();
  await sees(page, "stored as layers/0/kernel/.OPTIMIZER_SLOT/optimizer/m");
  await openTab(page, "Graph");
  for (const text of ["2.21.0", "serve", "Signature serving_default", "int64[?]", "None is missing here"]) await sees(page, text);
});

inPage("a large graph is read behind the first view, and names what is not saved", async (page) => {
  const folder = scratch();
  cpSync(fixture("tensorflow/saver"), folder, { recursive: true });
  // Field 100, which no reader knows, with 4 MiB of content.
  appendFileSync(join(folder, "model.ckpt-3.meta"), Buffer.concat([Buffer.from([0xa2, 6, 0x80, 0x80, 0x80, 2]), Buffer.alloc(4 << 20)]));
  await pickFolder(page, folder);
  await openTab(page, "Graph");
  await row(page, "State that is not saved", "sparse tensor map").getByText("TakeManySparseFromTensorsMap", { exact: true }).waitFor();
  await sees(page, "queue · int64, capacity 32");
});

inPage("the graph shows table settings, and what its saver misses", async (page) => {
  await pickFolder(page, fixture("deeprec-imitated/with-graph"));
  await openTab(page, "Graph");
  for (const text of ["5000", "/job:ps/task:2", "steps_to_live 500"]) await sees(page, text);
  await page.getByRole("button", { name: "Close" }).click();
  const folder = scratch();
  cpSync(fixture("tensorflow/sliced"), folder, { recursive: true });
  writeFileSync(join(folder, "model.meta"), readFileSync(fixture("tensorflow/saver/model.ckpt-3.meta")));
  await pickFolder(page, folder);
  await openTab(page, "Graph");
  await sees(page, "expects dense/kernel, which the checkpoint does not have");
});

inPage("each stored form is one sparse tensor, and variants show what they hold", async (page) => {
  await open(page, "sparse-tensors");
  for (const name of expected("tensorflow/sparse-tensors").sparse.names) {
    await openItem(page, name);
    for (const text of ["[3, 5]", "20%", "Entries in each cell of 1 × 1"]) await sees(page, text);
    assert.match(await row(page, "Entries", "[2, 4]").innerText(), /-0\.6323722$/);
    await page.getByRole("application", { name: "Where the entries lie" }).hover({ position: { x: 100, y: 5 } });
    await sees(page, "Row 0, column 1: 1 value stored");
  }
  assert.equal(await page.getByRole("option").filter({ hasText: "adjacency" }).count(), 1);
  await openItem(page, "iterator/.ATTRIBUTES/ITERATOR_STATE");
  assert.match(await exact(page, "[0]"), /tensorflow::Iterator \(1 tensor\)[^]*CompressedElement/);
});

inPage("files show whose bytes they hold, and the raw entries", async (page) => {
  await open(page, "sliced");
  await openTab(page, "Files");
  await row(page, "Data files", "00001-of-00002").click();
  assert.match(await row(page, "Ranges of the selected file", "2,800").innerText(), /1,656\s+2,800\s+by_row/);
  await openTab(page, "Index entries");
  await sees(page, "Index entries: 11");
  await enter(page, "Keys that hold", "grid");
  await sees(page, "Index entries: 5");
  await sees(page, "155ec844");
  await openTab(page, "Bytes");
  await row(page, "Ranges of the selected file", "by_column").click();
  await page.getByRole("heading", { name: "by_column" }).waitFor();
});
