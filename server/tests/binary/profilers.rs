//! Profiles made afresh by Go, the JVM, Python, valgrind and Node.js, beside those tools' own reports.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use crate::heap_tools::{figure, run};
use crate::sandbox::{Outcome, Sandbox, number};

/// By function, without zeros.
type Figures = BTreeMap<String, u64>;

fn sums(rows: impl IntoIterator<Item = (String, u64)>) -> Figures {
    let mut sums = Figures::new();
    for (name, value) in rows.into_iter().filter(|&(_, value)| value > 0) {
        *sums.entry(name).or_default() += value;
    }
    sums
}

fn ours(report: &Value, column: &str) -> Figures {
    let functions = report["functions"].as_array().unwrap().iter();
    sums(functions.map(|it| (it["name"].as_str().unwrap().into(), it[column].as_u64().unwrap())))
}

/// Runs as whoever runs the tests, so that their build cache serves.
struct Go<'a>(&'a Sandbox, String);

impl<'a> Go<'a> {
    fn find(sandbox: &'a Sandbox) -> Option<Self> {
        let program = std::env::var("FLAMEWATCH_TEST_GO").unwrap_or("go".into());
        if Command::new(&program).arg("version").output().is_err() {
            let reason = "this test needs go, on PATH or named by FLAMEWATCH_TEST_GO";
            assert!(std::env::var("CI").as_deref() != Ok("true"), "{reason}");
            eprintln!("skipped: {reason}");
            return None;
        }
        Some(Self(sandbox, program))
    }

    fn run(&self, arguments: &str) -> String {
        let mut go = Command::new(&self.1);
        go.args(arguments.split_whitespace()).current_dir(self.0.path("")).env("CGO_ENABLED", "0");
        Outcome::of(go.env("PPROF_TMPDIR", self.0.path(""))).succeeded()
    }

    /// Self and total weights.
    fn top(&self, arguments: &str) -> [Figures; 2] {
        let text =
            self.run(&format!("tool pprof -top -nodefraction=0 -nodecount=99999 {arguments}"));
        let rows = text.lines().skip_while(|line| !line.contains("flat%")).skip(1);
        let rows: Vec<Vec<&str>> = rows.map(|line| line.split_whitespace().collect()).collect();
        [0, 3].map(|column| {
            sums(rows.iter().map(|words| {
                let name =
                    words[5..].join(" ").replace(" (inline)", "").replace(" (partial-inline)", "");
                (name, words[column].trim_end_matches(char::is_alphabetic).parse().unwrap())
            }))
        })
    }
}

#[test]
fn go_profiles_and_their_exports_agree_with_pprof() {
    let sandbox = Sandbox::new();
    let Some(go) = Go::find(&sandbox) else { return };
    sandbox.write("shop.go", include_str!("profiled/shop.go"));
    go.run("build shop.go");
    run(&sandbox, &["./shop"]);
    let cases = [
        ("cpu", "cpu", "nanoseconds", "-unit=ns", "", "main.compute"),
        ("cpu", "samples", "samples", "-tagfocus=stage=pay", "--tag stage=pay", "main.compute"),
        ("heap", "inuse_space", "bytes", "-unit=B", "", "main.hoard"),
        (
            "heap",
            "alloc_objects",
            "objects",
            "-tagfocus=bytes=16384B",
            "--tag bytes=16384",
            "main.hoard",
        ),
    ];
    for (file, metric, unit, their_options, our_options, function) in cases {
        let options = format!("-sample_index={metric} {their_options}");
        let theirs = go.top(&format!("{options} {file}.pb.gz"));
        assert!(theirs[1].contains_key(function), "{theirs:?}");
        sandbox.run(&format!("convert {file}.pb.gz -o copy.pb.gz")).succeeded();
        assert_eq!(go.top(&format!("{options} copy.pb.gz")), theirs, "{metric} of the export");
        for file in [file, "copy"] {
            let report = sandbox.report(&format!("{file}.pb.gz --metric {metric} {our_options}"));
            assert_eq!(report["unit"], unit);
            assert_eq!(["self", "total"].map(|it| ours(&report, it)), theirs, "{metric} of {file}");
        }
    }
    let text = sandbox.run("report heap.pb.gz").succeeded();
    assert!(text.contains("Metric: inuse_space") && text.contains(" KiB"), "{text}");

    sandbox.run("convert perf.txt -o perf.pb.gz").succeeded();
    let report = sandbox.report("perf.txt");
    assert_eq!(go.top("perf.pb.gz"), ["self", "total"].map(|column| ours(&report, column)));
}

