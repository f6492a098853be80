import type { Locator, Page } from "@playwright/test";
import { button, comparison, crumbs, launch, open, rows, showPanel } from "./dashboard.ts";
import { expect, test } from "./harness.ts";

const durations = (page: Page): Locator => page.getByRole("region", { name: "Durations" });

test("time a function of a running program, and go from the histogram's tail to its cause", async ({
  page,
  stage,
}) => {
  await launch(page, `${stage.compile("requests")} 1000000`);
  await showPanel(page, "Call tree");
  await page.getByRole("row", { name: "handle_request" }).click({ button: "right" });
  await button(page, "Time each call").click();
  const refusal = page.getByText("no hardware breakpoints");
  await expect(durations(page).or(refusal)).toBeVisible();
  test.skip(await refusal.isVisible(), "This machine has no hardware breakpoints.");

  await expect(durations(page)).toContainText(/handle_request\s*([5-9]\d\d|[\d,]{5,}) calls/, {
    timeout: 60_000,
  });
  await button(page, "Stop timing").click();
  await button(page, "Stop").click();
  await expect(button(page, "Stop")).toBeHidden();
  await durations(page)
    .getByRole("button", { name: /^25.0 ms to / })
    .click();
  await expect(crumbs(page).last()).toHaveText("Over 25.0 ms: handle_request");
  await expect(comparison(page)).toContainText(/Usual up to 25.0 ms.*Slow over 25.0 ms/);
  // The heaviest path of the difference is open.
  await expect
    .poll(async () => (await rows(page)).find((row) => row.includes("flush_journal")))
    .toMatch(/\+\d\d\.\d ms/);
  await button(page, "Show all").click();
  await expect(comparison(page)).toBeHidden();
});

test("the slow slices of a trace are compared with the usual ones", async ({ page }) => {
  const slice = (name: string, ts: number, dur: number) => ({ name, ph: "X", ts, dur, pid: 1, tid: 1 });
  const frames = Array.from({ length: 20 }, (_, n) =>
    n === 10
      ? [slice("frame", n * 1000, 9000), slice("collect", n * 1000 + 500, 8100)]
      : [slice("frame", n * 1000 + (n > 10 ? 8100 : 0), 900)],
  );
  const name = { name: "thread_name", ph: "M", pid: 1, tid: 1, args: { name: "Main" } };
  await open(page, "frames.json", JSON.stringify([name, ...frames.flat()]));
  await showPanel(page, "Markers");
  await page.getByRole("row", { name: "frame" }).first().click({ button: "right" });
  await button(page, "Show a histogram of durations").click();
  await expect(durations(page)).toContainText("20 slices");
  await button(page, "Why are some slow?").click();
  await expect(comparison(page)).toContainText("900 µs → 9.00 ms");
  await expect(comparison(page).getByRole("button", { name: /collect/ })).toContainText("+8.10 ms");
  await page.goBack();
  await expect(comparison(page)).toBeHidden();
});
