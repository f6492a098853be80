// The first screen: folded frames, findings, and the switch between metrics.
import { writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import type { Locator, Page } from "@playwright/test";
import {
  button,
  details,
  figures,
  inFlameGraph,
  launch,
  open,
  painted,
  rows,
  showPanel,
} from "./dashboard.ts";
import { expect, test } from "./harness.ts";

const EXECUTOR = "start_thread;tokio::runtime::run;std::panicking::try;tokio::runtime::poll";
const SERVER = `${EXECUTOR};serve;price 60\n${EXECUTOR};serve;render 30\n_start;__libc_start_main;main 10\n`;

const findings = (page: Page): Locator => page.getByRole("region", { name: "Findings" }).getByRole("link");
const metric = (page: Page, name: string): Locator =>
  page.getByRole("group", { name: "Weigh by" }).getByRole("button", { name });

async function hover(page: Page, share: number, row: number): Promise<Locator> {
  await page.mouse.move(...(await inFlameGraph(page, share, row)));
  return page.getByRole("tooltip");
}

test("a runtime is one box that opens on a click, and the address keeps that", async ({ page }) => {
  await open(page, "server.folded", SERVER);
  await expect(await hover(page, 0.5, 1)).toContainText(/tokio runtime.*90\.0%.*4 frames folded/);
  await expect(await hover(page, 0.5, 3)).toContainText("price");

  await page.mouse.click(...(await inFlameGraph(page, 0.5, 1)));
  await expect(button(page, "1 fold opened")).toBeVisible();
  await page.reload();
  await expect(await hover(page, 0.5, 4)).toContainText(/tokio::runtime::poll.*90\.0%/);
  await expect(await hover(page, 0.05, 1)).toContainText("2 frames folded");
  await page.goBack();
  await expect(button(page, "1 fold opened")).toBeHidden();
  await expect(await hover(page, 0.5, 2)).toContainText("serve");
});

test("the call tree opens a box, a search finds what is folded, and a chip shows all", async ({ page }) => {
  await open(page, "server.folded", SERVER);
  await showPanel(page, "Call tree");
  const tree = page.getByRole("treegrid");
  await expect.poll(async () => (await rows(page))[0]).toMatch(/^90.*tokio runtime4 frames$/);
  await button(page, "4 frames").click();
  await expect(tree).toContainText(/start_thread.*runtime::run.*try.*runtime::poll.*serve/);
  await button(page, "1 fold opened").click();
  await expect(tree).not.toContainText("runtime::poll");

  await page.getByRole("searchbox", { name: "Search" }).fill("runtime::poll");
  await expect(tree.locator(".match")).toHaveText("tokio::runtime::poll");
  await showPanel(page, "Flame graph");
  await expect(page.getByText("90.0% matched")).toBeVisible();
  await page.mouse.click(...(await inFlameGraph(page, 0.5, 3)));
  await expect(details(page)).toContainText(/serve.*90\.0%/);
  await page.getByRole("searchbox", { name: "Search" }).fill("");

  await showPanel(page, "Call tree");
  await button(page, "Frames folded").click();
  await expect(tree).toContainText(/start_thread.*_start/);
  await expect(figures(page)).toHaveText("100 samples");
});

test("a shared page folds and finds as the dashboard does", async ({ page, stage }) => {
  writeFileSync(stage.path("server.folded"), SERVER);
  const converter = stage.start(stage.path("flamewatch"), "convert", "server.folded", "-o", "out.html");
  await expect.poll(() => converter.exitCode).toBe(0);
  await page.goto(pathToFileURL(stage.path("out.html")).href);
  await expect(findings(page)).toHaveText(["Hottest function: price, 60% of the samples"]);
  await expect(await hover(page, 0.5, 1)).toContainText("tokio runtime");
  await findings(page).click();
  await expect(painted(page, "functions").getByRole("row", { selected: true })).toContainText("price");
});

test("a finding leads to a contended lock while recording, and the switch leads back", async ({
  page,
  stage,
}) => {
  await launch(page, `${stage.compile("waiters")} lock`);
  await expect(findings(page).first()).toHaveText(
    /^3 worker threads wait \d+% of the time for a lock in get_config: lock, held up by waiters in main$/,
  );
  await findings(page).first().click();
  await expect(metric(page, "Waiting")).toHaveAttribute("aria-pressed", "true");
  await expect(button(page, "3 threads selected")).toBeVisible();
  await expect(details(page).getByRole("heading").first()).toHaveText("get_config");
  await expect(metric(page, "Wall")).toHaveText(/^Wall [\d.]+ m?s$/);
  await metric(page, "CPU").click();
  await expect(figures(page)).toContainText(/^[\d,.]+ samples/);
  await button(page, "Stop").click();
  await button(page, "End program").click();
});

test("a busy thread beside an idle pool gets its hottest line and no alarm", async ({ page, stage }) => {
  await launch(page, `${stage.compile("waiters")} idle`);
  await expect(page.getByText("Exited with status 0")).toBeVisible();
  await expect(button(page, "Stop")).toBeHidden();
  await page.reload();
  await expect(findings(page).first()).toHaveText(
    /^Hottest function: compute \(waiters\.c:\d+\), \d+% of the CPU time/,
  );
  // On a busy machine, it is also true that the thread waits for a CPU.
  await expect(findings(page).filter({ hasNotText: "wait for a CPU" })).toHaveCount(1);
  await findings(page).first().click();
  await expect(page.getByRole("region", { name: "Source and assembly" })).toContainText("sink += i");
});
