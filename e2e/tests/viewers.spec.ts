// The Firefox and Chrome exports, as the engines of those browsers' own viewers read them.
import { execFileSync, spawn } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, type Stage, test } from "./harness.ts";
import { FOLDED, perfScript, TRACE } from "./profiles.ts";

/** Self weights by `thread/function`. */
type Weights = Record<string, number>;

type DevToolsEntry = { name: string; callFrame?: { functionName: string } };
type DevToolsData = {
  Meta: { traceBounds: { range: number } };
  Renderer: {
    processes: Map<number, { threads: Map<number, { name: string; entries: DevToolsEntry[] }> }>;
    entryToNode: Map<DevToolsEntry, { selfTime: number }>;
  };
};

const PROFILER_CLI: string = fileURLToPath(
  import.meta.resolve("@firefox-devtools/profiler-cli/dist/profiler-cli.js"),
);
const TRACE_ENGINE: string = import.meta.resolve("@paulirish/trace_engine/analyze-trace.mjs");

/** A thread that works for 30 ms, sleeps, and works for 10 ms more. */
const SLEEPER: string = [1000, 1010, 1020, 5000]
  .map((ms) => `app 7 ${(ms / 1000).toFixed(3)}: cycles:\n\t10 ${ms < 5000 ? "early" : "late"} (/app)\n\n`)
  .join("");

// These viewers need no dashboard.
test.use({ link: "" });

function convert(stage: Stage, content: string, name: string): string {
  writeFileSync(stage.path("in"), content);
  execFileSync(stage.path("flamewatch"), ["convert", "in", "-o", name], { cwd: stage.folder, stdio: "pipe" });
  return stage.path(name);
}

function add(weights: Weights, thread: string, name: string, weight: number): void {
  const sum = (weights[`${thread}/${name}`] ?? 0) + weight;
  if (sum > 0) weights[`${thread}/${name}`] = Math.round(sum * 1e4) / 1e4;
}

async function inFirefoxProfiler(stage: Stage, content: string): Promise<Weights> {
  const sessions = mkdtempSync(stage.path("sessions-"));
  // The second setting keeps it from asking Mozilla's symbol server.
  const env = { ...process.env, PROFILER_CLI_SESSION_DIR: sessions, PROFILER_CLI_NO_SYMBOLICATE: "1" };
  const command = (...words: string[]) => [PROFILER_CLI, ...words, "--session", "test"];
  const ask = (...words: string[]) =>
    JSON.parse(execFileSync(process.execPath, command(...words, "--json"), { env, encoding: "utf8" }));
  // Its own `load` command gives the daemon only half a second to start.
  const file = convert(stage, content, "out.json");
  stage.started.push(spawn(process.execPath, command("--daemon", file), { env, stdio: "ignore" }));
  const log = join(sessions, "test.log");
  await expect
    .poll(() => (existsSync(log) ? readFileSync(log, "utf8") : ""))
    .toContain("loaded successfully");
  const weights: Weights = {};
  for (const { threadHandle, name } of ask("thread", "list").threads) {
    const { functions } = ask("thread", "functions", "--thread", threadHandle);
    for (const row of functions) add(weights, name, row.name, row.selfSamples);
  }
  return weights;
}

/** In milliseconds, with the length of the timeline. */
async function inDevTools(stage: Stage, content: string): Promise<Weights> {
  const { analyzeTrace } = await import(TRACE_ENGINE);
  const { parsedTrace } = await analyzeTrace(convert(stage, content, "out.trace.json"));
  const { Meta, Renderer }: DevToolsData = parsedTrace.data;
  const weights: Weights = { length: Math.round(Meta.traceBounds.range) / 1000 };
  for (const { threads } of Renderer.processes.values()) {
    for (const { name, entries } of threads.values()) {
      for (const entry of entries) {
        const microseconds = Renderer.entryToNode.get(entry)?.selfTime ?? 0;
        add(weights, name, entry.callFrame?.functionName ?? entry.name, microseconds / 1000);
      }
    }
  }
  return weights;
}

test("the Firefox Profiler gives our counts, samples and slices the same weights", async ({ stage }) => {
  expect(await inFirefoxProfiler(stage, FOLDED)).toEqual({
    "All stacks/lex": 50,
    "All stacks/malloc": 35,
    "All stacks/parse": 15,
  });
  expect(await inFirefoxProfiler(stage, perfScript())).toEqual({
    "reader/load": 100,
    "reader/sort": 100,
    "writer/flush": 200,
  });
  expect(await inFirefoxProfiler(stage, JSON.stringify(TRACE))).toEqual({
    "main/frame": 0.8,
    "main/physics": 0.1,
    "loader/decode": 0.2,
    "loader/wait": 0.1,
  });
});

test("DevTools gives our counts, samples and slices the same weights, and sleep none", async ({ stage }) => {
  expect(await inDevTools(stage, FOLDED)).toEqual({
    length: 100,
    "All stacks/lex": 50,
    "All stacks/malloc": 35,
    "All stacks/parse": 15,
  });
  expect(await inDevTools(stage, perfScript())).toEqual({
    length: 2000,
    "reader/load": 1000,
    "reader/sort": 1000,
    "writer/flush": 2000,
  });
  expect(await inDevTools(stage, SLEEPER)).toEqual({ length: 4010, "app/early": 30, "app/late": 10 });
  expect(await inDevTools(stage, JSON.stringify(TRACE))).toEqual({
    length: 1,
    "main/frame": 0.8,
    "main/physics": 0.1,
    "loader/decode": 0.2,
    "loader/wait": 0.1,
  });
});
