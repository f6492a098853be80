// Gives each test the real binary, run by an ordinary user, and a page that must stay free of errors.
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, copyFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test as base, expect } from "@playwright/test";

const E2E: string = join(import.meta.dirname, "..");
const BINARY: string = process.env.FLAMEWATCH_BINARY ?? join(E2E, "../target/debug/flamewatch");
const AS_ORDINARY_USER: string[] =
  process.getuid?.() === 0 ? ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] : [];

/** A folder that the ordinary user can use, and the programs started in it. */
export class Stage {
  readonly folder: string = mkdtempSync(join(tmpdir(), "flamewatch-e2e-"));
  readonly started: ChildProcess[] = [];
  /** Of the next dashboard. 0 takes any free one. */
  port: string = "0";

  constructor() {
    chmodSync(this.folder, 0o777);
    copyFileSync(BINARY, this.path("flamewatch"));
  }

  path(name: string): string {
    return join(this.folder, name);
  }

  start(...command: string[]): ChildProcess {
    const [program, ...words] = [...AS_ORDINARY_USER, ...command];
    const env = { PATH: process.env.PATH, HOME: this.folder, TMPDIR: this.folder };
    const child = spawn(program, words, { cwd: this.folder, env, stdio: ["ignore", "pipe", "ignore"] });
    this.started.push(child);
    return child;
  }

  /** Returns the dashboard's link. */
  async serve(...wrapper: string[]): Promise<string> {
    const server = this.start(...wrapper, this.path("flamewatch"), "--no-open", "--port", this.port);
    for await (const line of createInterface({ input: server.stdout as NodeJS.ReadableStream })) return line;
    throw new Error("flamewatch ended without printing its link");
  }

  compile(workload: string): string {
    // The server's user may be unable to read the checkout.
    const source = this.path(`${workload}.c`);
    copyFileSync(join(E2E, "workloads", `${workload}.c`), source);
    execFileSync("cc", ["-O2", "-g", "-fomit-frame-pointer", "-pthread", source, "-o", this.path(workload)]);
    return this.path(workload);
  }

  /** Writes a profile with the generator, and returns what it holds. */
  generate(format: string, samples: number, name: string): { top_self: string; top_self_samples: number } {
    const words = [join(E2E, "workloads/gen_profile.py"), format, `${samples}`, this.path(name)];
    return JSON.parse(execFileSync("python3", words, { encoding: "utf8" }));
  }

  async endPrograms(): Promise<void> {
    const running = this.started.filter((child) => child.exitCode === null && child.signalCode === null);
    await Promise.all(running.map((child) => child.kill() && once(child, "exit")));
  }
}

type Fixtures = {
  stage: Stage;
  /** Console errors and requests to other hosts. A test takes out those that it provokes. */
  faults: string[];
  /** The dashboard's link, which `page` has opened. */
  link: string;
};

export const test = base.extend<Fixtures>({
  stage: async ({ context }, use) => {
    const stage = new Stage();
    await use(stage);
    await Promise.all(context.pages().map((page) => page.goto("about:blank")));
    await stage.endPrograms();
    rmSync(stage.folder, { recursive: true });
  },
  faults: [
    async ({ context }, use) => {
      const faults: string[] = [];
      context.on("console", (message) => {
        if (["error", "warning"].includes(message.type())) faults.push(message.text());
      });
      context.on("weberror", (error) => faults.push(error.error().message));
      context.on("request", (request) => {
        const { protocol, hostname } = new URL(request.url());
        if (hostname !== "127.0.0.1" && !["file:", "blob:"].includes(protocol)) faults.push(request.url());
      });
      await use(faults);
      expect(faults).toEqual([]);
    },
    { auto: true },
  ],
  link: [
    async ({ page, stage }, use) => {
      const link = await stage.serve();
      await page.goto(link);
      await expect(page.getByRole("button", { name: "Try it" })).toBeVisible();
      await use(link);
    },
    { auto: true },
  ],
});

export { expect };
