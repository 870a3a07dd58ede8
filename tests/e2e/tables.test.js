import assert from "node:assert/strict";
import { appendFileSync, cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { drop, expected, filesIn, find, fixture, launch, openItem, openTab, pickFiles, pickFolder, scratch, sees, selectedRow } from "./harness.js";

const app = await launch();
after(() => app.close());
const inPage = (name, body) => test(name, () => app.withPage(body));
const hash = (name) => `deeprec-hash-table/${name}`;

async function assertShows(page, id, columns) {
  await find(page, id);
  const shown = await (await selectedRow(page, id)).locator(".values bdi").allInnerTexts();
  const wanted = Object.values(columns).flat();
  assert.deepEqual(shown.slice(0, wanted.length).map((text) => Math.fround(Number(text))), wanted.map(Math.fround));
}

inPage("dropped files show partitions, and ids keep all 64 bits", async (page) => {
  await drop(page, filesIn(fixture(hash("basic"))));
  const [table] = expected(hash("basic")).tables;
  await openItem(page, table.name);
  await sees(page, "65536 (inferred)");
  await sees(page, "16384 – 32767");
  const ids = Object.keys(table.rows);
  for (const id of [ids.find((id) => BigInt(id) < -(2n ** 53n)), ids.find((id) => BigInt(id) > 2n ** 53n && BigInt(id) % 2n)]) {
    await assertShows(page, id, table.rows[id]);
    await sees(page, `bucket ${BigInt.asUintN(64, BigInt(id)) % 65536n} (modulus inferred)`);
  }
  await page.getByRole("button", { name: "Copy as JSON" }).click();
  const copied = JSON.parse(await page.evaluate(() => navigator.clipboard.readText()));
  assert.deepEqual(copied.columns, table.rows[copied.id]);
  await find(page, `[${ids.join(", ")}, "123456"]`);
  await sees(page, "80 found");
  await sees(page, "1 absent");
  await find(page, [...Array.from({ length: 9999 }, (_, number) => 10 ** 12 + number), ids[0]].join("\n"));
  await sees(page, "9,999 absent");
  await sees(page, "1 found");
  await find(page, "1.23E+18");
  await sees(page, "digits were lost");
});

inPage("a partition leads to its rows, and back and forward work", async (page) => {
  await drop(page, [fixture(hash("basic"))]);
  await openItem(page, "input_layer/user_id");
  await page.getByRole("button", { name: /^Partition 1: 17 rows/ }).click();
  const grid = page.getByRole("grid", { name: "Rows" });
  await grid.getByText("verified").first().waitFor();
  await grid.press("ArrowDown");
  await sees(page, "stored in partition 1, row 0,");
  await page.goBack();
  await sees(page, "Hash range");
  await page.goForward();
  await grid.waitFor();
});

inPage("a name that looks like HTML stays text", async (page) => {
  await pickFiles(page, filesIn(fixture(hash("awkward-names"))));
  const table = expected(hash("awkward-names")).tables.find((table) => table.name.startsWith("<img"));
  await openItem(page, table.name);
  await assertShows(page, "9223372036854775807", table.rows["9223372036854775807"]);
  assert.equal(await page.locator("img[src=x]").count(), 0);
});

inPage("a missing shard is named, and leaves ids unknown rather than absent", async (page) => {
  await pickFiles(page, filesIn(fixture(hash("missing-shard"))));
  await sees(page, "model.ckpt-1000.data-00002-of-00004 is missing");
  await find(page, "123456");
  await sees(page, "1 unknown");
});

inPage("damaged rows are marked", async (page) => {
  await pickFiles(page, filesIn(fixture(hash("flipped-bit"))));
  await find(page, Object.keys(expected(hash("flipped-bit")).tables[0].rows).find((id) => (BigInt.asUintN(64, BigInt(id)) % 65536n) / 16384n === 2n));
  await sees(page, "expected checksum");
});

inPage("a file that is no checkpoint says so, and later files join earlier ones", async (page) => {
  const notes = join(scratch(), "notes.txt");
  writeFileSync(notes, "nothing to see");
  await pickFiles(page, [notes]);
  await sees(page, "notes.txt is not a checkpoint");
  const files = filesIn(fixture(hash("basic")));
  await pickFiles(page, [files.find((file) => file.includes(".data-00000"))]);
  await sees(page, "Add model.ckpt-1000.index");
  await pickFiles(page, files.filter((file) => file.endsWith(".index")));
  await sees(page, "drop model.ckpt-1000.data-00001-of-00004");
  await pickFiles(page, files.filter((file) => file.includes(".data-")));
  const [table] = expected(hash("basic")).tables;
  await assertShows(page, ...Object.entries(table.rows)[0]);
});

inPage("a file that changes after the drop says so", async (page) => {
  const folder = scratch();
  cpSync(fixture(hash("basic")), folder, { recursive: true });
  await pickFiles(page, filesIn(folder));
  await sees(page, "Total size");
  filesIn(folder).forEach((file) => appendFileSync(file, "more"));
  await find(page, "1");
  await sees(page, "was changed or removed after it was dropped");
});

inPage("switching steps keeps the table and the ids", async (page) => {
  await pickFolder(page, fixture(hash("two-steps")));
  await find(page, "9007199254740993");
  await selectedRow(page, "9007199254740993");
  const steps = page.getByRole("combobox", { name: "Checkpoint" });
  assert.deepEqual(await steps.locator("option").allInnerTexts(), ["model.ckpt-2000", "model.ckpt-1000"]);
  await sees(page, "belongs to partition 0");
  await steps.selectOption({ label: "model.ckpt-1000" });
  await sees(page, "60 rows");
  await selectedRow(page, "9007199254740993");
});

inPage("an EmbeddingVariable shows buckets, rows and filtered ids", async (page) => {
  const name = "embedding-variable/filter_evict";
  const { tables, filtered } = expected(name);
  await pickFolder(page, fixture(name));
  await openItem(page, "emb");
  await sees(page, "each of the 1000 buckets");
  await assertShows(page, tables.emb.ids[5], { values: tables.emb.rows[5] });
  await find(page, filtered.ids[0]);
  await sees(page, "1 filtered");
  await openTab(page, "Rows");
  await page.getByLabel("List the filtered ids").check();
  await page.locator("[aria-rowcount='40']").waitFor();
});

for (const [name, table] of [["deeprec-imitated/incremental", 0], ["tfra/tf1_dtypes", 0], ["tfra/tf2_side_files", 0], ["tensorflow/lookup-tables", 1]]) {
  inPage(`${name} gives its rows`, async (page) => {
    const { name: tableName, rows } = expected(name).tables[table];
    await pickFolder(page, fixture(name));
    await openItem(page, tableName);
    await sees(page, `${Object.keys(rows).length} rows`);
    await assertShows(page, ...Object.entries(rows).at(-1));
  });
}

inPage("a dragged folder brings its hidden folder of deltas", async (page) => {
  const name = "deeprec-imitated/incremental";
  const [{ name: table, rows }] = expected(name).tables;
  await drop(page, [fixture(name)]);
  await sees(page, "incremental_model");
  await openItem(page, table);
  await sees(page, `${Object.keys(rows).length} rows`);
  await assertShows(page, ...Object.entries(rows).at(-1));
});

inPage("a guessed type can be corrected", async (page) => {
  const name = "tfra/tf1_side_files_half_meta";
  await pickFiles(page, filesIn(join(fixture(name), "TFRADynamicEmbedding-3")));
  await openItem(page, "user");
  await sees(page, "2 × float32 values are a guess");
  await page.getByRole("combobox", { name: "Type of the values" }).selectOption("float16");
  await sees(page, "values float16[4]");
  await assertShows(page, "-1", expected(name).tables[0].rows["-1"]);
});

inPage("the sample opens, and the sidebar searches", async (page) => {
  await page.getByRole("button", { name: "Open a sample" }).click();
  await sees(page, "24,000");
  await page.getByRole("searchbox").fill("LAYER user");
  await page.getByRole("listbox").getByText("input_layer/category").waitFor({ state: "detached" });
  await page.keyboard.press("Enter");
  await sees(page, "Partition 0 is the largest");
});

inPage("a long lookup does not tally damaged rows as found", async (page) => {
  const ids = Object.keys(expected(hash("flipped-bit")).tables[0].rows);
  const damaged = ids.filter((id) => (BigInt.asUintN(64, BigInt(id)) % 65536n) / 16384n === 2n);
  await pickFiles(page, filesIn(fixture(hash("flipped-bit"))));
  await find(page, [...ids, ...ids, ...ids].join(" "));
  await sees(page, `${3 * (ids.length - damaged.length)} found`);
  await sees(page, `${3 * damaged.length} unknown`);
});

inPage("the id box keeps the focus while the checkpoint is opened again", async (page) => {
  const files = filesIn(fixture(hash("basic")));
  await pickFiles(page, files.filter((file) => !file.includes(".data-")));
  const box = await page.getByRole("textbox", { name: "Find ids" }).elementHandle();
  await box.focus();
  await pickFiles(page, files.filter((file) => file.includes(".data-")));
  await sees(page, "(checksums match)");
  await sees(page, "Total size");
  assert.ok(await box.evaluate((element) => element === document.activeElement));
});
