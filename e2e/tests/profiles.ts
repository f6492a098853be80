// Small profiles whose figures can be worked out by eye.

export const FOLDED = "main;parse;lex 50\nmain;parse;malloc 10\nmain;parse 15\nmain;draw;malloc 25\n";

/** `reader` loads for a second and then sorts for one. `writer` flushes all along. */
export function perfScript(): string {
  const sample = (thread: string, ms: number, leaf: string) =>
    `${thread} ${(ms / 1000).toFixed(6)}: cycles:\n\t10 ${leaf}+0x1 (/opt/app)\n\t20 main+0x1 (/opt/app)\n\n`;
  const times = Array.from({ length: 200 }, (_, index) => 1000 + 10 * index);
  return times
    .map((ms) => sample("reader 7/8", ms, ms < 2000 ? "load" : "sort") + sample("writer 7/9", ms, "flush"))
    .join("");
}

/** A thread such as `app 7/7`, its first sample's time in ms, how many it has, and their stack. */
export type Work = [thread: string, from: number, count: number, stack: string];

/** As `perf script` prints them, with `step` ms between samples. */
export function sampled(work: Work[], step = 10): string {
  const frames = (stack: string) =>
    stack
      .split(";")
      .reverse()
      .map((name) => `\t10 ${name}+0x1 (/opt/${name.startsWith("z_") ? "libz.so" : "app"})\n`);
  const samples = work.flatMap(([thread, from, count, stack]) =>
    Array.from({ length: count }, (_, index) => {
      const seconds = ((from + step * index) / 1000).toFixed(6);
      return `${thread} ${seconds}: cycles:\n${frames(stack).join("")}\n`;
    }),
  );
  return samples.join("");
}

/** A V8 profile with `count` samples of each function, `step` ms apart. */
export function cpuProfile(counts: Record<string, number>, step = 1): string {
  const node = (functionName: string, id: number) => ({ id, callFrame: { functionName, url: "" } });
  const leaves = Object.keys(counts).map((name, index) => node(name, index + 2));
  const nodes = [{ ...node("(root)", 1), children: leaves.map(({ id }) => id) }, ...leaves];
  const samples = Object.values(counts).flatMap((count, index) => Array<number>(count).fill(index + 2));
  const timeDeltas = samples.map(() => step * 1000);
  return JSON.stringify({ nodes, startTime: 0, endTime: samples.length * step * 1000, samples, timeDeltas });
}

export const named = (tid: number, name: string, pid = 1) => ({
  ph: "M",
  name: "thread_name",
  pid,
  tid,
  args: { name },
});
export const slice = (tid: number, name: string, ts: number, dur: number, more = {}) => ({
  ph: "X",
  cat: "app",
  pid: 1,
  tid,
  name,
  ts,
  dur,
  ...more,
});

export const TRACE = [
  { ph: "M", name: "process_name", pid: 1, args: { name: "game" } },
  named(1, "main"),
  named(2, "loader"),
  slice(1, "frame", 0, 400, { args: { number: 1, screen: { width: 640 } } }),
  slice(1, "physics", 100, 100),
  slice(1, "frame", 500, 500),
  slice(2, "decode", 600, 200, { cat: "io" }),
  { ph: "s", name: "request", cat: "app", id: 1, pid: 1, tid: 1, ts: 150 },
  { ph: "f", name: "request", cat: "app", id: 1, pid: 1, tid: 2, ts: 650, bp: "e" },
  { ph: "B", name: "wait", cat: "io", pid: 1, tid: 2, ts: 900 },
  { ph: "C", name: "heap", pid: 1, ts: 0, args: { used: 42 } },
];
