import {
  button,
  details,
  figures,
  inTrack,
  open,
  painted,
  picture,
  rows,
  showPanel,
  trackNames,
} from "./dashboard.ts";
import { expect, test } from "./harness.ts";
import { named, slice, TRACE } from "./profiles.ts";

test("a trace of Chromium itself opens, and a slice's arguments can be read", async ({ page, browser }) => {
  const traced = await browser.newPage();
  await traced.setContent("<p>traced</p>");
  await browser.startTracing(traced, { categories: ["devtools.timeline", "toplevel"] });
  const timer = await traced.evaluate(async () => {
    // The trace covers every page, so this timer needs a number that no other has.
    for (let spent = 0; spent < 5000; spent++) window.clearTimeout(window.setTimeout(() => {}));
    let id = 0;
    await new Promise((resolve) => {
      id = window.setTimeout(resolve, 1000);
    });
    return id;
  });
  const trace = await browser.stopTracing();
  await traced.close();

  await open(page, "chromium.json", trace);
  await showPanel(page, "Markers");
  await button(page, "By name").click();
  await page.getByRole("searchbox", { name: "Search" }).fill(`"timerId":${timer}`);
  await expect(painted(page, "markers")).toBeVisible();
  await page.getByRole("row", { name: "TimerFire" }).click();
  await expect(page.getByRole("button", { name: /^Viewing/ })).toBeVisible();
  await expect(button(page, "CrRendererMain").last()).toBeInViewport();
  await expect(details(page).getByRole("heading").first()).toHaveText("TimerFire");
  await expect(details(page)).toContainText(`data.timerId${timer}`);
});

test("a slice shows its arguments, self time and flows, and a double click selects its range", async ({
  page,
}) => {
  await open(page, "game.json", JSON.stringify(TRACE));
  await expect(figures(page)).toContainText("1.20 ms");
  await page.mouse.click(...(await inTrack(page, "main", 0.05)));
  await expect(details(page)).toContainText(/frame\s*Duration400 µsSelf time300 µs.*number1screen.width640/);

  const withoutArrow = await picture(page, "timeline");
  await page.mouse.click(...(await inTrack(page, "main", 0.15, 28)));
  await details(page).getByRole("button", { name: "To decode on loader" }).click();
  await expect(details(page)).toContainText("From physics on main");
  expect(await picture(page, "timeline")).not.toBe(withoutArrow);

  await page.mouse.move(...(await inTrack(page, "loader", 0.95)));
  await expect(page.getByRole("tooltip")).toContainText("100 µs, unfinished");
  await page.mouse.move(...(await inTrack(page, "heap used", 0.5)));
  await expect(page.getByRole("tooltip")).toContainText("Value42");

  await page.mouse.dblclick(...(await inTrack(page, "main", 0.05)));
  await expect(button(page, "Zoom to the selected range")).toHaveText("400 µs");
  await showPanel(page, "Call tree");
  await expect
    .poll(() => rows(page))
    .toEqual(["400 µs 100% 300 µs 75.0% frame", "100 µs 25.0% 100 µs 25.0% physics"]);
});

test("the Markers panel sorts, sums by name and follows the category filter", async ({ page }) => {
  await open(page, "game.json", JSON.stringify(TRACE));
  await showPanel(page, "Markers");
  await button(page, "Duration").click();
  await expect.poll(async () => (await rows(page))[0]).toMatch(/500 µs 500 µs frame app main$/);
  await button(page, "By name").click();
  await page.getByRole("group", { name: "Legend" }).getByRole("button", { name: /^io/ }).click();
  await expect
    .poll(() => rows(page))
    .toEqual(["frame 2 900 µs 800 µs 400 µs 500 µs 500 µs", "physics 1 100 µs 100 µs 100 µs 100 µs 100 µs"]);
  await page.getByRole("row", { name: "frame" }).click();
  await expect(details(page)).toContainText("Duration500 µs");
});

