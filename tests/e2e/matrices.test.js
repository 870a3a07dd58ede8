import assert from "node:assert/strict";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { button, command, drop, enter, expected, find, fixture, launch, openItem, openSample, openTab, pickFolder, root, scratch, sees, selectedRow } from "./harness.js";
import { serve } from "./servers.js";

const app = await launch();
after(() => app.close());
const inPage = (name, body) => test(name, () => app.withPage(body));
const choose = (page, name, label) => page.getByRole("combobox", { name, exact: true }).selectOption({ label });
const LOOKUPS = "vocabularies/keras2-lookups";
const SHOPS = "vocabularies/keras2-file-and-text";

function written(name, text) {
  const path = join(scratch(), name);
  writeFileSync(path, text);
  return path;
}

inPage("a value is looked up through the model's vocabulary", async (page) => {
  await pickFolder(page, fixture(LOOKUPS));
  await openItem(page, "embedding/embeddings");
  await find(page, "7");
  const { row, vector } = expected(LOOKUPS).matrices[0].values["7"];
  const shown = await (await selectedRow(page, "7")).innerText();
  assert.ok(shown.includes(`"7" → vocabulary → row ${row}`) && shown.includes(String(Math.abs(vector[0])).slice(0, 5)), shown);
  await find(page, "u_124");
  assert.match(await (await selectedRow(page, "u_124")).innerText(), /absent[^]*uses row 1 instead[^]*What the model uses instead/);
  await choose(page, "Ids are", "row numbers");
  await find(page, "500");
  assert.match(await (await selectedRow(page, "row 500")).innerText(), /out of range/);
  await find(page, "3");
  await choose(page, "Table to search", "in all tables");
  await page.getByRole("table", { name: "Tables with the ids" }).getByRole("link", { name: "embedding_3/embeddings" }).click();
  await sees(page, "3 → vocabulary → row 5");
});

inPage("a link from before values keeps its row, and a new one its value", async (page) => {
  const server = await serve(fixture("vocabularies/tf1-mod-and-div"));
  try {
    await page.goto(`${server.link}&name=item_emb&tab=lookup&ids=1`);
    await selectedRow(page, "row 1");
    await choose(page, "Ids are", "values of item");
    await sees(page, "1 → row 4");
    const other = await page.context().newPage();
    await other.goto(`${server.link}&${new URL(page.url()).hash.slice(1)}`);
    await sees(other, "1 → row 4");
  } finally {
    server.close();
  }
});

inPage("a checkpoint with no graph takes a dropped file of values, or its SavedModel", async (page) => {
  const folder = scratch();
  for (const ending of ["index", "data-00000-of-00001"]) cpSync(fixture(`${SHOPS}/variables/variables.${ending}`), join(folder, `w.${ending}`));
  const matrix = JSON.parse(command("ls", folder, "layer_with_weights-1/embeddings", "--json")).tensors[0];
  await pickFolder(page, folder);
  await openItem(page, matrix.alias);
  await find(page, "south");
  await sees(page, /takes row numbers[^]*no graph/);
  await drop(page, [written("short.txt", "a\nsouth\n")]);
  await sees(page, `expected ${matrix.shape[0]} values`);
  await drop(page, [written("shops.txt", Array.from({ length: matrix.shape[0] }, (_, row) => (row === 2 ? "south" : `shop ${row}`)).join("\n"))]);
  await sees(page, "vocabulary → row 2");
  await button(page, "Remove the vocabulary").click();
  await drop(page, [fixture(SHOPS)]);
  await sees(page, "vocabulary → row 7");
  assert.match(await page.getByRole("combobox", { name: "Checkpoint" }).inputValue(), /w$/);
});

