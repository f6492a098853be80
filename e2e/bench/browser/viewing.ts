// Opening a file and exploring it, with each answer checked against the generator's truth.
import { pathToFileURL } from "node:url";
import { expect, type Page } from "@playwright/test";
import { frame, inFlameGraph, rows, sampleCount } from "../../tests/dashboard.ts";
import { check, type Figures, firstMatch, peakMib, tabPeakMib, withPage, withServer } from "./rig.ts";
import { frameRates, toPaint } from "./timing.ts";

type Input = { path: string; form: string; count: number; top_function: string; top_self: number };
type Job = { binary: string; input: Input; parts: (keyof typeof PARTS)[] };

const SERVE: string[] = ["--no-open", "--port", "0"];
const LINK = /http:\S+/;
const PARTS = { gestures, interactions };

export function startUp({ binary }: Job): Promise<Figures> {
  return withServer(binary, SERVE, (server) =>
    withPage(async (page) => {
      await page.goto(await firstMatch(server.stdout, LINK), { waitUntil: "commit" });
      const shown = await page.waitForFunction(() => document.querySelector("main") && performance.now());
      const bytes = await page.evaluate(() => {
        const loads = ["navigation", "resource"].flatMap((type) => performance.getEntriesByType(type));
        return (loads as PerformanceResourceTiming[]).reduce((sum, load) => sum + load.transferSize, 0);
      });
      return { milliseconds: Number(await shown.jsonValue()), bytes };
    }),
  );
}

export function explore({ binary, input, parts }: Job): Promise<Figures> {
  return withServer(binary, SERVE, (server) =>
    withPage(async (page) => {
      await page.goto(await firstMatch(server.stdout, LINK));
      const picker = page.locator("input[type=file]").first();
      await picker.waitFor({ state: "attached" });
      const open = await toPaint(page, "change", "flame-graph", () => picker.setInputFiles(input.path));
      const figures: Figures = { open, tab: await tabPeakMib(page), server: peakMib(server.pid) };
      if (isSampled(input)) check((await sampleCount(page)) === input.count, "the number of samples");
      for (const part of parts) Object.assign(figures, await PARTS[part](page, input));
      await showPanel(page, "Functions");
      await checkTopRow(page, input);
      return { ...figures, tabAtEnd: await tabPeakMib(page), serverAtEnd: peakMib(server.pid) };
    }),
  );
}

/** From the start of the server, which is given the file, with a browser that is already open. */
export function reopen({ binary, input }: Job): Promise<Figures> {
  return withPage((page) => {
    const start = performance.now();
    return withServer(binary, [...SERVE, input.path], async (server) => {
      await page.goto(await firstMatch(server.stdout, LINK), { waitUntil: "commit" });
      const painted = `[data-painted="flame-graph"]`;
      await page.waitForFunction((painted) => document.querySelector(painted), painted);
      const flame = performance.now() - start;
      await page.waitForFunction(() => !document.querySelector("[aria-busy=true]"));
      const figures = { flame, open: performance.now() - start, server: peakMib(server.pid) };
      check((await sampleCount(page)) === input.count, "the number of samples");
      return { ...figures, ...(await gestures(page, input)) };
    });
  });
}

/** Until it has imported the file. It paints with WebGL, which is slow without a GPU. */
export function speedscope(job: { folder: string; input: Input; seconds: number }): Promise<Figures> {
  return withPage(async (page) => {
    await page.goto(pathToFileURL(`${job.folder}/index.html`).href);
    const predicate = (message: { text(): string }): boolean => /^import: /.test(message.text());
    const imported = page.waitForEvent("console", { predicate, timeout: 1000 * job.seconds });
    await page.locator("input[type=file]").setInputFiles(job.input.path);
    const message = await imported.catch(() => null);
    if (!message) return {} as Figures;
    return { open: Number(message.text().split(" ")[1]), tab: await tabPeakMib(page) };
  });
}

function isSampled(input: Input): boolean {
  return input.form !== "chrome-trace";
}

function showPanel(page: Page, name: string): Promise<number> {
  const tab = page.getByRole("tab", { name });
  return toPaint(page, "click", name.toLowerCase().replace(" ", "-"), () => tab.click());
}

/** A time is shown to three digits, so only a count can be checked exactly. */
async function checkTopRow(page: Page, input: Input): Promise<void> {
  const name = await page.locator(".rows [role=row] .name .clip").first().getAttribute("title");
  check(name === input.top_function, `${name} is on top, not ${input.top_function}`);
  const [top] = await rows(page);
  check(!isSampled(input) || top.startsWith(`${input.top_self.toLocaleString("en")} `), `the row ${top}`);
}

/** Each is the first of its kind, so that no cache has its answer. */
async function interactions(page: Page, input: Input): Promise<Figures> {
  const figures: Figures = {};
  const [invert, search] = [page.getByLabel("Invert"), page.getByRole("searchbox")];
  const inFlames = (trigger: string, act: () => Promise<unknown>) =>
    toPaint(page, trigger, "flame-graph", act);

  figures.Invert = await inFlames("click", () => invert.click());
  await showPanel(page, "Call tree");
  await checkTopRow(page, input);
  await showPanel(page, "Flame graph");
  await inFlames("click", () => invert.click());

  figures.Search = await inFlames("input", () => search.fill(input.top_function.slice(-12)));
  const matched = await page.getByText(/% matched/).innerText();
  check(!matched.startsWith("0%"), `the search found ${matched}`);
  figures["Back again"] = await inFlames("input", () => search.fill(""));

  // Merging the outermost function moves every node.
  const outermost = await inFlameGraph(page, 0.5, 1);
  figures.Select = await inFlames("mousedown", () => page.mouse.click(...outermost));
  // The menu offers it once the selection's details have come. A key would wait for them unseen.
  await page.getByRole("button", { name: "Transform" }).click();
  const merge = page.getByRole("button", { name: "Merge the function" });
  figures.Transform = await inFlames("click", () => merge.click());
  await expect(page.locator("#panel .crumbs button")).toHaveCount(2);
  if (isSampled(input)) check((await sampleCount(page)) === input.count, "merging lost samples");
  await inFlames("click", () => page.locator("#panel .crumbs button").first().click());

  for (const panel of ["Call tree", "Functions", "Stack chart", "Markers", "Heat map", "Flame graph"]) {
    figures[panel] = await showPanel(page, panel);
  }
  return figures;
}

async function gestures(page: Page, input: Input): Promise<Figures> {
  const { x, y, width } = await frame(page.locator(".track-area canvas"));
  await page.mouse.move(x + 0.1 * width, y + 10);
  await page.mouse.down();
  const drag = await frameRates(page, "drag");
  await page.mouse.up();
  // The generator's samples are evenly spread.
  const share = isSampled(input) ? (await sampleCount(page)) / input.count : 0.8;
  check(Math.abs(share - 0.8) < 0.005, `a drag over 80% of the time holds ${share} of the samples`);
  await toPaint(page, "keydown", "flame-graph", () => page.keyboard.press("Escape"));
  const rates = { drag, zoom: await frameRates(page, "zoom"), pan: await frameRates(page, "pan") };
  return Object.fromEntries(
    Object.entries(rates).flatMap(([gesture, { frames, fresh }]) => [
      [gesture, frames],
      [`${gesture} fresh`, fresh],
    ]),
  );
}
