// The start page, and the programs that it launches.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import type { Locator, Page } from "@playwright/test";
import { button, drag, frame, launch, open, rows, sampleCount, showPanel } from "./dashboard.ts";
import { expect, test } from "./harness.ts";
import { FOLDED } from "./profiles.ts";

const output = (page: Page): Locator => page.getByRole("region", { name: "Program output" });
const profileTab = (page: Page, name: string): Locator =>
  page.getByRole("navigation").getByRole("button", { name, exact: true });

test("output shows as it is written, in colour, in a pane that can be resized", async ({ page, stage }) => {
  const script = [
    "import signal, sys",
    "signal.signal(signal.SIGTERM, lambda *_: sys.exit('bye'))",
    "print(' 10%\\r100%\\n\\033[31m<b>red</b>\\033[0m', repr(sys.stdin.read()))",
    "signal.pause()",
  ];
  writeFileSync(stage.path("talk.py"), script.join("\n"));
  await launch(page, "python3 talk.py");
  const text = output(page).locator("pre");
  await expect.poll(() => text.textContent()).toBe("100%\n<b>red</b> ''\n");
  await expect(text.getByText("<b>red</b>")).toHaveCSS("color", "rgb(197, 0, 41)");

  const [before, line] = [await frame(text), await frame(page.getByLabel("Height of the output"))];
  await drag(page, [400, line.y + 3], [400, line.y - 97]);
  await expect.poll(async () => (await frame(text)).height).toBeGreaterThan(before.height + 90);
  await button(page, "End program").click();
  await expect.poll(() => text.textContent()).toBe("100%\n<b>red</b> ''\nbye\n");
});

test("an earlier program can be read and ended, also once its profile is closed", async ({ page }) => {
  for (const word of ["first", "second", "third"]) {
    if (word !== "first") await button(page, "New recording").click();
    await launch(page, `sh -c 'echo ${word} words; exec sleep 600'`);
    await expect(output(page).locator("pre")).toHaveText(`${word} words`);
    await button(page, "Stop").click();
    await expect(button(page, "Record again")).toBeVisible();
  }
  await profileTab(page, "sh (2)").click();
  await expect(output(page).locator("pre")).toHaveText("second words");
  await button(page, "End program").click();
  await expect(output(page).getByRole("status")).toHaveText("Ended by SIGTERM");

  await button(page, "Close sh").click();
  await button(page, "1 program still running").click();
  const first = output(page).filter({ hasText: "echo first" });
  await first.getByRole("button", { name: "Show output" }).click();
  await first.getByRole("button", { name: "End program" }).click();
  await expect(output(page).getByRole("status")).toHaveText(["Ended by SIGTERM", /^Running/]);
  await expect(first.locator("pre")).toHaveText("first words");
});

test("a recording that cannot be kept whole says so, and closing it asks first", async ({ page, stage }) => {
  mkdirSync(stage.path("locked"));
  chmodSync(stage.path("locked"), 0o555);
  const causes = [
    [`XDG_DATA_HOME=${stage.path("locked")}`, "Permission denied"],
    ["FLAMEWATCH_KEEP_MB=1", "larger than the 1 MiB"],
  ];
  for (const [variable, cause] of causes) {
    const link = await stage.serve("env", variable);
    await page.goto(link);
    await button(page, "Try it").click();
    await expect.poll(() => sampleCount(page)).toBeGreaterThan(0);
    const data = { name: randomBytes(1_200_000).toString("base64") };
    await page.request.post(link.replace("/?", "/api/recorder/marker?"), { data });
    await expect(page.getByRole("alert")).toContainText(cause);
    await button(page, "Stop").click();
    await button(page, "Close demo").click();
    await expect(page.getByRole("dialog", { name: "Close the only copy?" })).toBeVisible();
  }
});

test("Enter in the process search picks the match, and a hidden or dead pick is dropped", async ({
  page,
  stage,
}) => {
  const [target, other] = [stage.start("sleep", "600.25"), stage.start("sleep", "600.75")];
  await page.getByRole("textbox", { name: "Command" }).fill("touch ran");
  const search = page.getByRole("searchbox", { name: "Search processes" });
  const pick = async (pid?: number) => {
    await search.fill(`${pid} sleep`);
    await expect(button(page, "Start")).toBeDisabled();
    await expect(page.getByRole("option")).toHaveCount(1);
    await search.press("Enter");
    await expect(page.getByRole("option", { selected: true })).toContainText(`${pid}`);
  };
  await pick(target.pid);
  await pick(other.pid);
  await Promise.all([once(other, "exit"), other.kill()]);
  await expect(page.getByText("sleep has exited")).toBeVisible();
  await expect(button(page, "Start")).toBeDisabled();

  await pick(target.pid);
  await search.press("Enter");
  await expect(profileTab(page, "sleep")).toHaveAttribute("aria-current", "page");
  expect(existsSync(stage.path("ran"))).toBe(false);
});

