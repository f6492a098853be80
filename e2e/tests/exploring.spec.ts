import { readFileSync } from "node:fs";
import {
  button,
  details,
  drag,
  drop,
  figures,
  inFlameGraph,
  inTrack,
  open,
  painted,
  picture,
  rows,
  sampleCount,
  showPanel,
} from "./dashboard.ts";
import { expect, test } from "./harness.ts";
import { FOLDED, perfScript } from "./profiles.ts";

test("the flame graph has tooltips, zoom, search and a legend that filters", async ({ page }) => {
  await open(page, "app.folded", FOLDED);
  await expect(page.getByRole("region", { name: "Timeline" })).toBeHidden();
  await page.mouse.move(...(await inFlameGraph(page, 0.5, 2)));
  await expect(page.getByRole("tooltip")).toContainText(
    /parse\s*Total75.0%75 samplesSelf15.0%15 samples.*Memory13.3%/,
  );

  await page.mouse.dblclick(...(await inFlameGraph(page, 0.1, 2)));
  await expect(button(page, "Zoomed to draw")).toBeVisible();
  await expect(painted(page, "flame-graph")).toBeVisible();
  await page.mouse.click(...(await inFlameGraph(page, 0.9, 3)));
  await expect(details(page)).toContainText(/malloc\s*Total25.0%/);
  await page.keyboard.press("Escape");
  await expect(button(page, "Zoomed to draw")).toBeHidden();
  await page.keyboard.press("ArrowRight");
  await expect(details(page)).toContainText(/lex\s*Total50.0%/);

  await page.keyboard.press("/");
  await page.keyboard.type("MALLOC");
  await expect(page.getByText("35.0% matched")).toBeVisible();
  await page.getByRole("group", { name: "Legend" }).getByRole("button", { name: "Memory" }).click();
  await expect(figures(page)).toHaveText("65 samples");
});

test("the call tree works by keyboard, and inverts", async ({ page }) => {
  await open(page, "app.folded", FOLDED);
  await showPanel(page, "Call tree");
  expect(await rows(page)).toEqual([
    "100 100% main",
    "75 75.0% 15 15.0% parse",
    "50 50.0% 50 50.0% lex",
    "10 10.0% 10 10.0% malloc",
    "25 25.0% draw",
  ]);
  await page.getByRole("row", { name: "parse" }).click();
  for (const key of ["ArrowLeft", "ArrowDown", "ArrowRight"]) {
    await page.keyboard.press(key);
    await expect(painted(page, "call-tree")).toBeVisible();
  }
  await expect
    .poll(() => rows(page))
    .toEqual(["100 100% main", "75 75.0% 15 15.0% parse", "25 25.0% draw", "25 25.0% 25 25.0% malloc"]);
  await page.keyboard.press("i");
  await expect
    .poll(() => rows(page))
    .toEqual(["50 50.0% 50 50.0% lex", "35 35.0% 35 35.0% malloc", "15 15.0% 15 15.0% parse"]);
});

test("a long call tree holds only the rows near the screen", async ({ page }) => {
  await open(
    page,
    "wide.folded",
    Array.from({ length: 5000 }, (_, n) => `main;step_${n} ${5000 - n}\n`).join(""),
  );
  await showPanel(page, "Call tree");
  await expect(page.getByRole("treegrid")).toHaveAttribute("aria-rowcount", "5002");
  await page.getByRole("treegrid").press("End");
  await expect(page.getByRole("row", { selected: true })).toContainText("step_4999");
  await expect(page.getByRole("row", { selected: true })).toBeInViewport();
  expect((await rows(page)).length).toBeLessThan(150);
});

test("threads and ranges narrow every panel, and Back and reload keep up", async ({ page }) => {
  await open(page, "perf.txt", perfScript());
  await button(page, "reader").click();
  await expect.poll(() => sampleCount(page)).toBe(200);
  await drag(page, await inTrack(page, "reader", 0.6), await inTrack(page, "reader", 0.85));
  await expect.poll(async () => Math.abs((await sampleCount(page)) - 50)).toBeLessThanOrEqual(1);
  await showPanel(page, "Call tree");
  await button(page, "Zoom to the selected range").click();
  const crumbs = page.locator(".timeline .crumbs");
  await expect(crumbs).toHaveText(/Full range49\d ms/);

  await page.reload();
  await expect(crumbs).toHaveText(/Full range49\d ms/);
  await expect
    .poll(async () => (await rows(page)).map((row) => row.split(" ").at(-2)))
    .toEqual(["main", "sort"]);
  await page.goBack();
  await expect(crumbs).toHaveText("Full range");
  await button(page, "Full range").click();
  await page.getByRole("button", { name: "1 thread selected" }).click();
  await expect.poll(() => sampleCount(page)).toBe(400);
});

test("a bad file gets a message, and what was open stays", async ({ page, faults }) => {
  await open(page, "app.folded", FOLDED);
  await drop(page, "nothing.txt", "");
  await expect(page.getByRole("alert")).toContainText(/nothing\.txt.*empty/);
  await drop(page, "letter.txt", "Dear reader,\nthis is no profile.\n");
  await expect(page.getByRole("alert")).toContainText(/letter\.txt.*unknown format.*list the formats/s);
  await button(page, "Dismiss").click();
  await expect(figures(page)).toHaveText("100 samples");
  // The browser itself logs each refused request.
  expect(faults.splice(0)).toEqual(Array(2).fill(expect.stringContaining("status of 400")));
});

test("names stay text in the page and in the saved SVG", async ({ page }) => {
  const name = "<img src=x onerror=alert(1)></script>";
  await open(page, "<b>.txt", `main;${name} 2\n`);
  await showPanel(page, "Call tree");
  await page.getByRole("row", { name }).click();
  await expect(details(page).getByRole("heading").first()).toHaveText(name);
  await button(page, "Save").click();
  const downloading = page.waitForEvent("download");
  await page.getByRole("link", { name: "SVG" }).click();
  const svg = readFileSync(await (await downloading).path(), "utf8");
  expect([svg.includes("&lt;img src=x"), svg.includes("<img")]).toEqual([true, false]);
});

test("the theme follows the system until it is switched, on the canvas too", async ({ page }) => {
  await open(page, "app.folded", FOLDED);
  const light = await picture(page, "flame-graph");
  await page.emulateMedia({ colorScheme: "dark" });
  await expect(page.locator("html")).toHaveAttribute("data-theme", "dark");
  await expect.poll(() => picture(page, "flame-graph")).not.toBe(light);
  await button(page, "Switch theme").click();
  await page.reload();
  await expect.poll(() => picture(page, "flame-graph")).toBe(light);
  await page.keyboard.press("?");
  await expect(page.getByRole("dialog")).toContainText("Invert the stacks");
});

test("the token leaves the address bar, and without it the page says where the link is", async ({
  page,
  link,
}) => {
  expect(page.url()).not.toContain("token");
  await page.evaluate(() => localStorage.clear());
  await page.goto(new URL(link).origin);
  await expect(page.getByRole("heading")).toHaveText("This dashboard needs its link");
});