#[test]
fn bare_addresses_in_pprof_are_named_from_the_binary() {
    let sandbox = Sandbox::new();
    let Some(go) = Go::find(&sandbox) else { return };
    // It writes gperftools' text profile, which has only addresses and mappings.
    let program = r#"#include <stdio.h>
        void hoard(void) {}
        int main(void) {
            printf("heap profile: 1: 64 [1: 64] @ heapprofile\n1: 64 [1: 64] @ %p %p\n", hoard + 2, main + 2);
            puts("\nMAPPED_LIBRARIES:");
            FILE *maps = fopen("/proc/self/maps", "r");
            for (int c; (c = getc(maps)) != EOF;) putchar(c);
        }"#;
    sandbox.write("app.c", program);
    // This linker puts code at addresses that differ from its offsets in the file.
    run(&sandbox, &["cc", "-g", "-fuse-ld=lld", "app.c", "-o", "app"]);
    sandbox.write("heap.txt", &run(&sandbox, &["./app"]).stdout);
    go.run("tool pprof -symbolize=none -proto -output=bare.pb.gz heap.txt");
    assert!(ours(&sandbox.report("bare.pb.gz"), "total").keys().all(|name| name.starts_with("0x")));
    sandbox.run("convert bare.pb.gz -o copy.pb.gz").succeeded();
    for file in ["bare", "copy"] {
        let report = sandbox.report(&format!("{file}.pb.gz --symbol-dir ."));
        assert_eq!(ours(&report, "total"), [("hoard".into(), 64), ("main".into(), 64)].into());
    }
}

