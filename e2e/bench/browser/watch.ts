// Keeps a live dashboard open. It prints a line once the browser is up, opens the link that it then
// reads, and leaves when its input ends. It fails unless the page showed the samples grow.
import { createInterface } from "node:readline";
import { sampleCount } from "../../tests/dashboard.ts";
import { check, withPage } from "./rig.ts";

await withPage(async (page) => {
  console.log("ready");
  let first = Number.POSITIVE_INFINITY;
  for await (const link of createInterface({ input: process.stdin })) {
    await page.goto(link);
    await page.locator("[data-painted=flame-graph]").waitFor();
    first = await sampleCount(page);
  }
  check((await sampleCount(page)) > first, "the recording did not grow");
});
