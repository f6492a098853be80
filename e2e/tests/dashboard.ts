// What a user does on the page, and reads from it.
import { expect, type Locator, type Page } from "@playwright/test";

export const button = (page: Page, name: string): Locator => page.getByRole("button", { name, exact: true });
export const details = (page: Page): Locator => page.getByRole("complementary", { name: "Details" });
export const painted = (page: Page, panel: string): Locator => page.locator(`[data-painted="${panel}"]`);
export const figures = (page: Page): Locator => page.locator("footer .figures");
export const crumbs = (page: Page): Locator => page.locator(".panel .crumbs button");
export const comparison = (page: Page): Locator => page.getByRole("region", { name: "Comparison" });
export const searchBox = (page: Page): Locator => page.getByRole("searchbox", { name: "Search" });
export const selectedRow = (page: Page): Locator =>
  page.getByRole("tabpanel").getByRole("row", { selected: true });
export const trackNames = (page: Page): Locator => page.locator(".track-name");

/** Drags a file over the page and lets go, with the events that a real drag fires. */
export async function drop(page: Page, name: string, content: Buffer | string): Promise<void> {
  const dataTransfer = await page.evaluateHandle(
    ([name, base64]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([Uint8Array.from(atob(base64), (c) => c.charCodeAt(0))], name));
      return transfer;
    },
    [name, Buffer.from(content).toString("base64")],
  );
  await page.dispatchEvent("body", "dragenter", { dataTransfer });
  await expect(page.getByText("Drop to open")).toBeVisible();
  await page.dispatchEvent("body", "drop", { dataTransfer });
}

/** Drops a file and waits until it is on screen. */
export async function open(page: Page, name: string, content: Buffer | string): Promise<void> {
  await drop(page, name, content);
  await expect(button(page, name)).toHaveAttribute("aria-current", "page");
  await expect(painted(page, "flame-graph")).toBeVisible();
}

/** From the start page. */
export async function launch(page: Page, command: string): Promise<void> {
  await page.getByRole("textbox", { name: "Command" }).fill(command);
  await button(page, "Start").click();
}

export async function showPanel(page: Page, name: string): Promise<void> {
  await page.getByRole("tab", { name }).click();
  await expect(painted(page, name.toLowerCase().replace(" ", "-"))).toBeVisible();
}

export async function compare(page: Page, choice: string): Promise<void> {
  await button(page, "Compare").click();
  await page.getByRole("button", { name: choice }).click();
}

export async function sampleCount(page: Page): Promise<number> {
  return Number((await figures(page).innerText()).match(/^([\d,]+) samples?/)?.[1].replaceAll(",", "") ?? 0);
}

/** Each row's cells that are not empty, joined by spaces. */
export function rows(page: Page): Promise<string[]> {
  return page.locator(".rows [role=row]").evaluateAll((rows) =>
    rows.map((row) =>
      [...row.children]
        .map((cell) => cell.textContent)
        .filter(Boolean)
        .join(" "),
    ),
  );
}

type Point = [x: number, y: number];

export async function frame(
  locator: Locator,
): Promise<{ x: number; y: number; width: number; height: number }> {
  const box = await locator.boundingBox();
  if (!box) throw new Error("the element is not on screen");
  return box;
}

/** `share` is of the width, and row 0 is the root. */
export async function inFlameGraph(
  page: Page,
  share: number,
  row: number,
  panel = "flame-graph",
): Promise<Point> {
  const box = await frame(painted(page, panel).locator("canvas"));
  return [box.x + share * box.width, box.y + row * 20 + 10];
}

/** `share` is of the width, and `below` counts pixels from the top of the track. */
export async function inTrack(page: Page, track: string, share: number, below = 10): Promise<Point> {
  const canvas = await frame(painted(page, "timeline").locator("canvas"));
  const label = await frame(page.locator(".track-label:not(.process)", { has: button(page, track) }));
  return [canvas.x + share * canvas.width, label.y + below];
}

export async function drag(page: Page, from: Point, to: Point): Promise<void> {
  await page.mouse.move(...from);
  await page.mouse.down();
  await page.mouse.move(...to, { steps: 4 });
  await page.mouse.up();
}

export function picture(page: Page, panel: string): Promise<string> {
  return painted(page, panel)
    .locator("canvas")
    .evaluate((canvas: HTMLCanvasElement) => canvas.toDataURL());
}
