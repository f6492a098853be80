// Back, a reload, other panels and the keys lose nothing of what the user has chosen.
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
  rows,
  sampleCount,
  searchBox,
  selectedRow,
  showPanel,
} from "./dashboard.ts";
import { expect, test } from "./harness.ts";
import { FOLDED, named, perfScript, slice } from "./profiles.ts";

test("each drag of a range is one step back, and so is the click that clears it", async ({ page }) => {
  await open(page, "other.folded", FOLDED);
  await open(page, "perf.txt", perfScript());
  const dragged = async (from: number, to: number, most: number) => {
    await drag(page, await inTrack(page, "reader", from), await inTrack(page, "reader", to));
    await expect.poll(async () => Math.abs((await sampleCount(page)) - most)).toBeLessThan(5);
  };
  const goesBackTo = async (count: number) => {
    await page.goBack();
    await expect.poll(async () => Math.abs((await sampleCount(page)) - count)).toBeLessThan(5);
  };
  await dragged(0.1, 0.2, 40);
  await dragged(0.4, 0.9, 200);
  await page.mouse.click(...(await inTrack(page, "reader", 0.05)));
  await expect(figures(page)).toContainText("400 samples");
  for (const count of [200, 40, 400]) await goesBackTo(count);
  await expect(button(page, "perf.txt")).toHaveAttribute("aria-current", "page");
});

test("Back and a reload find the markers' order and row, and the timeline's zoom", async ({ page }) => {
  const jobs = Array.from({ length: 300 }, (_, n) => slice(1, `job ${n}`, 1000 * n, 100 + n));
  await open(page, "jobs.json", JSON.stringify([named(1, "main"), ...jobs]));
  await showPanel(page, "Markers");
  await button(page, "Duration").click();
  await expect.poll(async () => (await rows(page))[0]).toContain("job 299");
  await page.getByRole("grid", { name: "Slices and markers" }).press("End");
  await expect(selectedRow(page)).toContainText("job 0");
  await page.keyboard.press("ArrowUp");
  const zoom = page.getByRole("button", { name: /^Viewing/ });
  const isAsLeft = async () => {
    await expect(details(page).getByRole("heading").first()).toHaveText("job 1");
    await expect(selectedRow(page)).toContainText("job 1");
    await expect(selectedRow(page)).toBeInViewport();
    await expect(page.getByRole("columnheader", { name: "Duration" })).toHaveAttribute(
      "aria-sort",
      "descending",
    );
    await expect(zoom).toBeVisible();
  };
  await isAsLeft();
  const viewing = await zoom.innerText();

  await button(page, "Show what ran in it").click();
  await expect(painted(page, "flame-graph")).toBeVisible();
  await page.goBack();
  await isAsLeft();
  await page.reload();
  await isAsLeft();
  await expect(zoom).toHaveText(viewing);
});

test("the selected function outlasts a transform, a reload and a change of panel", async ({ page }) => {
  const many = Array.from({ length: 200 }, (_, n) => `main;other;f${n} 2\n`).join("");
  await open(page, "app.folded", `main;a_load;parse;lex 600\n${many}main;other;rare;tiny 1\n`);
  await page.mouse.click(...(await inFlameGraph(page, 0.2, 3)));
  await page.keyboard.press("f");
  await expect(crumbs(page)).toHaveText(["All", "Focus: parse"]);
  await page.keyboard.press("Enter");
  const source = page.getByRole("region", { name: "Source and assembly" });
  await expect(source.getByRole("heading").first()).toHaveText("parse");
  await expect(details(page)).toContainText("parseTotal100%");
  await page.reload();
  await expect(details(page)).toContainText("parseTotal100%");
  await button(page, "Close the source").click();

  await crumbs(page).first().click();
  await showPanel(page, "Functions");
  await expect(selectedRow(page)).toContainText("parse");
  await expect(selectedRow(page)).toBeInViewport();
  await page.getByRole("grid", { name: "Functions" }).press("End");
  await expect(selectedRow(page)).toContainText("rare");
  await showPanel(page, "Call tree");
  await expect(selectedRow(page)).toContainText("rare");
  await expect(selectedRow(page)).toBeInViewport();
});

test("keys and menus keep the focus, and leaving the search box keeps the search", async ({ page }) => {
  await open(page, "perf.txt", perfScript());
  await page.getByRole("application", { name: "Flame graph" }).focus();
  await page.keyboard.press("2");
  const tree = page.getByRole("treegrid");
  await expect(tree).toBeFocused();
  await expect(painted(page, "call-tree")).toBeVisible();
  await page.keyboard.press("PageDown");
  await expect(selectedRow(page)).toContainText("main");
  await expect(tree).toBeFocused();

  await page.keyboard.press("/");
  await page.keyboard.type("sort");
  await page.keyboard.press("Escape");
  await expect(tree).toBeFocused();
  await expect(searchBox(page)).toHaveValue("sort");
  await page.keyboard.press("Escape");
  await expect(searchBox(page)).toHaveValue("");

  await button(page, "Transform").press("Enter");
  await button(page, "Hide inline frames").press("Enter");
  await expect(tree).toBeFocused();
  await button(page, "Compare").press("Enter");
  await page.getByRole("button", { name: "Two ranges" }).press("Enter");
  await expect(button(page, "Compare")).toBeFocused();
  await button(page, "Stop comparing").press("Enter");
  await expect(tree).toBeFocused();

  await showPanel(page, "Stack chart");
  await page.mouse.click(...(await inFlameGraph(page, 0.25, 2, "stack-chart")));
  await button(page, "Transform").click();
  await expect(page.getByRole("button", { name: "Drop samples" }).locator("kbd")).toHaveText("Del");
  await page.keyboard.press("Escape");
  await page.getByRole("application", { name: "Stack chart" }).press("Delete");
  await expect(crumbs(page).last()).toHaveText(/^Drop: /);
});

test("in a small window, menus, the breadcrumb and notices leave each other room", async ({ page }) => {
  const names = ["outer", "middle", "inner", "leaf"].map(
    (name) => `engine::scheduler::${name}_stage_of_the_pipeline`,
  );
  await open(page, "app.folded", `${names.join(";")};last 10\n`);
  await showPanel(page, "Call tree");
  for (const name of names) {
    await page.getByRole("row", { name }).click();
    await page.keyboard.press("f");
    await expect(crumbs(page).last()).toHaveAttribute("title", `Focus: ${name}`);
    await expect(page.locator(".rows [role=row]").first()).toContainText(name.split("::")[2]);
  }
  await expect(crumbs(page).last()).toContainText("leaf_stage_of_the_pipeline");
  for (const crumb of await crumbs(page).all()) {
    await expect(crumb).toBeInViewport({ ratio: 1 });
    expect(await crumb.evaluate((it) => it.scrollWidth - it.clientWidth)).toBe(0);
  }

  await open(page, "perf.txt", perfScript());
  await page.mouse.click(...(await inFlameGraph(page, 0.25, 2)));
  await page.setViewportSize({ width: 1280, height: 500 });
  await button(page, "Transform").click();
  await expect(page.getByRole("button", { name: "Drop samples" })).toBeAttached();
  const menu = await frame(page.locator(".menu-body"));
  expect(menu.y + menu.height).toBeLessThanOrEqual(500);
});
