//! Experiments, made afresh by gprofng and compared with what gprofng says of them.

use std::collections::HashMap;

use crate::perf_data::{warning, weight_of};
use crate::sandbox::{Sandbox, number};

fn collect(options: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("phases.c", include_str!("phases.c"));
    sandbox.shell("cc -O1 -g phases.c -o phases -lgp-collectorAPI -L/usr/lib/$(cc -dumpmachine)/gprofng -Wl,-rpath,/usr/lib/$(cc -dumpmachine)/gprofng");
    sandbox.shell(&format!("gprofng collect app -p hi {options} -O run.er ./phases '<&>'"));
    sandbox
}

/// Each function's figure for one of gprofng's metrics.
fn gprofng_says(sandbox: &Sandbox, metric: &str) -> HashMap<String, f64> {
    let text =
        sandbox.shell(&format!("gprofng display text -metrics {metric}:name -functions run.er"));
    let row = |line: &str| {
        let (figure, name) = line.trim().split_once(' ')?;
        Some((name.trim().into(), figure.parse().ok()?))
    };
    text.lines().filter_map(row).collect()
}

#[test]
fn times_and_sample_points_agree_with_gprofng() {
    let sandbox = collect("");
    // The experiment has a copy.
    sandbox.shell("rm phases");
    let report = sandbox.report("run.er --metric cpu");
    assert_eq!(report["format"], "gprofng");
    sandbox.shell("mkdir runs; cp -r run.er runs");
    assert_eq!(sandbox.run("diff run.er runs --json").json()["change"], 0.0);
    for (metric, column) in [("e.totalcpu", "self"), ("i.totalcpu", "total")] {
        let seconds = gprofng_says(&sandbox, metric);
        assert!(
            seconds["spin"] > 0.0
                && (seconds["<Total>"] - number(&report["weight"]) / 1e9).abs() < 6e-4
        );
        for function in ["spin", "in_parent", "in_child", "main"] {
            let (ours, theirs) =
                (weight_of(&report, function, column) / 1e9, seconds.get(function));
            assert!(
                (ours - theirs.unwrap_or(&0.0)).abs() < 6e-4,
                "{function}: {ours}, not {theirs:?}"
            );
        }
    }
    let logs = sandbox.shell("cat run.er/log.xml run.er/*.er/log.xml");
    assert_eq!(report["markers"], logs.matches("kind=\"sample\"").count());
    assert!(sandbox.run("convert run.er --to chrome -o -").succeeded().contains("\"halfway\""));

    sandbox.shell("tar czf run.tgz run.er; cd run.er; zip -qr ../bare.zip .");
    for archive in ["run.tgz", "bare.zip"] {
        assert_eq!(sandbox.report(&format!("{archive} --metric cpu")), report);
    }

    assert_eq!(warning(&report, "cut_off"), None);
    sandbox.shell("truncate -s 1001 run.er/profile");
    assert!(warning(&sandbox.report("run.er"), "cut_off").is_some());
    sandbox.run("report run.er/log.xml").exited(1, "whole folder");
}

#[test]
fn a_heap_trace_agrees_with_gprofng() {
    let sandbox = collect("-H on");
    for (theirs, ours) in [
        ("i.heapallocbytes", "allocated"),
        ("i.heapleakbytes", "leaked"),
        ("i.heapalloccnt", "allocations"),
    ] {
        let report = sandbox.report(&format!("run.er --metric {ours}"));
        assert_eq!(
            weight_of(&report, "allocate", "total"),
            gprofng_says(&sandbox, theirs)["allocate"],
            "{ours}"
        );
    }
}

#[test]
fn without_copies_only_an_unchanged_binary_gives_names() {
    let sandbox = collect("-a off");
    let named = sandbox.report("run.er");
    assert!(weight_of(&named, "spin", "self") > 0.0);
    sandbox.shell("mkdir kept; cp phases kept; touch -d '1 minute' phases");
    let unnamed = sandbox.report("run.er");
    assert!(warning(&unnamed, "missing_binaries").unwrap().contains("phases"));
    assert!(weight_of(&unnamed, "spin", "self") == 0.0 && unnamed["samples"] == named["samples"]);
    assert_eq!(sandbox.report("run.er --symbol-dir kept"), named);
}