test("the timeline zooms from hours to nanoseconds", async ({ page }) => {
  const hour = 3_600_000_000;
  await open(
    page,
    "long.json",
    JSON.stringify([named(1, "main"), slice(1, "day", 0, 2 * hour), slice(1, "blink", hour, 0.007)]),
  );
  await page.mouse.move(...(await inTrack(page, "main", 0.5, 28)));
  await expect(page.getByRole("tooltip")).toContainText(/blink\s*Duration7 ns/);
  await page.mouse.click(...(await inTrack(page, "main", 0.5, 28)));
  await expect(details(page)).toContainText("blink");
  await page.keyboard.press("z");
  await expect(page.getByRole("button", { name: "Viewing 27 ns" })).toBeVisible();
  await page.keyboard.press("s");
  await expect(page.getByRole("button", { name: "Viewing 38 ns" })).toBeVisible();
});

test("of a thousand threads, only those on screen are in the page", async ({ page }) => {
  const tids = Array.from({ length: 1000 }, (_, index) => 1000 + index);
  await open(
    page,
    "many.json",
    JSON.stringify(tids.flatMap((tid) => [named(tid, `pool ${tid}`), slice(tid, `job ${tid}`, 0, 10)])),
  );
  await page.mouse.move(...(await inTrack(page, "pool 1000", 0.5)));
  await page.mouse.wheel(0, 100_000);
  await expect(button(page, "pool 1999")).toBeInViewport();
  await page.mouse.click(...(await inTrack(page, "pool 1999", 0.4)));
  await expect(details(page)).toContainText("job 1999");
  expect(await trackNames(page).count()).toBeLessThan(40);
});

test("hidden, pinned and collapsed tracks carry over to another profile, and files merge with an offset", async ({
  page,
}) => {
  await open(page, "first.json", JSON.stringify(TRACE));
  await expect(button(page, "main")).toHaveAttribute("title", "main, tid 1, pid 1");
  await button(page, "Collapse main").click();
  for (const [track, action] of [
    ["loader", "Pin"],
    ["heap used", "Hide"],
  ]) {
    await button(page, track).hover();
    await button(page, `${action} ${track}`).click();
  }
  await page.reload();
  await expect(painted(page, "timeline")).toBeVisible();
  await open(page, "second.json", JSON.stringify(TRACE.map((event) => ({ ...event, pid: 2 }))));
  await expect(trackNames(page)).toHaveText(["loader", "game", "main"]);
  await expect(button(page, "Expand main")).toBeVisible();
  await button(page, "Tracks (1 hidden)").click();
  await button(page, "Forget my track choices").click();
  await expect(trackNames(page)).toHaveText(["game", "heap used", "loader", "main"]);

  await button(page, "Merge").click();
  await page.getByLabel("Offset of second.json").fill("4");
  await button(page, "Merge profiles").click();
  await expect(figures(page)).toHaveText("slices: 2.40 ms · 5.00 ms long");
});

test("scheduler states show, and kernel slices nest among the user's and split out again", async ({
  page,
}) => {
  const lines = [
    "<idle>-0 [000] d..2. 10.000000: sched_switch: prev_comm=swapper/0 prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=app next_pid=7 next_prio=120",
    "app-7 [000] ..... 10.000000: tracing_mark_write: B|7|load",
    "app-7 [000] ..... 10.000200: sys_enter: NR 0 (3, 0, 0, 0, 0, 0)",
    "app-7 [000] ..... 10.000500: sys_exit: NR 0 = 1",
    "app-7 [000] ..... 10.001000: tracing_mark_write: E|7",
  ];
  await open(page, "trace.txt", `# tracer: nop\n${lines.join("\n")}\n`);
  await expect(painted(page, "timeline")).toBeVisible();
  await page.mouse.move(...(await inTrack(page, "app", 0.3, 4)));
  await expect(page.getByRole("tooltip")).toContainText("Running on CPU 0");
  await showPanel(page, "Call tree");
  await page.getByLabel("Nest kernel slices").check();
  await expect
    .poll(() => rows(page))
    .toEqual(["1.00 ms 100% 700 µs 70.0% load", expect.stringMatching(/^300 µs 30.0% 300 µs 30.0% /)]);
  await page.getByLabel("Nest kernel slices").uncheck();
  await expect.poll(() => rows(page)).toEqual(["1.00 ms 100% 1.00 ms 100% load"]);
});
