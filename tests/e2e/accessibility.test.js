import assert from "node:assert/strict";
import { after, test } from "node:test";
import axe from "axe-core";
import { find, launch, openItem, sees } from "./harness.js";

const app = await launch();
after(() => app.close());

for (const colorScheme of ["light", "dark"]) {
  test(`no view has a serious accessibility fault in the ${colorScheme} theme`, () =>
    app.withPage(async (page) => {
      const faults = new Set();
      const audit = async (view) => {
        await page.waitForTimeout(300);
        await page.getByRole("progressbar").first().waitFor({ state: "detached" });
        const { violations } = await page.evaluate(() => window.axe.run());
        const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
        serious.forEach(({ id, nodes }) => faults.add(`${view}: ${id}: ${nodes[0].html.slice(0, 160)}`));
      };
      const auditLinks = async (name) => {
        const links = page.getByRole("navigation", { name }).getByRole("link");
        await links.first().waitFor();
        for (const link of await links.all()) {
          await link.click();
          await audit(await link.innerText());
        }
      };
      await page.evaluate(axe.source);
      await audit("start");
      await page.getByRole("button", { name: "Open a sample" }).click();
      await page.getByRole("button", { name: "Check this checkpoint" }).click();
      await sees(page, "Checksums match");
      await audit("findings");
      await auditLinks("Checkpoint pages");
      await find(page, "-2662257260607093185 1");
      await sees(page, "1 absent");
      await auditLinks("Views");
      await openItem(page, "dnn/layer_0/kernel");
      await auditLinks("Views");
      await openItem(page, "input_layer/product");
      await find(page, "sku_1000");
      await auditLinks("Views");
      assert.deepEqual([...faults], []);
    }, { colorScheme }));
}
