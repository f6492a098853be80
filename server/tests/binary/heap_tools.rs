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

#[test]
fn heaptrack_agrees_with_heaptrack_print_in_every_cost() {
    let sandbox = Sandbox::new();
    let program = r#"#include <cstdlib>
        #include <dlfcn.h>
        #include <unistd.h>
        extern "C" void churn(int count) { for (int i = 0; i < count; i++) delete[] new char[1000]; }
        extern "C" void leak() { for (int i = 0; i < 7; i++) malloc(64); }
        extern "C" void g_thread_self() { malloc(5); }
        extern "C" void swell() { void *all[50]; for (auto &it : all) it = malloc(9000); for (auto it : all) free(it); }
        int main() { leak(); g_thread_self(); dlopen("libresolv.so.2", RTLD_NOW); swell(); usleep(30000); churn(300); }"#;
    sandbox.write("heap.cpp", program);
    run(&sandbox, &["c++", "-w", "-g", "-fno-builtin", "heap.cpp", "-o", "heap"]);
    let said = run(&sandbox, &["heaptrack", "-o", "out", "./heap"]).stdout;
    // It is compressed with zstd if that is installed.
    let file = if said.contains("out.zst") { "out.zst" } else { "out.gz" };
    let report = |metric| sandbox.report(&format!("{file} --metric {metric}"));
    for metric in ["allocations", "temporary", "leaked", "peak"] {
        let print = ["heaptrack_print", "-F", "folded", "--flamegraph-cost-type", metric, file];
        run(&sandbox, &print);
        let folded = sandbox.read("folded");
        let theirs = |name: &str| -> f64 {
            let stacks = folded.lines().filter(|line| line.contains(name));
            stacks.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
        };
        let report = report(metric);
        assert_eq!(number(&report["weight"]), theirs(""), "{metric}");
        for name in ["churn", "leak", "g_thread_self", "swell"] {
            assert_eq!(
                figure(&report, name, "self"),
                theirs(&format!(";{name} (")),
                "{metric} {name}"
            );
        }
    }
    let cases = [
        ("allocated", "churn"),
        ("leaked", "leak"),
        ("peak", "swell"),
        ("suppressed", "g_thread_self"),
    ];
    let ours = cases.map(|(metric, name)| figure(&report(metric), name, "self"));
    assert_eq!(ours, [300_000.0, 448.0, 450_000.0, 5.0]);
}