test("changed settings show while folded, and a thread filter that matches nothing is named", async ({
  page,
}) => {
  const settings = page.locator("summary", { hasText: "Settings" });
  await settings.click();
  await expect(page.getByRole("checkbox", { name: "children Child processes too" })).toBeChecked();
  await page.getByLabel("Keep only the last").fill("100,000");
  await page.getByLabel("Only threads named").fill("no-such");
  await settings.click();
  await expect(settings).toContainText("the last 100,000 samples · only threads named no-such");
  await button(page, "Try it").click();
  await expect(page.getByText("No thread matches")).toBeVisible();
  await button(page, "Stop").click();
  await expect(page.getByText("No thread matches")).toBeVisible();
  await button(page, "New recording").click();
  await button(page, "Reset settings").click();
  await expect(settings).toHaveText("Settings");
});

test("pipes, redirections, ~ and $NAME do what they do in a shell", async ({ page, stage }) => {
  writeFileSync(stage.path("x"), '#!/bin/sh\necho "$P"\n', { mode: 0o755 });
  await page.getByRole("textbox", { name: "Folder" }).fill("~");
  await launch(page, "echo a >f; echo a|wc -c; P=$HOME:/y ~/x");
  await expect.poll(() => output(page).locator("pre").textContent()).toBe(`2\n${stage.folder}:/y\n`);
  expect(readFileSync(stage.path("f"), "utf8")).toBe("a\n");
  await expect(profileTab(page, "echo")).toHaveAttribute("aria-current", "page");
});

test("two tabs number their markers together, and double clicks count once", async ({
  page,
  context,
  link,
}) => {
  await launch(page, "sleep 600");
  const other = await context.newPage();
  await other.goto(new URL(link).origin);
  for (const tab of [other, page]) await button(tab, "Marker").dblclick();
  await showPanel(page, "Markers");
  await expect.poll(async () => `${await rows(page)}`.match(/Marker \d/g)).toEqual(["Marker 1", "Marker 2"]);
  await button(page, "Stop").dblclick();
  await button(page, "End program").dblclick();
  await expect(page.getByText("Ended by SIGTERM")).toBeVisible();
  await button(page, "Record again").dblclick();
  await expect(profileTab(page, "sleep (2)")).toHaveAttribute("aria-current", "page");
  await expect(button(page, "Pause")).toBeVisible();
  await expect(page.getByRole("alert")).toBeHidden();
});

test("an error about a lost link goes when the link is back", async ({ page }) => {
  let [isDown, cut] = [false, () => {}];
  await page.routeWebSocket(/\/ws/, (socket) => {
    if (isDown) return socket.close();
    socket.connectToServer();
    cut = () => socket.close();
  });
  await page.reload();
  await expect(button(page, "Try it")).toBeVisible();
  isDown = true;
  cut();
  await expect(page.getByRole("alert")).toContainText("Retrying");
  await button(page, "Try it").click();
  await expect(page.getByText("Check that it is still running")).toBeVisible();
  isDown = false;
  await expect(page.getByRole("alert")).toHaveCount(0);
});

test("names are kept and told apart, and the shown tab stays in sight", async ({ page, stage }) => {
  writeFileSync(stage.path("計算 é"), "#!/bin/sh\nseq 3000000 > /dev/null\n", { mode: 0o755 });
  await launch(page, "'./計算 é'");
  await expect(page.getByText("Exited with status 0")).toBeVisible();
  await button(page, "Record again").click();
  await button(page, "Close 計算 é (2)").waitFor();
  await button(page, "New recording").click();
  const recent = page.getByRole("region", { name: "Recent profiles" });
  await expect(recent.locator("b")).toHaveText(["計算 é (2)", "計算 é"]);

  await page.setViewportSize({ width: 1280, height: 720 });
  for (const run of [1, 2, 3]) await open(page, `a long name for run ${run}.folded`, FOLDED);
  await button(page, "New recording").click();
  await launch(page, "sleep 600");
  for (const width of [1280, 768]) {
    await page.setViewportSize({ width, height: 720 });
    await expect(profileTab(page, "sleep")).toBeInViewport({ ratio: 1 });
    await expect(button(page, "Keys and gestures")).toBeInViewport({ ratio: 1 });
  }
});
