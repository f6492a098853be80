import { readFileSync, statSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { AxeBuilder } from "@axe-core/playwright";
import {
  button,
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
  showPanel,
  trackNames,
} from "./dashboard.ts";
import { expect, test } from "./harness.ts";
import { FOLDED, perfScript } from "./profiles.ts";
import { openFromDisk, save } from "./saving.ts";

test("a converted page zooms, searches and transforms from disk, and names stay text", async ({
  page,
  stage,
}) => {
  const [name, title] = ["</script><img src=x onerror=alert(1)>", "<!--<script>&amp;.folded"];
  writeFileSync(stage.path(title), FOLDED.replace("lex", name));
  const converter = stage.start(stage.path("flamewatch"), "convert", title, "-o", "out.html");
  await expect.poll(() => converter.exitCode).toBe(0);
  const requests = await openFromDisk(page, stage, stage.path("out.html"));
  await expect(figures(page)).toHaveText("100 samples");
  await expect(page).toHaveTitle(`${title} – flamewatch`);
  await expect(page.getByRole("banner").getByRole("button")).toHaveText([title, "Compare", "Save", "", ""]);

  const whole = await picture(page, "flame-graph");
  await page.mouse.dblclick(...(await inFlameGraph(page, 0.5, 2)));
  await expect.poll(() => picture(page, "flame-graph")).not.toBe(whole);
  await page.mouse.click(...(await inFlameGraph(page, 0.05, 3)));
  await expect(details(page).getByRole("heading").first()).toHaveText(name);
  await page.keyboard.press("m");
  await expect(crumbs(page).last()).toHaveText(`Merge: ${name}`);
  await showPanel(page, "Call tree");
  await expect.poll(() => rows(page)).toContain("75 75.0% 65 65.0% parse");
  await page.getByRole("searchbox", { name: "Search" }).fill("draw");
  await expect
    .poll(async () => (await rows(page)).map((row) => row.split(" ").at(-1)))
    .not.toContain("parse");
  await page.goBack();
  await expect(painted(page, "flame-graph")).toBeVisible();

  const downloading = page.waitForEvent("download");
  await button(page, "Save").click();
  expect(readFileSync(await (await downloading).path(), "latin1")).toMatch(/^.FLAMEWATCH/);
  await expect(page.locator("img[src=x]")).toHaveCount(0);
  expect(requests).toEqual([]);
});

test("a page's policy stops other scripts and every request", async ({ page, stage, faults, link }) => {
  await open(page, "app.folded", FOLDED);
  await page.goto(pathToFileURL(await save(page, stage, "HTML")).href);
  await expect(figures(page)).toHaveText("100 samples");
  const outcome = await page.evaluate(async (address) => {
    document.head.append(Object.assign(document.createElement("script"), { text: "document.title = 'ran'" }));
    const fetched = await fetch(address, { mode: "no-cors" }).then(Boolean, () => false);
    return [document.title, fetched];
  }, new URL(link).origin);
  expect(outcome).toEqual(["app.folded – flamewatch", false]);
  await expect.poll(() => faults.join()).toMatch(/script-src[\s\S]*default-src 'none'/);
  faults.splice(0, faults.length, ...faults.filter((fault) => !/Content Security Policy/i.test(fault)));
});

test("the menu saves the view, and a page opens at it without what was left out", async ({ page, stage }) => {
  await open(page, "perf.txt", perfScript());
  await drag(page, await inTrack(page, "reader", 0.6), await inTrack(page, "reader", 0.9));
  await button(page, "writer").hover();
  await button(page, "Hide writer").click();
  await showPanel(page, "Call tree");
  await page.getByRole("row", { name: "main" }).click();
  await page.keyboard.press("m");
  await expect.poll(async () => (await rows(page)).length).toBe(2);
  const half = (await sampleCount(page)) / 2;

  await button(page, "Save").click();
  await expect(page.getByRole("link", { name: "Folded" })).toContainText(
    "Cannot hold time, separate threads",
  );
  expect((await new AxeBuilder({ page }).include(".menu.save").analyze()).violations).toEqual([]);
  await button(page, "Save").click();
  const folded = await save(page, stage, "Folded", "Current view");
  expect(readFileSync(folded, "utf8")).toBe(`flush ${half}\nsort ${half}\n`);

  const whole = await save(page, stage, "HTML", "Whole profile");
  const other = await page.context().newPage();
  await other.goto(pathToFileURL(whole).href);
  await expect.poll(() => rows(other)).toEqual(await rows(page));
  await expect(button(other, "Tracks (1 hidden)")).toBeVisible();
  await other.close();

  await openFromDisk(page, stage, await save(page, stage, "HTML", "Hidden threads", "Time outside"));
  await expect(crumbs(page)).toHaveText(["All", "Merge: main"]);
  await expect.poll(() => rows(page)).toEqual([expect.stringMatching(`^${half} 100% ${half} 100% sort`)]);
  await expect(button(page, "Tracks")).toBeVisible();
  await expect(trackNames(page).filter({ hasText: "writer" })).toHaveCount(0);
  for (const panel of ["Flame graph", "Functions", "Stack chart", "Heat map"]) await showPanel(page, panel);
  await page.getByText("Libraries").click();
  await expect(details(page)).toContainText("Names, no lines");
});

test("a page keeps a comparison, from the menu and from the command line", async ({ page, stage }) => {
  const comparison = page.getByRole("region", { name: "Comparison" });
  await open(page, "perf.txt", perfScript());
  await drag(page, await inTrack(page, "reader", 0.1), await inTrack(page, "reader", 0.2));
  await button(page, "Compare").click();
  await page.getByRole("button", { name: "Two ranges or threads" }).click();
  await drag(page, await inTrack(page, "reader", 0.6), await inTrack(page, "reader", 0.9));
  await showPanel(page, "Functions");
  const expected = await rows(page);
  expect(expected.join()).toMatch(/load/);
  await openFromDisk(page, stage, await save(page, stage, "HTML", "Time outside", "Private text"));
  await expect(comparison).toBeVisible();
  await expect.poll(() => rows(page)).toEqual(expected);

  writeFileSync(stage.path("old.folded"), FOLDED);
  writeFileSync(stage.path("new.folded"), FOLDED.replace("50", "150"));
  const words = ["convert", "new.folded", "--before", "old.folded", "-o", "change.html"];
  const converter = stage.start(stage.path("flamewatch"), ...words);
  await expect.poll(() => converter.exitCode).toBe(0);
  await page.goto(pathToFileURL(stage.path("change.html")).href);
  await expect(comparison).toContainText("Total 100 → 200");
});

test("a recording's page is small, and has source when asked to", async ({ page, stage, link }) => {
  const split = stage.compile("split");
  const start = link.replace("/?", "/api/recorder/start?");
  await page.request.post(start, { data: { command: [split, "1000000"] } });
  await expect.poll(() => sampleCount(page)).toBeGreaterThan(100);
  await showPanel(page, "Functions");
  const path = await save(page, stage, "HTML", "Source of the hot functions");
  expect(statSync(path).size).toBeLessThan(3_000_000);
  await openFromDisk(page, stage, path);
  await page.getByRole("tabpanel").getByRole("gridcell", { name: "phase_sixty" }).first().click();
  await page.keyboard.press("Enter");
  const hottest = page.getByRole("grid", { name: "Source" }).getByRole("row", { selected: true });
  await expect(hottest).toContainText("MIX(x, 60)");
});

test("a save that fails says why, and so does a page that was cut off", async ({ page, stage, faults }) => {
  await open(page, "app.folded", FOLDED);
  const path = await save(page, stage, "HTML");
  await page.getByRole("searchbox", { name: "Search" }).fill("nothing has this name");
  await button(page, "Save").click();
  await page.getByLabel("Current view").check();
  await page.getByRole("link", { name: "SVG" }).click();
  await expect(page.getByRole("alert")).toContainText(/Nothing was saved.*would be empty/);
  expect(faults.splice(0)).toEqual([expect.stringContaining("400")]);

  writeFileSync(path, readFileSync(path).subarray(0, -2000));
  await openFromDisk(page, stage, path);
  await expect(page.getByRole("alert")).toHaveText(/damaged or cut off\. Ask for it again[^(]*$/);
});

test("the menu keeps a program's arguments only when asked", async ({ page, stage }) => {
  await open(page, "py.folded", 'process 7:"python serve.py --key hunter2";main 3\n');
  expect(readFileSync(await save(page, stage, "Folded"), "utf8")).toBe('process 7:"python";main 3\n');
  expect(readFileSync(await save(page, stage, "Folded", "Arguments and host"), "utf8")).toContain("hunter2");
});
