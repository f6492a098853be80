// Drops real files and folders, as the desktop does.
import { execFileSync } from "node:child_process";
import { mkdirSync, truncateSync, writeFileSync } from "node:fs";
import type { Page } from "@playwright/test";
import { button, compare, comparison } from "./dashboard.ts";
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

test("in a folder of before/ and after/, each is on its own side", async ({ page, stage }) => {
  for (const [name, count] of Object.entries({
    "before/1": 100,
    "before/2": 102,
    "after/1": 200,
    "after/2": 202,
  })) {
    mkdirSync(stage.path(`runs/${name.split("/")[0]}`), { recursive: true });
    writeFileSync(stage.path(`runs/${name}.folded`), `main;work ${count}\n`);
  }
  await drop(page, stage.path("runs"));
  await compare(page, "Several runs");
  await button(page, "Compare 2 before with 2 after").click();
  await expect(comparison(page)).toContainText("Total 101 → 201");
});

test("what cannot be opened says why in a few words, in a corner, and then goes", async ({
  page,
  stage,
  faults,
}) => {
  mkdirSync(stage.path("nothing/inside"), { recursive: true });
  writeFileSync(stage.path("notes.txt"), "Dear team,\n".repeat(50));
  execFileSync("zip", ["-0", "cut.zip", "notes.txt"], { cwd: stage.folder });
  truncateSync(stage.path("cut.zip"), 300);
  const alert = page.getByRole("alert");
  for (const [name, reason] of [
    ["nothing", /^The folder nothing holds no files/],
    ["cut.zip", /^cut.zip: the file is damaged or cut off at the end: a zip archive lists its files there/],
    ["notes.txt", /^notes.txt: unknown format: the file starts with "Dear team,"\..{0,100}$/],
  ] as const) {
    await drop(page, stage.path(name));
    await expect(alert).toHaveText(reason);
  }
  expect((await alert.boundingBox())?.y).toBeGreaterThan(500);
  await page.keyboard.press("Escape");
  await expect(alert).toBeHidden();
  expect(faults.splice(0)).toEqual([expect.stringContaining("400"), expect.stringContaining("400")]);
});
