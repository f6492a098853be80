// A sample's way to the screen, and what an open dashboard costs the server, early and late.
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Page } from "@playwright/test";
import { sampleCount } from "../../tests/dashboard.ts";
import { check, type Figures, firstMatch, withPage, withServer } from "./rig.ts";

type Job = { binary: string; program: string; rate: number; seconds: number };

const FLASHES = 9;
const WATCHED_MILLISECONDS = 3000;

export function live({ binary, program, rate, seconds }: Job): Promise<Figures[]> {
  const words = ["record", "--no-open", "--port", "0", "--rate", `${rate}`, "--", program];
  return withPage((page) =>
    withServer(binary, words, async (server) => {
      const link = await firstMatch(server.stderr, /http:\S+/);
      const pid = Number(await firstMatch(server.stdout, /^\d+$/));
      const end = sleep(1000 * seconds);
      const look = async (): Promise<Figures> => {
        await page.goto(link);
        await page.locator("[data-painted=flame-graph]").waitFor();
        const cpu = await dashboardCpu(server.pid);
        const [samples, delays] = [await sampleCount(page), await flashDelays(page, pid)];
        await page.goto("about:blank");
        return { samples, cpu, median: delays[FLASHES >> 1], worst: delays[FLASHES - 1] };
      };
      await sleep(2000);
      const early = await look();
      await end;
      const late = await look();
      check(late.samples > early.samples, "the recording did not grow");
      return [early, late];
    }),
  );
}

/** The share of a core that the server's own threads take, which leaves out the recorder's. */
async function dashboardCpu(pid: number | undefined): Promise<number> {
  const times = (): Map<string, number> => {
    const read = (tid: string, file: string): string =>
      readFileSync(`/proc/${pid}/task/${tid}/${file}`, "utf8");
    const tids = readdirSync(`/proc/${pid}/task`).filter((tid) => read(tid, "comm").startsWith("tokio"));
    return new Map(tids.map((tid) => [tid, Number.parseInt(read(tid, "schedstat"), 10)]));
  };
  const before = times();
  await sleep(WATCHED_MILLISECONDS);
  const spent = [...times()].reduce((sum, [tid, time]) => sum + time - (before.get(tid) ?? 0), 0);
  check(spent > 0, "no thread of the server answered the page");
  return spent / 1e6 / WATCHED_MILLISECONDS;
}

/** In milliseconds, sorted: from the signal until the call tree has painted more of the beacon. */
async function flashDelays(page: Page, pid: number): Promise<number[]> {
  await page.getByRole("tab", { name: "Call tree" }).click();
  await page.getByRole("searchbox").fill("flash_beacon");
  await page.locator("[data-painted=call-tree]").waitFor();
  const delays: number[] = [];
  for (let flash = 0; flash < FLASHES; flash++) {
    // Long enough for all of the last flash to have shown, and out of step with the snapshots.
    await sleep(400 + 11 * flash);
    const clock = await page.evaluateHandle(() => ({
      shown: new Promise<number>((resolve) => {
        const total = (): unknown => document.querySelector(".rows [role=row] .number")?.textContent;
        const before = total();
        const onFrame = (): unknown =>
          total() === before ? requestAnimationFrame(onFrame) : setTimeout(() => resolve(Date.now()));
        onFrame();
      }),
    }));
    const sent = Date.now();
    process.kill(pid, "SIGUSR1");
    delays.push((await clock.evaluate((clock) => clock.shown)) - sent);
  }
  return delays.sort((a, b) => a - b);
}