inPage("a vocabulary that was adapted again shows in Compare", async (page) => {
  await pickFolder(page, join(root, "tests/cases/readapted-vocabulary"));
    await openTab(page, "Compare");
  await page.getByRole("table", { name: "Tables" }).getByText("37", { exact: true }).waitFor();

  assert.match(await page.getByRole("table", { name: "Tables" }).innerText(), /user_emb\/embeddings by user\s+3\s+3\s+37\s+0/);
  await page.getByRole("table", { name: "Tables" }).getByRole("link").click();
  await page.getByRole("navigation", { name: "Lists of ids" }).getByRole("link", { name: "removed" }).click();
  await page.getByRole("grid", { name: "Rows" }).getByText(/^u_\d+$/).nth(2).waitFor();
});

inPage("dropped labels show beside rows, can be searched, and are exported", async (page) => {
  await pickFolder(page, fixture(LOOKUPS));
  await openItem(page, "embedding_3/embeddings");
  await openTab(page, "Rows");
  await drop(page, [written("items.csv", 'Our items\r\n\r\nItem;Title\r\n3;<b>Red</b> kettle\r\n-4;"Blue; tall"\r\n')]);
  await page.getByRole("grid", { name: "Rows" }).getByText("<b>Red</b> kettle").waitFor();
  await openTab(page, "Query");
  await enter(page, "Search", "TALL");
  await sees(page, "1 row matching");
  await page.evaluate("delete window.showSaveFilePicker");
  await button(page, "Export…").click();
  await choose(page, "Format", "JSON Lines");
  const [file] = await Promise.all([page.waitForEvent("download"), button(page, "Export").click()]);
  const { id, Title } = JSON.parse(readFileSync(await file.path(), "utf8"));
  assert.deepEqual([id, Title], ["-4", "Blue; tall"]);
});

inPage("the map states its variance, marks ids, and lists a region as the command does", async (page) => {
  const folder = scratch();
  command("synth", folder, "--sample");
  const { components } = JSON.parse(command("map", folder, "product", "--json"));
  await openSample(page);
  await openItem(page, "input_layer/product");
  await openTab(page, "Map");
  await sees(page, `show ${Number((100 * (components[0].share + components[1].share)).toPrecision(3))}% of the variance of 7,900 rows`);
  await choose(page, "Colour by", "department");
  await page.getByRole("list", { name: "Legend" }).getByText("Garden").waitFor();
  await find(page, "sku_1000");
  const map = page.getByRole("application", { name: "Map" });
  const mark = await map.getByRole("img", { name: "sku_1000, Red kettle" }).boundingBox();
  assert.equal(await map.getByRole("img").count(), 11);

  await page.mouse.move(mark.x - 20, mark.y - 20);
  await page.mouse.down();
  await page.mouse.move(mark.x + 30, mark.y + 30, { steps: 2 });
  await page.mouse.up();
  await sees(page, "rows selected");
  const [left, right, bottom, top] = new URLSearchParams(new URL(page.url()).hash.slice(1)).get("region").split("_");
  const listed = JSON.parse(command("rows", folder, "product", "--where", `${left} <= pc1 <= ${right} and ${bottom} <= pc2 <= ${top}`, "--json"));
  assert.ok(listed.rows.some(({ id }) => id === "sku_1000"));
  await sees(page, `${listed.matching} rows selected`);
  await button(page, "Zoom in").click();
  await sees(page, `In view: ${listed.matching} rows`);
  await sees(page, "Click a point");
  const painted = await map.locator("canvas").evaluate((canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean));
  assert.ok(painted);
});

inPage("neighbours can be sought in another table", async (page) => {
  const folder = scratch();
  command("synth", folder, "--sample");
  const [nearest] = JSON.parse(command("similar", folder, "product", "sku_1000", "--among", "user_id", "--json")).rows;
  await openSample(page);
  await openItem(page, "input_layer/product");
  await openTab(page, "Query");
  await enter(page, "or nearest to", "sku_1000");
  await choose(page, "Among", "among input_layer/user_id");
  await page.getByRole("grid", { name: "Rows" }).getByText(nearest.id).click();
  assert.doesNotMatch(await (await selectedRow(page, nearest.id)).innerText(), /Adam/);
});
