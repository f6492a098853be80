// Why a program's memory grows, from the start page to the function.
import type { Page } from "@playwright/test";
import { button, drag, figures, inTrack, launch, rows, showPanel } from "./dashboard.ts";
import { expect, test } from "./harness.ts";

/** In MiB. It is 0 until there is that much. */
async function leaked(page: Page): Promise<number> {
  const [, amount, unit] = (await figures(page).innerText()).match(/^leaked: ([\d.]+) ([MG])iB/) ?? [];
  return Number(amount ?? 0) * (unit === "G" ? 1024 : 1);
}

test("a leak grows while it is watched, and a drag over the rise names it", async ({ page, stage }) => {
  await page.getByRole("checkbox", { name: "Record memory" }).check();
  await launch(page, `${stage.compile("leak")} 10000`);
  const memory = page.getByRole("group", { name: "Weigh by" }).getByRole("button", { name: "Memory" });
  await memory.click();
  await expect(memory).toHaveAttribute("aria-pressed", "true");
  await expect(page.getByLabel("Metric")).toHaveValue("leaked");
  await expect.poll(() => leaked(page)).toBeGreaterThan(0);
  // At any instant, `churn` may hold a block of 40 MiB.
  const early = await leaked(page);
  await expect.poll(() => leaked(page), { timeout: 60_000 }).toBeGreaterThan(early + 200);
  await button(page, "Stop").click();
  await expect(button(page, "Record again")).toBeVisible();
  await expect(page.getByRole("region", { name: "Findings" })).toContainText(/memory of leak grows.* leak/);

  await page.mouse.move(...(await inTrack(page, "Memory", 0.5)));
  await expect(page.getByRole("tooltip")).toContainText(/Resident.*MiB.*Live heap.*MiB/);
  const whole = await leaked(page);
  await drag(page, await inTrack(page, "Memory", 0.2), await inTrack(page, "Memory", 0.7));
  await expect.poll(() => leaked(page)).toBeLessThan(whole);
  await showPanel(page, "Functions");
  await expect.poll(async () => (await rows(page))[0]).toMatch(/MiB.* leak/);

  await page.getByLabel("Metric").selectOption("allocated");
  await expect.poll(async () => (await rows(page))[0]).toMatch(/GiB.* churn/);
  await expect(memory).toHaveAttribute("aria-pressed", "true");
});
