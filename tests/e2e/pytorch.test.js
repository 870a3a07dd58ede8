import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { button, drop, expected, filesIn, find, fixture, launch, openItem, openTab, sees, selectedRow } from "./harness.js";

const app = await launch();
after(() => app.close());
const inPage = (name, body) => test(name, () => app.withPage(body));
const saved = (name) => join(fixture(name), expected(name).checkpoint);

async function assertShows(page, id, values) {
  await find(page, id);
  const shown = await (await selectedRow(page, id)).locator(".values bdi").allInnerTexts();
  assert.deepEqual(shown.slice(0, values.length).map((text) => Math.fround(Number(text))), values.map(Math.fround));
}

for (const name of ["torchrec/tzrec_two_steps", "recis/three_ranks", "dynamicemb/optimizers"]) {
  inPage(`${name} is dropped, and gives its rows`, async (page) => {
    await drop(page, [fixture(name)]);
    const [table] = expected(name).tables;
    await openItem(page, table.name);
    const [id, row] = Object.entries(table.rows).at(-1);
    await assertShows(page, id, row.value);
    for (const [absent, fallback] of Object.entries(table.absent ?? {}).slice(0, 1)) {
      await assertShows(page, absent, fallback.value);
      await sees(page, "What the model uses instead");
    }
    await openTab(page, "Statistics");
    await sees(page, "Deviation");
  });
}

for (const [name, tensor] of [["dcp/dtensor_grid", "model.album.weight"], ["torch-save/shared_storage", "transposed"], ["safetensors/sharded", "video.weight"]]) {
  inPage(`${name} is dropped, and gives its tensors`, async (page) => {
    await drop(page, [saved(name)]);
    await openItem(page, tensor);
    const { shape, values } = expected(name).tensors[tensor];
    await openTab(page, "Values");
    const last = page.getByRole("grid").getByRole("gridcell").filter({ hasText: /\d/ }).nth(shape[0] * shape[1] - 1);
    assert.equal(Number(await last.innerText()), Number(values.at(-1).toPrecision(4)));
  });
}

inPage("a drop that skips the hidden index says so, and a flipped bit is found", async (page) => {
  const files = filesIn(saved("dcp/flipped_bit"));
  await drop(page, files.filter((file) => file.endsWith(".distcp")));
  await page.getByText("It is a hidden file").waitFor();
  await drop(page, files.filter((file) => file.endsWith(".metadata")));
  await sees(page, "Other saved values");
  await button(page, "Check this checkpoint").click();
  await sees(page, "torch tests no checksum");
});
