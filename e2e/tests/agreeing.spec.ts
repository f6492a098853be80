// A figure is the same wherever it is shown, and after saving or merging.
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import type { Page } from "@playwright/test";
import {
  button,
  details,
  drag,
  figures,
  inTrack,
  open,
  painted,
  rows,
  searchBox,
  showPanel,
  trackNames,
} from "./dashboard.ts";
import { expect, test } from "./harness.ts";
import { cpuProfile, named, sampled, slice } from "./profiles.ts";
import { save } from "./saving.ts";

const reopen = (page: Page, path: string) => open(page, basename(path), readFileSync(path));

async function merge(page: Page): Promise<void> {
  await button(page, "Merge").click();
  await button(page, "Merge profiles").click();
  await expect(page.locator("[aria-current=page]")).toContainText(" + ");
}

test("the tree, the sidebar, the source pane and the groups agree under a search or a merge", async ({
  page,
}) => {
  const stacks = [
    ["main;run;phase_one", 30],
    ["main;run;z_phase", 10],
    ["main;run;z_pack", 60],
  ] as const;
  await open(
    page,
    "perf.txt",
    sampled(stacks.map(([stack, count], n) => ["app 7/7", 1000 * (n + 1), count, stack])),
  );
  await showPanel(page, "Call tree");
  await searchBox(page).fill("phase");
  await page.getByRole("row", { name: /^40 .*run/ }).click();
  await expect(details(page)).toContainText("Total40.0%40 samples");

  await showPanel(page, "Functions");
  await page.getByLabel("Group by").selectOption("By library");
  await expect.poll(() => rows(page)).toEqual(["30 30.0% 30 30.0% app", "10 10.0% 10 10.0% libz.so"]);

  await searchBox(page).fill("");
  await showPanel(page, "Call tree");
  await page.getByRole("row", { name: "z_pack" }).click();
  await page.keyboard.press("m");
  await expect.poll(() => rows(page)).toContain("100 100% 60 60.0% run app");
  await page.getByRole("row", { name: "run" }).click();
  await page.keyboard.press("Enter");
  await expect(painted(page, "source")).toContainText("Total 100 samples (100%) · Self 60 samples (60.0%)");
});

test("markers by name count the time in the range, and a slice with no samples shows its slices", async ({
  page,
}) => {
  const traceEvents = [
    named(1, "main"),
    named(2, "loader"),
    slice(1, "frame", 0, 400_000),
    slice(2, "load", 0, 1_000_000),
    slice(2, "decode", 500_000, 250_000),
  ];
  const samples = [100, 200].map((ts) => ({ tid: 1, ts, sf: 1 }));
  await open(
    page,
    "trace.json",
    JSON.stringify({ traceEvents, samples, stackFrames: { 1: { name: "spin" } } }),
  );
  await showPanel(page, "Markers");
  await page.getByRole("row", { name: "decode" }).click();
  await button(page, "Show what ran in it").click();
  await expect(painted(page, "flame-graph")).toBeVisible();
  await showPanel(page, "Call tree");
  await expect.poll(() => rows(page)).toEqual(["250 ms 100% load", "250 ms 100% 250 ms 100% decode"]);

  await showPanel(page, "Markers");
  await button(page, "By name").click();
  await expect
    .poll(() => rows(page))
    .toEqual([
      expect.stringMatching(/^load 1 250 ms 0 \S+ 1.00 s/),
      "decode 1 250 ms 250 ms 250 ms 250 ms 250 ms",
    ]);
});

test("a saved file opens with its idle samples and its rate", async ({ page, stage }) => {
  await open(page, "app.cpuprofile", cpuProfile({ work: 30, "(idle)": 70 }));
  await page.getByRole("button", { name: "Idle hidden" }).click();
  await expect(figures(page)).toContainText("100 samples");
  await reopen(page, await save(page, stage, "flamewatch", "Current view"));
  await expect(button(page, "Idle shown")).toBeVisible();
  await expect(figures(page)).toContainText("100 samples");

  // It sleeps for most of the time, so the gaps between its samples are not its rate.
  const nap = "import time\nfor _ in range(60):\n sum(range(50000)); time.sleep(0.01)";
  const words = [
    "record",
    "--no-ui",
    "--interval",
    "2",
    "-o",
    "nap.flamewatch",
    "--",
    "/usr/bin/python3",
    "-c",
    nap,
  ];
  const recorder = stage.start(stage.path("flamewatch"), ...words);
  await expect.poll(() => recorder.exitCode).toBe(0);
  await reopen(page, stage.path("nap.flamewatch"));
  await expect(figures(page)).toContainText(/\b(49\d|500) Hz/);
  const rate = (await figures(page).innerText()).match(/ \d+ Hz/)?.[0] as string;
  await reopen(page, await save(page, stage, "Chrome", "Whole profile"));
  await expect(figures(page)).toContainText(rate);

  await button(page, "Close app.cpuprofile").click();
  await button(page, "Close app.flamewatch").click();
  await merge(page);
  await expect(figures(page)).toContainText(rate);
});

test("merged profiles weigh by time where their rates differ, and say what has no time axis", async ({
  page,
}) => {
  await open(page, "fast.cpuprofile", cpuProfile({ brief: 100 }, 1));
  await open(page, "slow.cpuprofile", cpuProfile({ lasting: 90 }, 10));
  await merge(page);
  await showPanel(page, "Functions");
  await expect
    .poll(() => rows(page))
    .toEqual([
      expect.stringMatching(/^900 ms 90.0% .* lasting/),
      expect.stringMatching(/^100 ms 10.0% .* brief/),
    ]);
  await expect(figures(page)).not.toContainText("Hz");

  await open(page, "totals.folded", "main 1\n");
  await button(page, "Merge").click();
  await expect(page.getByRole("dialog")).toContainText("totals.folded has no time axis");
  await expect(page.getByLabel("Offset of totals.folded")).toBeDisabled();
  await page.getByRole("checkbox", { name: "totals.folded" }).uncheck();
  await expect(page.getByLabel("Offset of fast.cpuprofile", { exact: true })).toBeEnabled();
});

test("profiles on unlike clocks, and one that was cut to a range, start together", async ({
  page,
  stage,
}) => {
  await open(page, "boot.txt", sampled([["early 7/7", 5000, 201, "main;load"]]));
  await open(page, "date.txt", sampled([["late 8/8", 1_700_000_000_000, 101, "main;sort"]]));
  await merge(page);
  await expect(figures(page)).toContainText("2.00 s long");
  await expect(trackNames(page).filter({ hasText: "late" }).first()).toBeVisible();

  await button(page, "boot.txt").click();
  await drag(page, await inTrack(page, "early", 0.7), await inTrack(page, "early", 0.9));
  await reopen(page, await save(page, stage, "flamewatch", "Time outside"));
  await button(page, "Merge").click();
  for (const name of ["boot.txt", "boot.txt + date.txt"])
    await page.getByRole("checkbox", { name, exact: true }).uncheck();
  await page.getByLabel("Line up their starts").check();
  await button(page, "Merge profiles").click();
  await expect(page.locator("[aria-current=page]")).toContainText("date.txt + ");
  await expect(figures(page)).toContainText("1.00 s long");
});