#[test]
fn a_flight_recording_agrees_with_jfr_print() {
    let sandbox = Sandbox::new();
    sandbox.write("Shop.java", include_str!("profiled/Shop.java"));
    run(&sandbox, &["javac", "-encoding", "UTF-8", "Shop.java"]);
    run(&sandbox, &["env", "HIDDEN=open-sesame", "java", "-XX:-UsePerfData", "-Xmx64m", "Shop"]);
    let file = std::fs::read(sandbox.path("shop.jfr")).unwrap();
    assert!(file.windows(4).filter(|bytes| bytes == b"FLR\0").count() > 1, "only one chunk");
    let print =
        ["jfr", "-J-Dfile.encoding=UTF-8", "print", "--json", "--stack-depth", "1", "shop.jfr"];
    let printed = run(&sandbox, &print).json();
    let events = |kind: &'static str| {
        let all = printed["recording"]["events"].as_array().unwrap().iter();
        all.filter(move |event| event["type"] == kind).map(|event| &event["values"])
    };
    let theirs = |kind, weigh: fn(&Value) -> u64| {
        sums(events(kind).filter_map(|event| {
            let method = &event["stackTrace"]["frames"][0]["method"];
            let class = method["type"]["name"].as_str()?.replace('/', ".");
            // A generated class goes by its name without the number and address of this run.
            let lambda = class.find("$$Lambda").map(|at| at + "$$Lambda".len());
            let class = &class[..lambda.or(class.find("+0x")).unwrap_or(class.len())];
            Some((format!("{class}.{}", method["name"].as_str()?), weigh(event)))
        }))
    };
    let cases = [
        ("samples", "samples", theirs("jdk.ExecutionSample", |_| 1), "Shop.compute"),
        (
            "sampled_objects",
            "objects",
            theirs("jdk.ObjectAllocationSample", |_| 1),
            "Shop.allocate",
        ),
        ("contentions", "contentions", theirs("jdk.JavaMonitorEnter", |_| 1), "Shop.queue"),
    ];
    for (metric, unit, theirs, function) in cases {
        let report = sandbox.report(&format!("shop.jfr --metric {metric}"));
        assert!(theirs.contains_key(function), "{theirs:?}");
        assert_eq!((ours(&report, "self"), &report["unit"]), (theirs, &unit.into()));
    }

    // The JVM adds the gigabyte from before the recording to the first sample.
    let theirs = theirs("jdk.ObjectAllocationSample", |event| event["weight"].as_u64().unwrap());
    let allocated = number(&sandbox.report("shop.jfr --metric alloc_space")["weight"]);
    let before = theirs.values().sum::<u64>() as f64 - allocated;
    assert!((0.99e9..1.1e9).contains(&before) && allocated > 1e7, "{before}, and {allocated}");

    let waits =
        events("jdk.JavaMonitorEnter").filter(|it| it["eventThread"]["javaName"] == "customer é");
    let seconds = |text: &str| text.trim_matches(char::is_alphabetic).parse::<f64>().unwrap();
    let waited: f64 = waits.map(|event| seconds(event["duration"].as_str().unwrap())).sum();
    let report = sandbox.report("shop.jfr --metric lock_wait --thread é");
    assert!(waited > 0.0 && (number(&report["weight"]) / 1e9 - waited).abs() < 1e-6, "{waited}");
    let collector = sandbox.report("shop.jfr --thread Garbage");
    let counts = ["jdk.GCPhasePause", "jdk.GarbageCollection"].map(|kind| events(kind).count());
    assert!(counts[0] >= 2);
    assert_eq!(["slices", "async_slices"].map(|key| number(&collector[key]) as usize), counts);

    assert!(printed.to_string().contains("open-sesame"));
    sandbox.run("convert shop.jfr -o shop.trace.json").succeeded();
    assert!(!sandbox.read("shop.trace.json").contains("open-sesame"));
}

#[test]
fn callgrind_agrees_with_callgrind_annotate_in_every_event() {
    let sandbox = Sandbox::new();
    let program = "volatile char memory[1 << 20];
        int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        void touch(int count) { for (int i = 0; i < count; i++) memory[i * 64]++; }
        void few(void) { touch(1000); }
        void many(void) { touch(9000); touch(3000); }
        int main(void) { few(); many(); return !fib(15); }";
    sandbox.write("app.c", program);
    run(&sandbox, &["cc", "app.c", "-o", "app"]);
    let options = "valgrind --tool=callgrind --callgrind-out-file=out --cache-sim=yes --branch-sim=yes \
                   --dump-instr=yes --collect-jumps=yes ./app";
    run(&sandbox, &Vec::from_iter(options.split_whitespace()));
    let file = sandbox.read("out");
    let events = file.lines().find_map(|line| line.strip_prefix("events: ")).unwrap();
    let events: Vec<&str> = events.split(' ').collect();
    let annotate = |inclusive| {
        let words = [
            "callgrind_annotate",
            "--threshold=100",
            "--auto=no",
            "--show-percs=no",
            inclusive,
            "out",
        ];
        run(&sandbox, &words).stdout
    };
    // A row is a cost for each event, and then `FILE:FUNCTION [OBJECT]`.
    let theirs = |text: &str, column: usize| {
        let rows = text.lines().skip_while(|line| !line.ends_with("file:function")).skip(2);
        sums(rows.take_while(|line| !line.is_empty()).map(|line| {
            let words: Vec<&str> = line.split_whitespace().collect();
            let place = words[events.len()..].join(" ");
            let name = place.split_once(':').unwrap().1.split(" [").next().unwrap();
            let cost = words[column].replace(',', "").replace('.', "0").parse().unwrap();
            // A compiler's copy of a function counts as that function.
            let copy = [".constprop.", ".isra.", ".part."].map(|mark| name.find(mark));
            let name = &name[..copy.into_iter().flatten().min().unwrap_or(name.len())];
            (name.trim_end_matches("'2").into(), cost)
        }))
    };
    let (own, inclusive) = (annotate("--inclusive=no"), annotate("--inclusive=yes"));
    for (column, event) in events.iter().enumerate() {
        let report = sandbox.report(&format!("out --metric {event}"));
        assert_eq!(ours(&report, "self"), theirs(&own, column), "{event}");
        assert_eq!(report["samples"], 0);
    }
    let (report, totals) = (sandbox.report("out"), theirs(&inclusive, 0));
    assert!(events.len() == 13 && totals["many"] > 10 * totals["few"]);
    for name in ["few", "many", "main"] {
        // Each of their lines is rounded.
        let total = figure(&report, name, "total");
        assert!((total - totals[name] as f64).abs() < 20.0, "{name}: {total} in {inclusive}");
    }
    assert_eq!(figure(&sandbox.report("out --metric calls"), "fib", "self"), 1973.0);
    let text = sandbox.run("report out").succeeded();
    assert!(text.contains("Total (estimated)") && text.contains("The call tree is estimated"));
}

