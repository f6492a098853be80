// Which rows the timeline has, and what they say.
import { writeFileSync } from "node:fs";
import type { Locator, Page } from "@playwright/test";
import { button, inTrack, launch, open, sampleCount, trackNames } from "./dashboard.ts";
import { expect, test } from "./harness.ts";
import { named, slice } from "./profiles.ts";

const share = (page: Page, track: string): Locator =>
  page.locator(".track-label:not(.process)", { has: button(page, track) }).locator(".track-note");

test("the holder of a lock is shown, and shares follow the metric", async ({ page, stage }) => {
  await launch(page, stage.compile("holder"));
  await expect(page.getByText("Exited with status 0")).toBeVisible();
  await expect(button(page, "Record again")).toBeVisible();
  await expect(trackNames(page)).toContainText(["reloader", "worker ×2", "sleeping threads"]);
  await expect(share(page, "reloader")).toHaveText(/^<?[01]%$/);
  await expect(share(page, "Memory")).toHaveText(/ [KM]iB$/);

  await page.goto(`${page.url()}&metric="blocked"`);
  await expect(share(page, "reloader")).toHaveText(/^[12]\d%$/);
  await expect(share(page, "janitor")).toHaveText(/^[12]\d%$/);
});

test("a build is a tree of processes, in which the straggler is named", async ({ page, stage }) => {
  const quick = Array.from({ length: 14 }, (_, index) => `quick${index}`);
  for (const name of quick) writeFileSync(stage.path(`${name}.c`), `int ${name};\n`);
  const body = (_: unknown, index: number) =>
    `int f${index}(int n) { while (n % 97) n = n * ${index} + 1; return n; }\n`;
  writeFileSync(stage.path("slow.c"), Array.from({ length: 500 }, body).join(""));
  writeFileSync(stage.path("Makefile"), `CFLAGS = -O2\nall: slow.o ${quick.join(".o ")}.o\n`);
  await launch(page, "make -j2");
  await expect(page.getByText("Exited with status 0")).toBeVisible({ timeout: 60_000 });
  await expect(button(page, "Record again")).toBeVisible();
  await expect(trackNames(page)).toContainText(["make -j2", "slow.c", "cc1 slow.c", "cc ×14", "cc1 ×14"]);

  const all = await sampleCount(page);
  await page.mouse.move(...(await inTrack(page, "cc1 slow.c", 0.5)));
  await expect(page.getByRole("tooltip")).toContainText(/cc1 -quiet .*slow\.c/);
  await page.mouse.click(...(await inTrack(page, "cc1 slow.c", 0.5)));
  await expect.poll(() => sampleCount(page)).toBeLessThan(all);
  await button(page, "Expand cc1 ×14").click();
  await expect(
    trackNames(page)
      .filter({ hasText: /^cc1( quick|$)/ })
      .first(),
  ).toBeAttached();
  await expect(page.getByText(/hidden/)).toBeHidden();
});

test("of four processes with one name, only the chosen ones are hidden", async ({ page }) => {
  const renderer = (pid: number) => [
    { ph: "M", name: "process_name", pid, args: { name: "Renderer" } },
    ...[1, 2].flatMap((tid) => [named(tid, `thread ${tid}`, pid), slice(tid, "task", 0, 10, { pid })]),
  ];
  await open(page, "chrome.json", JSON.stringify([11, 12, 13, 14].flatMap(renderer)));
  for (const name of ["Renderer 11", "Renderer 13"]) {
    await button(page, name).hover();
    await button(page, `Hide ${name}`).click();
  }
  await expect(page.locator(".track-id:not(:empty)")).toHaveText(["12", "14"]);
  await button(page, "Tracks (2 hidden)").click();
  await button(page, "Show Renderer 13").click();
  await expect(page.locator(".track-id:not(:empty)")).toHaveText(["12", "13", "14"]);
});

test("Tab visits every track while the timeline scrolls", async ({ page }) => {
  const tids = Array.from({ length: 40 }, (_, index) => 10 + index);
  const events = tids.flatMap((tid) => [named(tid, `pool ${tid}`), slice(tid, "job", 0, 10)]);
  await open(page, "many.json", JSON.stringify(events));
  await button(page, "pool 10").focus();
  for (const tid of tids) {
    await expect(button(page, `pool ${tid}`)).toBeFocused();
    // Past its Pin and Hide buttons.
    for (let presses = 0; presses < 3; presses++) await page.keyboard.press("Tab");
  }
});
