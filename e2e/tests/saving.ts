// Saving from the page, and opening what was saved.
import { pathToFileURL } from "node:url";
import type { Page } from "@playwright/test";
import { button } from "./dashboard.ts";
import type { Stage } from "./harness.ts";

/** Saves through the menu with these choices on, and returns the file's path. */
export async function save(page: Page, stage: Stage, format: string, ...choices: string[]): Promise<string> {
  await button(page, "Save").click();
  for (const choice of choices) await page.getByLabel(choice).check();
  const downloading = page.waitForEvent("download");
  await page.getByRole("link", { name: format }).click();
  const download = await downloading;
  await download.saveAs(stage.path(download.suggestedFilename()));
  return stage.path(download.suggestedFilename());
}

/** Ends the server and opens the file. Returns the requests from then on, but for the file's own bytes. */
export async function openFromDisk(page: Page, stage: Stage, path: string): Promise<string[]> {
  await page.goto("about:blank");
  await stage.endPrograms();
  const [address, requests] = [pathToFileURL(path).href, [] as string[]];
  page.context().on("request", (request) => {
    if (request.url() !== address && !request.url().startsWith("blob:")) requests.push(request.url());
  });
  await page.goto(address);
  return requests;
}
