import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { button, details, figures, open, rows, showPanel } from "./dashboard.ts";
import { expect, test } from "./harness.ts";
import { FOLDED, TRACE } from "./profiles.ts";

const SPEEDSCOPE: string = import.meta.resolve("speedscope/dist/release/index.html");

const XDEBUG = `creator: xdebug 3.2.0
events: Time_(10ns) Memory_(bytes)
fl=index.php
fn=render
2 300000 2048
fn={main}
1 100000 1024
cfn=render
calls=4 2
5 300000 2048
summary: 400000 3072
`;

test("speedscope's own page opens our samples and our slices with the same weights", async ({
  browser,
  stage,
}) => {
  const cases: [content: string, rows: string[]][] = [
    [FOLDED, ["50 (50%) 50 (50%) lex", "35 (35%) 35 (35%) malloc", "75 (75%) 15 (15%) parse"]],
    [
      JSON.stringify(TRACE),
      ["900.00µs (100%) 800.00µs (89%) frame", "100.00µs (11%) 100.00µs (11%) physics"],
    ],
  ];
  for (const [content, expected] of cases) {
    writeFileSync(stage.path("in"), content);
    execFileSync(stage.path("flamewatch"), ["convert", "in", "-o", "out.speedscope.json"], {
      cwd: stage.folder,
    });
    const page = await browser.newPage();
    await page.goto(SPEEDSCOPE);
    await page.locator("input[type=file]").setInputFiles(stage.path("out.speedscope.json"));
    await page.getByText("Sandwich").click();
    const table = async () =>
      (await page.locator("tr").allInnerTexts()).map((row) => row.split(/\s+/).join(" ").trim());
    await expect.poll(table).toEqual(expect.arrayContaining(expected));
    await page.close();
  }
});

test("a callgrind file says that its tree is estimated, and shows each event in its unit", async ({
  page,
}) => {
  await open(page, "cachegrind.out.1", XDEBUG);
  await expect(page.getByRole("note")).toHaveText("Estimated tree; self costs are exact");
  await expect(figures(page)).toHaveText("Time_(10ns): 4.00 ms");
  await page.getByLabel("Metric").selectOption("Memory_(bytes)");
  await showPanel(page, "Call tree");
  await expect(page.getByRole("note")).toBeVisible();
  await expect.poll(async () => (await rows(page)).join("\n")).toMatch(/3\.00 KiB.*1\.00 KiB.*\{main\}/);
  await page.getByRole("row", { name: "render" }).click();
  await expect(details(page)).toContainText("2.00 KiB");
  await expect(page.locator("main")).not.toContainText(/\d [mµn]?s\b/);

  await open(page, "app.folded", FOLDED);
  await expect(button(page, "cachegrind.out.1")).toBeVisible();
  await expect(page.getByRole("note")).toHaveCount(0);
});