#[test]
fn a_cpu_profile_agrees_with_node() {
    let sandbox = Sandbox::new();
    let program =
        "function spin() { let sum = 0; for (let i = 0; i < 1e8; i++) sum += i % 7; return sum; }
        spin();";
    sandbox.write("spin.js", program);
    run(&sandbox, &["node", "--cpu-prof", "--cpu-prof-name=out", "spin.js"]);
    // Node has no report, so it names the samples of its own file.
    let names = "const { nodes, samples } = JSON.parse(fs.readFileSync('out'));
        const names = new Map(nodes.map(it => [it.id, it.callFrame.functionName || '(anonymous)']));
        JSON.stringify(samples.map(id => names.get(id)).filter(name => name !== '(root)'))";
    let names: Vec<String> =
        serde_json::from_value(run(&sandbox, &["node", "-p", names]).json()).unwrap();
    let theirs = sums(names.into_iter().map(|name| (name, 1)));
    assert!(theirs.contains_key("spin"), "{theirs:?}");
    assert_eq!(ours(&sandbox.report("out --metric samples"), "self"), theirs);
}

#[test]
fn cprofile_agrees_with_pstats() {
    let sandbox = Sandbox::new();
    let program = "import argparse, json
def fib(n: int) -> int: return n if n < 2 else fib(n - 1) + fib(n - 2)
def größe() -> str: return json.dumps([fib(15)] * 1000)
größe()";
    sandbox.write("shop.py", program);
    run(&sandbox, &["/usr/bin/python3", "-m", "cProfile", "-o", "out", "shop.py"]);
    let rows = "import json, pstats, re
rows = pstats.Stats('out').stats.items()
print(json.dumps([[re.sub(' at 0x[0-9a-f]+', '', key[2]), it[1], round(it[2] * 1e9)] for key, it in rows]))";
    let rows: Vec<(String, u64, u64)> =
        serde_json::from_value(run(&sandbox, &["/usr/bin/python3", "-c", rows]).json()).unwrap();
    let calls = ours(&sandbox.report("out --metric calls"), "self");
    assert_eq!(calls, sums(rows.iter().map(|row| (row.0.clone(), row.1))));
    assert_eq!((calls["fib"], calls["größe"]), (1973, 1));
    let report = sandbox.report("out");
    assert_eq!(ours(&report, "self"), sums(rows.iter().map(|row| (row.0.clone(), row.2))));
    let functions = report["functions"].as_array().unwrap().iter();
    let script = functions.filter(|it| it["file"] == "shop.py").map(|it| number(&it["total"]));
    assert!(script.fold(0.0, f64::max) > 0.9 * number(&report["weight"]), "{report}");
    assert_eq!((&report["unit"], &report["samples"]), (&"nanoseconds".into(), &0.into()));
}
