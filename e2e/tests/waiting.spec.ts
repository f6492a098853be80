// From a wait in the timeline to the code that causes it.
import { button, details, painted } from "./dashboard.ts";
import { expect, test } from "./harness.ts";

test("a click on a wait shows the holder's stack, and leads to the waiting that it caused", async ({
  page,
  stage,
}) => {
  await page.getByRole("textbox", { name: "Command" }).fill(`${stage.compile("contention")} reloading 1500`);
  await button(page, "Start").click();
  await expect(page.getByText("Exited with status 0")).toBeVisible();
  await expect(button(page, "Stop")).toBeHidden();
  await page.reload();
  const findings = page.getByRole("region", { name: "Findings" });
  await expect(findings).toContainText("in get_config: config, held up by reloader in reload_config");

  const timeline = painted(page, "timeline");
  const label = await timeline.getByText("worker", { exact: true }).boundingBox();
  const canvas = await timeline.locator("canvas").boundingBox();
  if (!label || !canvas) throw new Error("The worker has no track.");
  // The worker waits for the lock for three quarters of the time, in the lowest strip of its track.
  let tries = 0;
  await expect(async () => {
    const x = canvas.x + canvas.width * (0.1 + ((tries++ * 0.37) % 0.8));
    for (let y = label.y; y < label.y + 40; y += 4) {
      await page.mouse.move(x, y);
      const tooltip = page.getByRole("tooltip").filter({ hasText: /Blocked.*worker/ });
      if (await tooltip.isVisible()) await page.mouse.click(x, y);
    }
    await expect(details(page).getByRole("heading").first()).toHaveText("Waits on config", { timeout: 1000 });
  }).toPass();
  await expect(details(page).getByRole("list", { name: "The waiter's stack" })).toContainText("get_config");
  await expect(details(page).getByRole("heading", { name: "Held up by reloader" })).toBeVisible();
  await expect(details(page).getByRole("list", { name: "The holder's stack" })).toContainText(
    "reload_config",
  );

  await button(page, "Show all that held it up").click();
  const caused = page.getByRole("group", { name: "Weigh by" }).getByRole("button", { name: "Caused" });
  await expect(caused).toHaveAttribute("aria-pressed", "true");
  await expect(caused).toHaveText(/^Caused [\d.]+ ms$/);
});
