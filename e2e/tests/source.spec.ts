import { rmSync, writeFileSync } from "node:fs";
import { AxeBuilder } from "@axe-core/playwright";
import type { Locator, Page } from "@playwright/test";
import { button, open, painted, sampleCount, showPanel } from "./dashboard.ts";
import { expect, test } from "./harness.ts";

const pane = (page: Page): Locator => page.getByRole("region", { name: "Source and assembly" });
const side = (page: Page, name: string): Locator => page.getByRole("grid", { name });
const marked = (page: Page, name: string): Locator => side(page, name).getByRole("row", { selected: true });
const total = async (row: Locator): Promise<number> =>
  Number((await row.getByRole("gridcell").first().innerText()).replaceAll(",", ""));

async function showFunction(page: Page, name: string): Promise<void> {
  await showPanel(page, "Functions");
  await page.getByRole("tabpanel").getByRole("gridcell", { name }).first().click();
  await page.keyboard.press("Enter");
  await expect(pane(page).getByRole("heading")).toHaveText(name);
  await expect(painted(page, "source")).toBeVisible();
}

async function expectAccessible(page: Page): Promise<void> {
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    await expect(page.locator("html")).toHaveAttribute("data-theme", colorScheme);
    expect((await new AxeBuilder({ page }).include(".code-pane").analyze()).violations).toEqual([]);
  }
}

test("a live recording shows the hottest line beside its instructions", async ({ page, stage, link }) => {
  const split = stage.compile("split");
  const api = (route: string) => link.replace("/?", `/api/${route}?`);
  await page.request.post(api("recorder/start"), { data: { command: [split, "1000000"] } });
  await expect.poll(() => sampleCount(page)).toBeGreaterThan(100);
  await showFunction(page, "phase_sixty");

  const line = marked(page, "Source");
  await expect(line).toContainText("while (steps--) x = MIX(x, 60);");
  await expect(line).toBeInViewport();
  await expect(line.locator(".keyword")).toHaveText("while");
  const before = await total(line);
  await expect.poll(() => total(line)).toBeGreaterThan(before);
  await button(page, "Stop").click();
  await page.request.post(api("recorder/terminate"));

  const multiply = side(page, "Assembly").getByRole("row", { name: /imul|madd/ });
  await expect(multiply).toHaveAttribute("aria-selected", "true");
  await expectAccessible(page);
  await side(page, "Source").press("ArrowDown");
  await expect(line).toContainText("return x;");
  await expect(multiply).toHaveAttribute("aria-selected", "false");
  await multiply.click();
  await expect(line).toContainText("MIX(x, 60)");

  await button(page, "sleeper").click();
  await expect(pane(page)).toContainText("Not in this selection");
  await expect.poll(() => total(line)).toBe(0);

  const height = async () => (await pane(page).boundingBox())?.height ?? 0;
  const usual = await height();
  await pane(page).getByRole("separator").press("ArrowDown");
  await expect.poll(height).toBeLessThan(usual);
  await button(page, "Close the source").click();
  await expect(pane(page)).toBeHidden();
  await expect(page.getByRole("tab", { selected: true })).toBeFocused();
});

test("an opened profile asks before it reads, and a long file shows only a window", async ({
  page,
  stage,
}) => {
  const path = stage.path("long.c");
  writeFileSync(path, Array.from({ length: 100_000 }, (_, row) => `step(${row + 1}); // <b>\n`).join(""));
  const sample = (line: number, time: number) =>
    `app 7 ${time}.0: cycles:\n\t10 work (/app)\n  ${path}:${line}\n\n`;
  await open(page, "perf.txt", [5, 90_000, 90_000].map(sample).join(""));
  await showFunction(page, "work");
  await expect(pane(page)).toContainText(path);
  await expect(pane(page)).toContainText("no machine addresses");
  await expect(side(page, "Source")).toBeHidden();
  await expectAccessible(page);
  await button(page, "Read this file").click();

  const line = marked(page, "Source");
  await expect(line).toContainText("step(90000); // <b>");
  await expect(line).toBeInViewport();
  expect(await total(line)).toBe(2);
  expect(await side(page, "Source").getByRole("row").count()).toBeLessThan(200);
  await side(page, "Source").press("End");
  await expect(line).toContainText("step(100000);");

  writeFileSync(path, "short\n");
  await page.reload();
  await expect(pane(page)).toContainText("It has changed.");
  rmSync(path);
  await page.reload();
  await expect(pane(page)).toContainText(`${path} was not found`);
});
