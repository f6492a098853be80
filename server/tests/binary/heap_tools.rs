//! Memory profiles made afresh by the real tools, beside those tools' own figures.

use serde_json::Value;

use crate::sandbox::{Outcome, Sandbox, number};

pub fn run(sandbox: &Sandbox, words: &[&str]) -> Outcome {
    let mut command = sandbox.program(words);
    let outcome = Outcome::of(command.env("PATH", std::env::var_os("PATH").unwrap()));
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    outcome
}

pub fn figure(report: &Value, name: &str, column: &str) -> f64 {
    let functions = report["functions"].as_array().unwrap().iter();
    functions.filter(|function| function["name"] == name).map(|it| number(&it[column])).sum()
}

#[test]
fn dhat_agrees_with_the_summary_that_valgrind_prints() {
    let sandbox = Sandbox::new();
    let program = "#include <stdlib.h>
        void churn(void) { for (int i = 0; i < 300; i++) free(malloc(1000)); }
        void leak(void) { for (int i = 0; i < 7; i++) *(volatile char *)malloc(64) = 1; }
        int main(void) { leak(); churn(); }";
    sandbox.write("heap.c", program);
    run(&sandbox, &["cc", "-g", "-fno-builtin", "heap.c", "-o", "heap"]);
    let said = run(&sandbox, &["valgrind", "--tool=dhat", "--dhat-out-file=out", "./heap"]).stderr;
    let rows: [(_, &[_]); 4] = [
        ("Total:", &["bytes", "objects"]),
        ("At t-gmax:", &["peak_bytes", "peak_objects"]),
        ("At t-end:", &["end_bytes", "end_objects"]),
        ("Writes:", &["written_bytes"]),
    ];
    for (heading, metrics) in rows {
        let line = said.lines().find_map(|line| line.split_once(heading)).unwrap().1;
        let theirs = line.split(' ').filter_map(|word| word.replace(',', "").parse::<f64>().ok());
        let weight = |name| number(&sandbox.report(&format!("out --metric {name}"))["weight"]);
        assert_eq!(metrics.iter().map(weight).collect::<Vec<_>>(), theirs.collect::<Vec<_>>());
    }
    let report = sandbox.report("out");
    assert_eq!((&report["unit"], &report["duration_ms"]), (&"bytes".into(), &Value::Null));
    assert_eq!(["churn", "leak"].map(|name| figure(&report, name, "total")), [300_000.0, 448.0]);
}

#[test]
fn a_v8_heap_profile_agrees_with_node() {
    let sandbox = Sandbox::new();
    let program = "function hoard() { const all = []; for (let i = 0; i < 1e5; i++) all.push({ i }); return all; }
        globalThis.kept = hoard();";
    sandbox.write("hoard.js", program);
    let flags = ["--heap-prof", "--heap-prof-name=out", "--heap-prof-interval=4096"];
    run(&sandbox, &[&["node"], &flags[..], &["hoard.js"]].concat());
    // Node has no report, so it adds up its own file.
    let sums = "const all = node => [node, ...node.children.flatMap(all)];
        const sum = nodes => nodes.reduce((sum, node) => sum + node.selfSize, 0);
        const nodes = all(JSON.parse(fs.readFileSync('out')).head);
        JSON.stringify([sum(nodes), sum(nodes.filter(it => it.callFrame.functionName === 'hoard'))])";
    let theirs = run(&sandbox, &["node", "-p", sums]).json();
    let report = sandbox.report("out");
    assert_eq!((&report["unit"], &report["duration_ms"]), (&"bytes".into(), &Value::Null));
    assert_eq!(report["weight"], theirs[0]);
    assert_eq!(figure(&report, "hoard", "self"), number(&theirs[1]));
    assert!(number(&theirs[1]) > 1e6, "{theirs}");
}
