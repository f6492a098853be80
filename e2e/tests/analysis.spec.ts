import { AxeBuilder } from "@axe-core/playwright";
import {
  button,
  crumbs,
  details,
  drag,
  figures,
  frame,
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
import { FOLDED, perfScript, slice, TRACE } from "./profiles.ts";

test("transforms stack in a breadcrumb, by key and by menu, and Back, Forward and a pasted link keep them", async ({
  page,
  context,
}) => {
  await open(page, "app.folded", FOLDED);
  await page.mouse.click(...(await inFlameGraph(page, 0.5, 2)));
  await page.keyboard.press("f");
  await expect(figures(page)).toHaveText("75 samples");
  await showPanel(page, "Call tree");
  await page.getByRole("row", { name: "lex" }).click({ button: "right" });
  const merge = page.getByRole("button", { name: "Merge the function into its callers" });
  await expect(merge.locator("kbd")).toHaveText("m");
  await merge.click();
  const transformed = ["75 100% 65 86.7% parse", "10 13.3% 10 13.3% malloc"];
  await expect.poll(() => rows(page)).toEqual(transformed);
  await expect(crumbs(page)).toHaveText(["All", "Focus: parse", "Merge: lex"]);

  const pasted = await context.newPage();
  await pasted.goto(page.url());
  await expect.poll(() => rows(pasted)).toEqual(transformed);
  await page.bringToFront();
  await page.goBack();
  await expect(crumbs(page)).toHaveText(["All", "Focus: parse"]);
  await page.goForward();
  await expect.poll(() => rows(page)).toEqual(transformed);
  await crumbs(page).first().click();
  await expect(figures(page)).toHaveText("100 samples");
});

test("a search steps through its matches, and takes regular expressions", async ({ page }) => {
  await open(page, "app.folded", FOLDED);
  await button(page, "View").click();
  await page.getByLabel("Root at the bottom").check();
  const area = await frame(page.getByRole("application", { name: "Flame graph" }));
  await page.mouse.click(area.x + 100, area.y + area.height - 30);
  await expect(details(page).getByRole("heading").first()).toHaveText("main");

  await button(page, "Regular expression").click();
  const search = page.getByRole("searchbox", { name: "Search" });
  await search.fill("^mal(");
  await expect(page.getByText("Not searched: unclosed group")).toBeVisible();
  await search.fill("^mal+oc$");
  for (const [position, total] of [
    ["1 of 2", "25.0%"],
    ["2 of 2", "10.0%"],
  ]) {
    await search.press("Enter");
    await expect(page.getByText(position)).toBeVisible();
    await expect(details(page)).toContainText(`mallocTotal${total}`);
  }
});

test("the function table sorts and groups, and shows callers, callees and when a function ran", async ({
  page,
}) => {
  await open(page, "perf.txt", perfScript());
  await showPanel(page, "Functions");
  expect((await rows(page))[0]).toBe("200 50.0% 200 50.0% flush app");
  await button(page, "Total").click();
  await expect.poll(async () => (await rows(page))[0]).toBe("400 100% main app");

  await page.getByRole("row", { name: "sort" }).click();
  await page.mouse.move(...(await inTrack(page, "reader", 0.75)));
  await expect(page.getByRole("tooltip")).toContainText("The selected function100%");
  await page.mouse.move(...(await inTrack(page, "reader", 0.25)));
  await expect(page.getByRole("tooltip")).not.toContainText("The selected function");

  const callers = await frame(page.getByRole("application", { name: "Callers" }));
  await page.mouse.move(callers.x + 50, callers.y + callers.height - 30);
  await expect(page.getByRole("tooltip")).toContainText(/^main.*100 samples/);
  await page.mouse.dblclick(callers.x + 50, callers.y + callers.height - 30);
  await page.getByRole("application", { name: "Callees" }).hover({ position: { x: 50, y: 30 } });
  await expect(page.getByRole("tooltip")).toContainText(/^flush.*50.0%/);

  await page.getByLabel("Group by").selectOption("By library");
  await expect.poll(() => rows(page)).toEqual(["400 100% 400 100% app"]);
});

test("the stack chart is in time order, and zooming it selects that time", async ({ page }) => {
  await open(page, "perf.txt", perfScript());
  await button(page, "reader").click();
  await showPanel(page, "Stack chart");
  await page.mouse.move(...(await inFlameGraph(page, 0.25, 2, "stack-chart")));
  await expect(page.getByRole("tooltip")).toContainText(/^loadDuration1.00 s/);
  await page.mouse.dblclick(...(await inFlameGraph(page, 0.75, 2, "stack-chart")));
  await expect.poll(async () => Math.abs((await sampleCount(page)) - 99)).toBeLessThanOrEqual(1);
  await page.keyboard.press("w");
  await expect.poll(() => sampleCount(page)).toBeLessThan(75);

  await open(page, "app.folded", FOLDED);
  await showPanel(page, "Stack chart");
  await expect(page.getByText("This profile has no time axis.")).toBeVisible();
});

test("a slice in the stack chart can narrow the profile to the time inside its kind", async ({ page }) => {
  await open(page, "game.json", JSON.stringify(TRACE));
  await showPanel(page, "Stack chart");
  await page.mouse.click(...(await inFlameGraph(page, 0.15, 2, "stack-chart")));
  await expect(details(page)).toContainText("physicsDuration100 µs");
  await page.keyboard.press("k");
  await expect(crumbs(page)).toHaveText(["All", "Inside: physics"]);
  await expect(figures(page)).toContainText("slices: 100 µs");
});

test("the heat map selects a range by drag and by keyboard", async ({ page }) => {
  await open(page, "perf.txt", perfScript());
  await showPanel(page, "Heat map");
  const before = await picture(page, "heat-map");
  const map = await frame(page.getByRole("application", { name: "Heat map" }));
  await drag(page, [map.x + 160, map.y + 2], [map.x + 160, map.y + map.height - 2]);
  await expect(button(page, "Zoom to the selected range")).toHaveText("1.00 s");
  await expect.poll(() => sampleCount(page)).toBe(200);
  expect(await picture(page, "heat-map")).not.toBe(before);
  await page.keyboard.press("ArrowLeft");
  await page.keyboard.press("Shift+ArrowDown");
  await expect.poll(() => sampleCount(page)).toBe(8);
});

test("Shift+click selects the span between two markers", async ({ page }) => {
  const marker = (name: string, ts: number) => ({ ph: "i", name, pid: 1, tid: 1, ts });
  await open(
    page,
    "phases.json",
    JSON.stringify([slice(1, "run", 0, 1000), marker("loaded", 200), marker("solved", 900)]),
  );
  await showPanel(page, "Markers");
  await page.getByRole("row", { name: "loaded" }).click();
  await expect(details(page)).toContainText("loaded");
  await page.getByRole("row", { name: "solved" }).click({ modifiers: ["Shift"] });
  await expect(button(page, "Zoom to the selected range")).toHaveText("700 µs");
});

for (const colorScheme of ["light", "dark"] as const) {
  test(`no screen has a serious accessibility finding in the ${colorScheme} theme`, async ({ page }) => {
    test.slow();
    await page.emulateMedia({ colorScheme });
    const check = async (screen: string) => {
      const { violations } = await new AxeBuilder({ page })
        .setLegacyMode()
        .options({ preload: false })
        .analyze();
      const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
      expect
        .soft(
          serious.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}`)),
          screen,
        )
        .toEqual([]);
    };
    await page.getByText("Settings", { exact: true }).click();
    await expect(page.getByRole("option").first()).toBeVisible();
    await check("start page");
    const steps = Array.from({ length: 30 }, (_, step) => slice(2, `step ${step}`, 10 * step, 5));
    await open(page, "game.json", JSON.stringify([...TRACE, ...steps]));
    for (const [index, panel] of [
      "flame-graph",
      "call-tree",
      "functions",
      "stack-chart",
      "markers",
      "heat-map",
    ].entries()) {
      await page.keyboard.press(`${index + 1}`);
      await painted(page, panel).locator("[tabindex='0']").first().press("ArrowDown");
      await expect(painted(page, panel)).toBeVisible();
      await check(panel);
    }
    await button(page, "Transform").click();
    await check("menu");
    await button(page, "Keys and gestures").click();
    await check("help");
  });
}

test("the longest task is found among longer waits, and shows what ran in it", async ({ page }) => {
  const wait = (ph: string, ts: number) => ({ ph, name: "download", cat: "net", id: 9, pid: 1, tid: 1, ts });
  await open(
    page,
    "game.json",
    JSON.stringify([...TRACE, wait("b", 0), wait("e", 1000), slice(1, "draw", 600, 50)]),
  );
  await showPanel(page, "Markers");
  await button(page, "Duration").click();
  await expect.poll(async () => (await rows(page))[0]).toContain("download");
  await page.getByLabel("Async slices").uncheck();
  await expect.poll(async () => (await rows(page))[0]).toContain("frame");
  await page.locator(".rows [role=row]").first().click();
  await button(page, "Show what ran in it").click();
  await showPanel(page, "Call tree");
  await expect
    .poll(() => rows(page))
    .toEqual(["500 µs 100% 450 µs 90.0% frame", "50.0 µs 10.0% 50.0 µs 10.0% draw"]);
});
