// The main story, in a stock Firefox: record, look, compare, share.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import {
  button,
  compare,
  comparison,
  crumbs,
  details,
  drag,
  figures,
  inFlameGraph,
  inTrack,
  open,
  painted,
  picture,
  rows,
  sampleCount,
  searchBox,
  showPanel,
} from "./dashboard.ts";
import { expect, test } from "./harness.ts";
import { perfScript } from "./profiles.ts";
import { openFromDisk } from "./saving.ts";

test("a program is recorded live, and explored down to its source", async ({ page, stage }) => {
  stage.compile("split");
  await page.getByRole("textbox", { name: "Command" }).fill("./split 1000000");
  await button(page, "Start").click();
  await expect.poll(() => sampleCount(page)).toBeGreaterThan(100);
  const early = await picture(page, "timeline");
  await expect.poll(() => picture(page, "timeline")).not.toBe(early);
  await button(page, "End program").click();
  await expect(button(page, "Record again")).toBeVisible();

  for (const panel of ["Stack chart", "Markers", "Heat map", "Call tree", "Functions"])
    await showPanel(page, panel);
  await page.getByRole("row", { name: "phase_sixty" }).first().click();
  await page.keyboard.press("Enter");
  await expect(page.getByRole("grid", { name: "Assembly" }).getByRole("row").nth(3)).toBeVisible();
  await page.reload();
  await expect(painted(page, "source")).toContainText("phase_sixty");
});

test("files are compared, and their page works from the disk", async ({ page, stage, launchOptions }) => {
  await open(page, "old.txt", perfScript().replaceAll("sort", "load"));
  await open(page, "new.txt", perfScript());
  await drag(page, await inTrack(page, "reader", 0.6), await inTrack(page, "reader", 0.9));
  await expect.poll(() => sampleCount(page)).toBeLessThan(130);
  await page.goBack();
  await expect(figures(page)).toContainText("400 samples");
  await compare(page, "With old.txt");
  await expect(comparison(page).getByRole("button", { name: /^sort.*new/ })).toBeVisible();

  // Playwright hears of no download from this browser, so the test watches the folder.
  const path = join(launchOptions.downloadsPath as string, "new.html");
  await button(page, "Save").click();
  await page.getByRole("link", { name: "HTML" }).click();
  await expect.poll(() => existsSync(path) && readFileSync(path, "utf8").endsWith("</html>\n")).toBe(true);
  expect(await openFromDisk(page, stage, path)).toEqual([]);
  await expect(comparison(page).getByRole("button", { name: /^sort.*new/ })).toBeVisible();
  await button(page, "Stop comparing").click();
  await page.mouse.click(...(await inFlameGraph(page, 0.25, 2)));
  await expect(details(page)).toContainText(/^flush.*Total50.0%/);
  await page.keyboard.press("d");
  await expect(crumbs(page)).toHaveText(["All", "Drop: flush"]);
  await page.keyboard.press("2");
  await searchBox(page).fill("sort");
  await expect.poll(() => rows(page)).toEqual(["100 50.0% main app", "100 50.0% 100 50.0% sort app"]);
});
