// Checks that the program given as the argument serves the whole viewer.
import { fixture, launch, openItem, expected, openTab, sees } from "./harness.js";
import { serve } from "./servers.js";

const name = "deeprec-hash-table/basic";
const [app, server] = [await launch(), await serve(fixture(name), process.argv[2])];
try {
  const page = await app.browser.newPage();
  await page.goto(server.link);
  await openItem(page, expected(name).tables[0].name);
  await sees(page, "65536 (inferred)");
  await openTab(page, "Rows");
  await page.getByRole("grid").getByRole("row").nth(3).waitFor();
} finally {
  server.close();
  await app.close();
}
