import { mkdirSync, readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import {
  button,
  details,
  figures,
  open,
  painted,
  picture,
  rows,
  sampleCount,
  showPanel,
  trackNames,
} from "./dashboard.ts";
import { expect, test } from "./harness.ts";

test("record a running process, pause, stop and save, then read a Firefox profile", async ({
  page,
  context,
  stage,
  link,
}) => {
  const target = stage.start(stage.compile("split"), "1000000");
  await page.getByRole("searchbox", { name: "Search processes" }).fill(stage.path("split"));
  await page.getByRole("option", { name: `${target.pid}` }).click();
  const otherTab = await context.newPage();
  await otherTab.goto(new URL(link).origin);
  await expect(button(otherTab, "Try it")).toBeEnabled();
  await page.bringToFront();
  await button(page, "Start").click();

  await expect.poll(() => sampleCount(page)).toBeGreaterThan(100);
  await expect(trackNames(page)).toContainText(["worker-a", "worker-b"]);
  for (const panel of ["flame-graph", "timeline"]) {
    const before = await picture(page, panel);
    await expect.poll(() => picture(page, panel)).not.toBe(before);
  }
  await page.getByRole("searchbox", { name: "Search" }).fill("inlined_mix");
  await expect(page.getByText(/^[1-5]\d\.\d% matched$/)).toBeVisible();
  await page.keyboard.press("Escape");

  const status = async () => (await page.request.get(link.replace("/?", "/api/recorder?"))).json();
  await button(page, "Pause").click();
  await expect(button(otherTab, "Resume")).toBeVisible();
  expect(await status()).toMatchObject({ active: true, paused: true });
  const whenPaused = await sampleCount(page);
  await button(otherTab, "Resume").click();
  await expect.poll(() => sampleCount(page)).toBeGreaterThan(whenPaused + 500);
  await button(page, "Marker").click();
  await button(page, "Stop").click();
  await expect(button(otherTab, "Stop")).toBeHidden();
  expect(await status()).toMatchObject({ active: false });
  expect([target.exitCode, target.signalCode]).toEqual([null, null]);

  await button(page, "Save").click();
  const downloading = page.waitForEvent("download");
  await page
    .getByRole("link", { name: /flamewatch/i })
    .first()
    .click();
  const download = await downloading;
  expect(download.suggestedFilename()).toBe("split.flamewatch");
  await download.saveAs(stage.path("saved.flamewatch"));
  const recorded = await sampleCount(page);
  await page.locator("input[type=file]").setInputFiles(stage.path("saved.flamewatch"));
  await expect(button(page, "saved.flamewatch")).toHaveAttribute("aria-current", "page");
  await expect.poll(() => sampleCount(page)).toBe(recorded);
  await showPanel(page, "Call tree");
  await expect(page.getByRole("treegrid")).toContainText(/worker_main.*phase_sixty.*phase_thirty.*phase_ten/);
  await page.getByRole("row", { name: "phase_sixty" }).click();
  await expect(details(page)).toContainText("split.c");
  await showPanel(page, "Markers");
  await expect(page.getByRole("grid")).toContainText("Marker 1");

  const truth = stage.generate("gecko", 2000, "firefox.json");
  await open(page, "firefox.json.gz", gzipSync(readFileSync(stage.path("firefox.json"))));
  await expect(figures(page)).toContainText("2,000 samples");
  await page.getByLabel("Invert").check();
  await showPanel(page, "Call tree");
  const [top] = await rows(page);
  expect(top).toContain(truth.top_self);
  expect(top.split(" ")[0]).toBe(`${truth.top_self_samples}`);
  await expect(page.getByRole("navigation").getByRole("button", { name: /^Close/ })).toHaveCount(3);
});

test("a launched command gets its quoting, folder and variables, and shows how it ended", async ({
  page,
  stage,
}) => {
  mkdirSync(stage.path("a folder"));
  await page.getByRole("textbox", { name: "Command" }).fill("no-such-program");
  await button(page, "Start").click();
  await expect(page.getByRole("alert")).toContainText("no-such-program");

  await page
    .getByRole("textbox", { name: "Command" })
    .fill(`sh -c 'echo "$1, $WHO, in $PWD"; echo "<b>" >&2; exit 3' sh "two  words"`);
  await page.getByRole("textbox", { name: "Folder" }).fill(stage.path("a folder"));
  await page.getByRole("textbox", { name: "Variables" }).fill("WHO='you all'");
  await button(page, "Start").click();
  const output = page.getByRole("region", { name: "Program output" });
  await expect(output.getByRole("status")).toHaveText("Exited with status 3");
  await expect
    .poll(() => output.locator("pre").textContent())
    .toBe(`two  words, you all, in ${stage.path("a folder")}\n<b>\n`);
  await expect(page.getByRole("alert")).toBeHidden();
});

test("Try it records a demo, whose tags group and filter, and Stop leaves it running", async ({ page }) => {
  await button(page, "Try it").click();
  await expect(page.getByRole("group", { name: "Legend" })).toContainText(
    /Application.*Memory|Memory.*Application/,
  );
  await page.getByRole("combobox", { name: "Roots" }).selectOption("By traffic");
  await showPanel(page, "Call tree");
  await expect(page.getByRole("treegrid")).toContainText("[no tag]");
  await button(page, "Transform").click();
  await button(page, "Only traffic=calm").click();
  await expect(page.getByRole("treegrid")).not.toContainText("[no tag]");
  await expect.poll(async () => (await rows(page))[0]).toMatch(/ 100% calm$/);
  await button(page, "traffic=calm").click();
  await showPanel(page, "Flame graph");
  await page.getByRole("combobox", { name: "Metric" }).selectOption("blocked");
  await expect(figures(page)).toContainText(/^blocked: [\d.]+ m?s/);
  await page.reload();
  await expect(page.getByRole("combobox", { name: "Metric" })).toHaveValue("blocked");
  await button(page, "Stop").click();
  await button(page, "End program").click();
  await expect(page.getByText("Ended by SIGTERM")).toBeVisible();
  await expect(painted(page, "flame-graph")).toBeVisible();
});

test("where perf events are refused, the start page says so and recording still works", async ({
  page,
  stage,
}) => {
  await page.goto(await stage.serve(stage.compile("no-perf")));
  await expect(page.locator(".limit.severe")).toContainText(/ptrace.*perf.event/i);
  await button(page, "Check again").first().click();
  await button(page, "Try it").click();
  await expect.poll(() => sampleCount(page)).toBeGreaterThan(20);
  await expect(figures(page)).toContainText("by ptrace");
});

test("time in a hidden kernel says so, and one click finds its callers", async ({ page }) => {
  await page
    .getByRole("textbox", { name: "Command" })
    .fill("dd if=/dev/urandom of=/dev/null bs=1M count=300");
  await button(page, "Start").click();
  await expect(page.getByText("Exited with status 0")).toBeVisible();
  await showPanel(page, "Call tree");
  await page.getByRole("row", { name: "[kernel, no stack]" }).click();
  await expect(details(page)).toContainText("hides their callers");
  await button(page, "Record again to find the callers").click();
  await expect(figures(page)).toContainText("by ptrace");
  await page.getByLabel("Invert").check();
  await showPanel(page, "Call tree");
  await expect.poll(async () => (await rows(page))[0]).toContain("[kernel]");
});

test("a hidden tab asks nothing while the recording grows, and catches up when it is shown", async ({
  page,
  stage,
  link,
}) => {
  const frames = { questions: 0, pushes: 0 };
  page.on("websocket", (socket) => {
    socket.on("framesent", () => frames.questions++);
    socket.on("framereceived", ({ payload }) => typeof payload === "string" && frames.pushes++);
  });
  await page.goto(link);
  const setHidden = (value: boolean) =>
    page.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange", { bubbles: true }));
    }, value);
  const questionsDuring = async (pushes: number) => {
    const before = { ...frames };
    await expect.poll(() => frames.pushes).toBeGreaterThan(before.pushes + pushes);
    return frames.questions - before.questions;
  };
  const target = stage.start(stage.compile("split"), "1000000");
  await page.request.post(link.replace("/?", "/api/recorder/start?"), { data: { pids: [target.pid] } });
  await expect.poll(() => sampleCount(page)).toBeGreaterThan(100);

  await setHidden(true);
  await expect.poll(() => questionsDuring(20)).toBe(0);
  const before = await picture(page, "flame-graph");
  await setHidden(false);
  await expect.poll(() => picture(page, "flame-graph")).not.toBe(before);
});
