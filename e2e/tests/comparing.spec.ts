import type { Page } from "@playwright/test";
import {
  button,
  compare,
  comparison,
  details,
  drag,
  inFlameGraph,
  inTrack,
  open,
  painted,
  rows,
  showPanel,
} from "./dashboard.ts";
import { expect, test } from "./harness.ts";
import { perfScript, TRACE } from "./profiles.ts";

const BEFORE = "main;draw.isra.0 300\nmain;old;copy 200\nmain;parse;lex 500\n";
const AFTER = "main;draw.llvm.7 310\nmain;parse;lex 800\n";

/** Near the top of a box, clear of its name and its underline. */
function hue(page: Page, share: number, row: number): Promise<string> {
  return painted(page, "flame-graph")
    .locator("canvas")
    .evaluate(
      (canvas: HTMLCanvasElement, [share, row]) => {
        const [x, y] = [share * canvas.width, (row * 20 + 1) * devicePixelRatio];
        const copy = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
        copy?.drawImage(canvas, -Math.round(x), -Math.round(y));
        const [red, , blue] = copy?.getImageData(0, 0, 1, 1).data ?? [];
        return Math.abs(red - blue) < 15 ? "grey" : red > blue ? "red" : "blue";
      },
      [share, row],
    );
}

test("two profiles: colours, figures, search, inverting, transforms and the address", async ({ page }) => {
  await open(page, "before.folded", BEFORE);
  await open(page, "after.folded", AFTER);
  await compare(page, "With before.folded");
  await expect(comparison(page)).toContainText("Total 1,000 → 1,110 +11.0%");
  await expect.poll(() => hue(page, 0.15, 2)).toBe("grey");
  await page.mouse.click(...(await inFlameGraph(page, 0.33, 3)));
  await expect(details(page)).toContainText(/copy.*Before200200.*gone.*beyond noise/);
  await page.keyboard.press("Escape");
  await expect.poll(() => hue(page, 0.33, 2)).toBe("blue");

  await showPanel(page, "Functions");
  expect((await rows(page)).slice(0, 3)).toEqual([
    "500 800 +300 +60.0% +300 +60.0% lex",
    "200 −200 gone −200 gone copy",
    "300 310 +10 +3.3% +10 +3.3% draw",
  ]);
  await expect(page.getByRole("gridcell", { name: "+3.3%" }).first()).toHaveAttribute(
    "title",
    "Within noise",
  );

  await showPanel(page, "Call tree");
  await page.getByRole("searchbox", { name: "Search" }).fill("copy");
  await page.getByLabel("Invert").check();
  await expect.poll(() => rows(page)).toEqual(["200 −200 gone −200 gone copy"]);
  await page.getByRole("row", { name: "copy" }).click();
  await button(page, "Transform").click();
  await page.getByRole("button", { name: "Merge the function" }).click();
  await page.getByRole("searchbox", { name: "Search" }).fill("old");
  await page.getByLabel("Normalize").check();
  const merged = ["20.0% −20.0 pt gone −20.0 pt gone old"];
  await expect.poll(() => rows(page)).toEqual(merged);
  await page.reload();
  await expect.poll(() => rows(page)).toEqual(merged);

  await button(page, "Swap before and after").click();
  await expect(comparison(page)).toContainText(/Before after.folded.*After before.folded.*old\+20.0 ptnew/);
  await button(page, "Close after.folded").click();
  await expect(comparison(page).getByRole("alert")).toContainText("no longer open");
  await button(page, "Stop comparing").click();
  await expect(comparison(page)).toBeHidden();
});

test("two ranges, and then two threads, of one profile", async ({ page }) => {
  await open(page, "perf.txt", perfScript());
  await drag(page, await inTrack(page, "reader", 0.1), await inTrack(page, "reader", 0.4));
  await compare(page, "Two ranges or threads");
  await expect(comparison(page).getByRole("status")).toContainText("Now drag another range");
  await drag(page, await inTrack(page, "reader", 0.55), await inTrack(page, "reader", 0.95));
  await expect(comparison(page).getByRole("button", { name: /^load.*gone/ })).toBeVisible();
  await expect(comparison(page).getByRole("button", { name: /^sort.*new/ })).toBeVisible();
  await expect(comparison(page)).not.toContainText("flush");

  await button(page, "Stop comparing").click();
  await button(page, "Full range").click();
  await button(page, "reader").click();
  await compare(page, "Two ranges or threads");
  await button(page, "writer").click();
  await expect(comparison(page)).toContainText(/Before perf.txt · reader.*After perf.txt · writer/);
  await comparison(page).getByRole("button", { name: "flush" }).click();
  await expect(page.getByRole("row", { selected: true })).toContainText("+200new");
});

test("several runs grey out what two alone called a change", async ({ page }) => {
  for (const [run, count] of [1000, 1300, 1100, 1400].entries()) {
    await open(page, `run-${run}`, `main;work ${count}\n`);
  }
  await compare(page, "With run-0");
  await expect.poll(() => hue(page, 0.5, 2)).toBe("red");
  await compare(page, "Several runs");
  await page.getByRole("radiogroup", { name: "run-1" }).getByLabel("Before").check();
  await page.getByRole("radiogroup", { name: "run-2" }).getByLabel("After").check();
  await button(page, "Compare 2 before with 2 after").click();
  await expect(comparison(page)).toContainText(/1,150 → 1,250.*No function changed beyond noise/);
});

test("samples are not compared with nanoseconds", async ({ page }) => {
  await open(page, "trace.json", JSON.stringify(TRACE));
  await open(page, "after.folded", AFTER);
  await compare(page, "With trace.json");
  await expect(comparison(page).getByRole("alert")).toContainText(/nanoseconds.*samples.*Normalize/);
  await page.getByLabel("Normalize").check();
  await expect(comparison(page)).toContainText("Noise not judged");
});

test("Record again offers the comparison, and a recording is compared while it grows", async ({
  page,
  stage,
}) => {
  const command = `sh -c 'test -e once && exec ./split 1000000; touch once; exec ./split 10'`;
  stage.compile("split");
  await page.getByRole("textbox", { name: "Command" }).fill(command);
  await button(page, "Start").click();
  await button(page, "Record again").click();
  await expect(button(page, "sh (2)")).toHaveAttribute("aria-current", "page");

  await compare(page, "With sh");
  await page.getByLabel("Normalize").uncheck();
  await expect(comparison(page).getByRole("button", { name: /^phase_sixty \+/ })).toBeVisible();
  const total = comparison(page).getByText(/^Total/);
  await expect(total).not.toHaveText(await total.innerText());
  await button(page, "Stop comparing").click();

  await button(page, "End program").click();
  await button(page, "Compare with sh").click();
  await expect(comparison(page)).toContainText(/Before sh.*After sh \(2\).*phase_sixty\+/);
});
