import { once } from "node:events";
import { button, figures, launch, open, painted, sampleCount } from "./dashboard.ts";
import { expect, test } from "./harness.ts";

test("a recording goes on while its tab sleeps, reloads and closes", async ({
  page,
  context,
  stage,
  link,
}) => {
  const recorded = async () =>
    (await (await context.request.get(link.replace("/?", "/api/profiles/1/report?"))).json()).samples;
  const grow = async () => {
    const goal = (await recorded()) + 200;
    await expect.poll(recorded).toBeGreaterThan(goal);
    return goal;
  };
  await launch(page, `${stage.compile("split")} 1000000`);
  await expect.poll(() => sampleCount(page)).toBeGreaterThan(0);

  const devtools = await context.newCDPSession(page);
  await devtools.send("Page.setWebLifecycleState", { state: "frozen" });
  const whenAwake = await grow();
  await devtools.send("Page.setWebLifecycleState", { state: "active" });
  await page.bringToFront();
  await expect.poll(() => sampleCount(page)).toBeGreaterThan(whenAwake);

  await page.reload();
  await expect.poll(() => sampleCount(page)).toBeGreaterThan(await grow());

  await page.close();
  const whenOpened = await grow();
  const again = await context.newPage();
  await again.goto(new URL(link).origin);
  await expect.poll(() => sampleCount(again)).toBeGreaterThan(whenOpened);
  await button(again, "New recording").click();
  await button(again, "Stop").click();
  await expect(again.getByRole("region", { name: "Recent profiles" })).toContainText("split");
  await button(again, "End program").click();
});

test("after a crash the open page finds the new server, which lists the recording", async ({
  page,
  context,
  stage,
  link,
  faults,
}) => {
  await open(page, "before.folded", "main;work 7\n");
  const target = stage.start(stage.compile("split"), "1000000");
  await page.request.post(link.replace("/?", "/api/recorder/start?"), { data: { pids: [target.pid] } });
  // A crash loses a second at most.
  await expect(figures(page)).toContainText(/ ([3-9]|\d\d)\.\d+ s long/);
  const [server] = stage.started;
  server.kill("SIGKILL");
  await once(server, "exit");
  await expect(page.getByRole("alert")).toContainText("does not answer");

  stage.port = new URL(link).port;
  const newLink = await stage.serve();
  await expect(page.getByRole("heading", { name: "This dashboard needs its link" })).toBeVisible();
  await (await context.newPage()).goto(newLink);
  await page.bringToFront();
  const recent = page.getByRole("region", { name: "Recent profiles" });
  await recent.getByRole("button", { name: /^split/ }).click();
  await expect(painted(page, "flame-graph")).toBeVisible();
  await expect(figures(page)).toContainText("samples");
  expect(await sampleCount(page)).toBeGreaterThan(0);
  await expect(button(page, "before.folded")).toBeHidden();

  await button(page, "New recording").click();
  page.once("dialog", (dialog) => dialog.accept());
  await button(page, "Delete split").click();
  await expect(recent).toBeHidden();
  const provoked = /ERR_CONNECTION_(REFUSED|RESET)|401/;
  expect(faults.splice(0).filter((fault) => !provoked.test(fault))).toEqual([]);
});

test("closing the only copy of a recording asks first, until it is saved", async ({ page, stage }) => {
  await page.goto(await stage.serve("env", "FLAMEWATCH_KEEP_MB=0"));
  await button(page, "Try it").click();
  await expect.poll(() => sampleCount(page)).toBeGreaterThan(0);
  await button(page, "Stop").click();
  const question = page.getByRole("dialog", { name: "Close the only copy?" });
  await button(page, "Close demo").click();
  await question.getByRole("button", { name: "Cancel" }).click();
  await button(page, "Close demo").click();
  const downloading = page.waitForEvent("download");
  await question.getByRole("button", { name: "Save", exact: true }).click();
  expect((await downloading).suggestedFilename()).toBe("demo.flamewatch");
  await button(page, "Close demo").click();
  await expect(button(page, "Try it")).toBeVisible();
});
