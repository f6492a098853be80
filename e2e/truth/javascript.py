"""Holds the functions of a bundled and minified TypeScript compiler against `node --cpu-prof`.

V8's profiler watches runs of its own, with no recorder. Its positions are turned into original
ones by Node's own reader of source maps, and named by TypeScript's parser.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from cpu_time import MOST_POINTS, output
from software import AS_NOBODY, Row, nobodys_folder

PACKAGES = ["typescript@5.9", "esbuild@0.28"]
COMPILER = "node_modules/typescript/lib/_tsc.js"
PROGRAM = "tsc, bundled and minified"
TOP = 20
# The phases of one run differ from those of the next by a few points.
RUNS = 6
LEAST_NAMED_PERCENT = 99.0
# V8 samples one thread, gives native code to its caller, and gives its collector no caller.
AS_V8_SEES_IT = ("--thread", "node", "--transform", "hide-native", "--hide-category", "GC / CC")

Function = dict[str, Any]

# Prints each sample's stack, leaf first, as the lines at which its bundled functions are declared,
# with 0 for any other JavaScript. It also prints the names of the functions that each line declares.
READ_PROFILE = """
const fs = require("fs"), ts = require("typescript"), [path, compiler] = process.argv.slice(1);
const map = new (require("module").SourceMap)(JSON.parse(fs.readFileSync("dist/tsc.js.map")));
const { nodes, samples } = JSON.parse(fs.readFileSync(path));
const stacks = new Map([[nodes[0].id, []]]);
for (const { id, callFrame: { url, lineNumber, columnNumber }, children = [] } of nodes) {
  const isBundled = url.endsWith("/tsc.js") && lineNumber + columnNumber > 0;
  const line = isBundled ? map.findEntry(lineNumber, columnNumber).originalLine + 1 : 0;
  stacks.set(id, [...(url ? [line] : []), ...stacks.get(id)]);
  for (const child of children) stacks.set(child, stacks.get(id));
}
const file = ts.createSourceFile("c.js", fs.readFileSync(compiler, "utf8"), 99, true), names = {};
(function visit(node) {
  if (ts.isFunctionLike(node)) {
    const { line } = file.getLineAndCharacterOfPosition(node.parameters.pos);
    const name = ts.getNameOfDeclaration(ts.isConstructorDeclaration(node) ? node.parent : node);
    const accessor = ts.isGetAccessor(node) ? "get " : ts.isSetAccessor(node) ? "set " : "";
    (names[line + 1] ??= []).push(name ? accessor + (name.text ?? name.getText()) : "(anonymous)");
  }
  ts.forEachChild(node, visit);
})(file);
console.log(JSON.stringify({ stacks: samples.map((id) => stacks.get(id)), names }));
"""


def rows(binary: Path, cache: Path) -> list[Row]:
    home = bundle(cache)
    stacks: list[list[int]] = []
    ours: dict[str, list[list[Function]]] = {"perf": [], "ptrace": []}
    with nobodys_folder() as folder:
        v8 = folder / "v8.cpuprofile"
        for _ in range(RUNS):
            check_types(home, folder, "node", "--cpu-prof", f"--cpu-prof-name={v8.name}")
            theirs = json.loads(output(home, "node", "-e", READ_PROFILE, v8, COMPILER))
            stacks += theirs["stacks"]
            for sampler, runs in ours.items():
                record = [str(binary), "record", "--no-ui", "--sampler", sampler, "-o", "out"]
                check_types(home, folder, *record, "--", "node")
                runs.append(functions(folder, binary, "out", *AS_V8_SEES_IT))
        imported = functions(folder, binary, v8.name, "--source-dir", str(home / "dist"))
    found: list[Row] = [(PROGRAM, "`.cpuprofile`", *named(theirs["names"], imported))]
    for sampler, runs in ours.items():
        found.append((PROGRAM, sampler, *named(theirs["names"], runs[-1])))
        found += [(PROGRAM, sampler, *largest_gap(stacks, runs, it)) for it in ("self", "total")]
    return found


def bundle(cache: Path) -> Path:
    home = cache / "typescript"
    if not (home / "dist/tsc.js.map").exists():
        home.mkdir(exist_ok=True)
        install = ["npm", "install", "--prefix", ".", "--no-audit", "--no-fund", *PACKAGES]
        flags = ["--bundle", "--minify", "--sourcemap", "--platform=node", "--outfile=dist/tsc.js"]
        # The compiler looks for its library beside itself.
        copy = ["sh", "-c", "mkdir -p dist && cp node_modules/typescript/lib/lib*.d.ts dist"]
        for command in (install, copy, ["node_modules/.bin/esbuild", COMPILER, *flags]):
            subprocess.check_call(command, cwd=home, stdout=sys.stderr)
    return home


def check_types(home: Path, folder: Path, *node: str) -> None:
    checked = home / "node_modules/typescript/lib/typescript.d.ts"
    tsc = [str(home / "dist/tsc.js"), "--noEmit", "--strict", "--target", "esnext", str(checked)]
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(folder)}
    subprocess.check_call([*AS_NOBODY, *node, *tsc], cwd=folder, env=environment, stdout=sys.stderr)


def functions(folder: Path, binary: Path, *arguments: str) -> list[Function]:
    """The compiler's own, heaviest first by total."""
    report = json.loads(output(folder, binary, "report", "--json", "--top", "0", *arguments))
    found = [it for it in report["functions"] if (it["file"] or "").endswith(COMPILER)]
    return sorted(found, key=lambda it: -it["total"])


def largest_gap(
    stacks: list[list[int]], runs: list[list[Function]], kind: str
) -> tuple[str, str, str, bool]:
    """Among the top functions of either side, the one on which the two agree least."""
    stacks = [stack for stack in stacks if any(stack)]
    theirs = Counter(it for stack in stacks for it in set(stack[: 1 if kind == "self" else None]))
    del theirs[0]
    own = sum((by_line(run, kind) for run in runs), Counter[int]())
    whole = sum(run[0]["total"] for run in runs)

    def percents(line: int) -> tuple[float, float]:
        return 100 * theirs[line] / len(stacks), 100 * own[line] / whole

    top = {line for counts in (theirs, own) for line, _ in counts.most_common(TOP)}
    line = max(top, key=lambda it: abs(percents(it)[0] - percents(it)[1]))
    expected, share = percents(line)
    name = next((it["name"] for it in runs[0] if it["line"] == line), f"line {line}")
    measure = f"Top {TOP} functions by {kind}, at the widest gap to `--cpu-prof`: {name}"
    return measure, f"{expected:.1f}%", f"{share:.1f}%", abs(expected - share) <= MOST_POINTS


def by_line(run: list[Function], kind: str) -> Counter[int]:
    """Functions that share a line count as one. The outer one calls the others."""
    weights = Counter[int]()
    for function in run:
        line, weight = function["line"], function[kind]
        weights[line] = weights[line] + weight if kind == "self" else max(weights[line], weight)
    return weights


def named(names: dict[str, list[str]], ours: list[Function]) -> tuple[str, str, str, bool]:
    def is_right(function: Function) -> bool:
        declared = names.get(str(function["line"]), [])
        return function["name"] in declared or function["name"].rpartition(".")[2] in declared

    right = sum(map(is_right, ours))
    holds = len(ours) > TOP and 100 * right / len(ours) >= LEAST_NAMED_PERCENT
    return "Functions with their original name", str(len(ours)), str(right), holds
