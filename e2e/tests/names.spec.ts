// Names that come from elsewhere: a debuginfod server, and source maps.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { AxeBuilder } from "@axe-core/playwright";
import { button, open, showPanel } from "./dashboard.ts";
import { expect, test } from "./harness.ts";

test("a warning names the library, and its button fetches the names", async ({ page, stage }) => {
  const debugFile = readFileSync(stage.compile("split"));
  execFileSync("strip", [stage.path("split")]);
  const { promise: released, resolve: release } = gate();
  let requests = 0;
  const server = createServer(async (_, response) => {
    requests++;
    response.writeHead(200, { "Content-Length": debugFile.length }).write(debugFile.subarray(0, 1000));
    await released;
    response.end(debugFile.subarray(1000));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const link = await stage.serve("env", `DEBUGINFOD_URLS=${url}`, "DEBUGINFOD_TIMEOUT=3600");
  await page.goto(link);
  const start = link.replace("/?", "/api/recorder/start?");
  await page.request.post(start, { data: { command: [stage.path("split"), "1000000"] } });
  await showPanel(page, "Functions");

  await page.getByRole("button", { name: /warning/ }).click();
  const library = page
    .locator("footer")
    .getByRole("listitem")
    .filter({ hasText: /^split\s*\d+%/ });
  await expect(library).toBeVisible();
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    await expect(page.locator("html")).toHaveAttribute("data-theme", colorScheme);
    expect((await new AxeBuilder({ page }).include(".warning-list").analyze()).violations).toEqual([]);
  }
  expect(requests).toBe(0);
  await library.getByRole("button", { name: "Fetch symbols of split" }).click();
  await expect(library.getByRole("status")).toContainText("MB");
  release();
  await expect(page.getByRole("tabpanel")).toContainText("phase_sixty");
  await expect(library).toBeHidden();
});

test("a runtime without names is named, and a small gap stays out of the way", async ({ page }) => {
  const sample = (frames: string[], time: number) =>
    `app 7 ${time}.0: 1 cycles:\n${frames.map((frame) => `\t10 ${frame}\n`).join("")}\n`;
  const stacks = [
    ...Array(60).fill(["vm_exec_core (/lib/libruby.so.3.1)", "main (/app)"]),
    ...Array(139).fill(["main (/app)"]),
    ["[unknown] (/lib/libz.so.1)", "main (/app)"],
  ];
  await open(page, "perf.txt", stacks.map(sample).join(""));
  await button(page, "1 warning").click();
  await expect(page.locator("footer .warning-list")).toContainText(
    /30%\s*Ruby functions have no names.*rbspy/,
  );
});

test("agreeing to read a bundle gives its functions their names and source", async ({ page, stage }) => {
  copyFileSync(
    join(import.meta.dirname, "../../server/tests/binary/profiled/shop.mjs"),
    stage.path("shop.mjs"),
  );
  const esbuild = join(import.meta.dirname, "../node_modules/.bin/esbuild");
  const inStage = { cwd: stage.folder, stdio: "ignore" } as const;
  execFileSync(esbuild, ["shop.mjs", "--bundle", "--minify", "--sourcemap", "--outfile=app.js"], inStage);
  execFileSync("node", ["--no-opt", "--cpu-prof", "--cpu-prof-name=p.cpuprofile", "app.js"], inStage);
  await open(page, "p.cpuprofile", readFileSync(stage.path("p.cpuprofile")));
  await showPanel(page, "Functions");
  await expect(page.getByRole("tabpanel")).not.toContainText("addTax");
  await page.getByRole("tabpanel").getByRole("gridcell").first().click();
  await page.keyboard.press("Enter");
  await button(page, "Read this file").click();

  const pane = page.getByRole("region", { name: "Source and assembly" });
  await expect(pane.getByRole("heading")).toHaveText("spin");
  await expect(pane.getByRole("row", { selected: true })).toContainText("function spin(seed) {");
  await expect(page.getByRole("tabpanel")).toContainText("calledOnce");
});

function gate(): { promise: Promise<void>; resolve: () => void } {
  let resolve = (): void => {};
  const promise = new Promise<void>((opened) => {
    resolve = opened;
  });
  return { promise, resolve };
}
