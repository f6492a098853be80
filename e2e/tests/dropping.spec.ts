// Drops real files and folders, as the desktop does.
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import type { Page } from "@playwright/test";
import { expect, test } from "./harness.ts";

async function drop(page: Page, ...files: string[]): Promise<void> {
  const session = await page.context().newCDPSession(page);
  const data = { items: [], files, dragOperationsMask: 1 };
  for (const type of ["dragEnter", "dragOver", "drop"] as const) {
    await session.send("Input.dispatchDragEvent", { type, x: 400, y: 300, data });
  }
}

test("a dropped archive opens as a tab for each profile", async ({ page, stage }) => {
  writeFileSync(stage.path("first.folded"), "main;parse 6\n");
  writeFileSync(stage.path("second.folded"), "main;draw 3\n");
  writeFileSync(stage.path("notes.txt"), "Dear team,\n");
  execFileSync("zip", ["runs.zip", "first.folded", "second.folded", "notes.txt"], { cwd: stage.folder });
  await drop(page, stage.path("runs.zip"));
  await page.getByRole("tab", { name: "Call tree" }).click();
  await expect(page.getByRole("treegrid")).toContainText("parse");
  await page.getByRole("button", { name: /warning/ }).click();
  await expect(page.locator("footer").getByText("notes.txt (unknown format)")).toBeVisible();
  await page.keyboard.press("Escape");
  await page.getByText("second.folded").click();
  await page.getByRole("tab", { name: "Call tree" }).click();
  await expect(page.getByRole("treegrid")).toContainText("draw");
});

test("a dropped gprofng experiment opens with its sample points", async ({ page, stage }) => {
  const busy = ["/bin/sh", "-c", "i=0; while [ $i -lt 200000 ]; do i=$((i+1)); done"];
  execFileSync("gprofng", ["collect", "app", "-p", "hi", "-O", "run.er", ...busy], { cwd: stage.folder });
  await drop(page, stage.path("run.er"));
  await expect(page.locator('[data-painted="flame-graph"]')).toBeVisible();
  await expect(page.getByRole("banner")).toContainText("run.er");
  await page.getByRole("tab", { name: "Markers" }).click();
  await expect(page.locator('[data-painted="markers"]')).toContainText("collector_open_experiment");
});

test("a dropped folder opens every profile, however long its path", async ({ page, stage }) => {
  const folder = stage.path(`runs/${"é".repeat(70)}`);
  mkdirSync(folder, { recursive: true });
  // The browser lists a folder a hundred entries at a time.
  for (let n = 0; n < 150; n++) writeFileSync(`${folder}/._${n}`, "junk");
  for (const name of ["a", "z"]) writeFileSync(`${folder}/${name}.folded`, `main;${name} 1\n`);
  await drop(page, stage.path("runs"));
  await expect(page.getByRole("banner")).toContainText(/a\.folded.*z\.folded/s);
});
