// A new browser and a new server for each measurement, and what they use.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { type Browser, chromium, type Page } from "@playwright/test";
import config from "../../playwright.config.ts";

export type Figures = Record<string, number>;

export async function withPage<T>(use: (page: Page) => Promise<T>): Promise<T> {
  const browser = await chromium.launch(config.projects?.[0].use?.launchOptions);
  try {
    const page = await browser.newPage({ viewport: config.use?.viewport });
    page.on("pageerror", (error) => console.error(error));
    return await use(page);
  } finally {
    await browser.close();
  }
}

export async function withServer<T>(
  binary: string,
  words: string[],
  use: (server: ChildProcess) => Promise<T>,
): Promise<T> {
  const folder = mkdtempSync(join(tmpdir(), "flamewatch-bench-"));
  const server = spawn(binary, words, { cwd: folder, env: { ...process.env, XDG_DATA_HOME: folder } });
  const ended = once(server, "exit");
  try {
    return await use(server);
  } finally {
    server.kill();
    await ended;
    rmSync(folder, { recursive: true });
  }
}

export async function firstMatch(output: Readable | null, pattern: RegExp): Promise<string> {
  for await (const line of createInterface({ input: output as Readable })) {
    const found = line.match(pattern);
    if (found) return found[0];
  }
  throw new Error(`flamewatch ended without printing ${pattern}`);
}

export function peakMib(pid: number | undefined): number {
  return Number(readFileSync(`/proc/${pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)?.[1]) / 1024;
}

export async function tabPeakMib(page: Page): Promise<number> {
  const session = await (page.context().browser() as Browser).newBrowserCDPSession();
  const { processInfo } = await session.send("SystemInfo.getProcessInfo");
  return Math.max(...processInfo.filter(({ type }) => type === "renderer").map(({ id }) => peakMib(id)));
}

export function check(holds: boolean, problem: string): void {
  if (!holds) throw new Error(`a wrong answer: ${problem}`);
}
