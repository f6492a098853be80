// A comparison stays about the same threads and functions, whatever happens to its sides.
import { writeFileSync } from "node:fs";
import {
  button,
  compare,
  comparison,
  crumbs,
  drag,
  inTrack,
  open,
  rows,
  selectedRow,
  showPanel,
  trackNames,
} from "./dashboard.ts";
import { expect, test } from "./harness.ts";
import { named, sampled, slice } from "./profiles.ts";
import { openFromDisk, save } from "./saving.ts";

/** Each worker takes `count` samples. The binary's name and the clock differ from run to run. */
const run = (binary: string, start: number, count: number) =>
  sampled([
    [`${binary} 7/7`, start, 5, "main;setup"],
    ["worker-a 7/8", start, count, "main;work;hash"],
    ["worker-b 7/9", start, count, "main;work;secret_sauce"],
  ]);

test("a hidden thread leaves both sides of a saved comparison", async ({ page, stage }) => {
  await open(page, "fast.txt", run("app_fast", 1000, 95));
  await open(page, "slow.txt", run("app_slow", 9000, 105));
  await compare(page, "With fast.txt");
  await button(page, "worker-b").hover();
  await button(page, "Hide worker-b").click();
  const path = await save(page, stage, "HTML", "Hidden threads");
  await openFromDisk(page, stage, path);
  await expect(comparison(page)).toContainText("Total 100 → 110 +10.0%");
  await button(page, "fast.txt").click();
  await expect(trackNames(page).filter({ hasText: "worker" })).toHaveText(["worker-a"]);
  await showPanel(page, "Functions");
  expect((await rows(page)).join()).not.toContain("secret_sauce");
});

test("Swap keeps the thread, the range, the transforms and the selection", async ({ page }) => {
  await open(page, "fast.txt", sampled([["extra 7/6", 1000, 1, "idle_loop"]]) + run("app_fast", 1000, 50));
  await open(page, "slow.txt", run("app_slow", 9000, 100));
  await compare(page, "With fast.txt");
  await button(page, "worker-a").click();
  await drag(page, await inTrack(page, "worker-a", 0.257), await inTrack(page, "worker-a", 0.753));
  await showPanel(page, "Call tree");
  await page.getByRole("row", { name: "work" }).click();
  await page.keyboard.press("f");
  await expect(crumbs(page)).toHaveText(["All", "Focus: work"]);
  await expect(comparison(page)).toContainText("Total 24 → 49");
  await button(page, "Swap before and after").click();
  await expect(comparison(page)).toContainText(/After fast.txt · worker-a.*Total 49 → 24/);
  await expect(crumbs(page)).toHaveText(["All", "Focus: work"]);
  await expect
    .poll(async () => (await rows(page)).map((row) => row.split(" ").at(-2)))
    .toEqual(["work", "hash"]);
  await expect(selectedRow(page)).toContainText("work");
});

test("a function that only Before has is itself in another comparison, and in a saved page", async ({
  page,
  stage,
}) => {
  await open(page, "a.folded", "main;kept 100\nmain;load /home/kim/old.py 50\n");
  await open(page, "b.folded", "main;kept 100\nmain;bystander 70\n");
  await open(page, "new.folded", "main;kept 100\n");
  await compare(page, "With a.folded");
  await showPanel(page, "Functions");
  await page.getByRole("row", { name: "old.py" }).click();
  await page.keyboard.press("d");
  await expect(comparison(page)).toContainText("Total 100 → 100");
  await compare(page, "With b.folded");
  await expect(comparison(page)).toContainText("Total 170 → 100");

  await compare(page, "With a.folded");
  await crumbs(page).first().click();
  await page.getByRole("row", { name: "old.py" }).click();
  await page.keyboard.press("f");
  await expect(comparison(page)).toContainText("Total 50 → 0");
  await openFromDisk(page, stage, await save(page, stage, "HTML", "Private text"));
  await expect(comparison(page)).toContainText("Total 50 → 0");
  await expect(crumbs(page)).toHaveText(["All", "Focus: load ~/…/old.py"]);
});

test("a page without private text keeps threads apart", async ({ page, stage }) => {
  const names = ["Thread-1 (app.serve)", "Thread-1 (db.flush)"];
  const events = names.flatMap((name, n) => [named(n + 2, name), slice(n + 2, "job", 0, 100)]);
  await open(page, "trace.json", JSON.stringify(events));
  await openFromDisk(page, stage, await save(page, stage, "HTML", "Private text"));
  await expect(trackNames(page).filter({ hasText: "Thread-1" })).toHaveText(names);
});

test("a run that is cut off, or whose program failed, gets a caution", async ({ page, stage }) => {
  const whole = JSON.stringify(Array.from({ length: 100 }, (_, n) => slice(1, "job", 100 * n, 50)));
  await open(page, "half.json", whole.slice(0, whole.length / 2 + 10));
  await open(page, "whole.json", whole);
  await compare(page, "With half.json");
  await expect(comparison(page).getByRole("alert")).toContainText(/run before is not whole.*ends early/);

  writeFileSync(stage.path("job.sh"), "./split 10; test -e once && exit 3; touch once\n");
  stage.compile("split");
  await button(page, "New recording").click();
  await page.getByRole("textbox", { name: "Command" }).fill("sh job.sh");
  await button(page, "Start").click();
  await button(page, "Record again").click();
  await page.getByRole("button", { name: /^Compare with sh/ }).click();
  await expect(comparison(page).getByRole("alert")).toContainText(
    "In a run after the program ended with exit status 3",
  );
});
