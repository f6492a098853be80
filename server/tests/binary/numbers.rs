//! An ordinary user's default recording on machines and programs that once gave no samples.

use serde_json::Value;

use crate::perf_data::{warning, weight_of};
use crate::sandbox::{Outcome, Sandbox, number, wait_for};

fn with_numbers() -> Sandbox {
    let sandbox = Sandbox::new();
    let source = include_str!("../../../crates/recorder/tests/recording/programs/numbers.c");
    sandbox.write("numbers.c", source);
    sandbox.shell("cc -O2 -g -pthread numbers.c -o numbers");
    sandbox
}

/// The program computes for 200 ms, in a recorder that `prefix` starts.
fn record_under(prefix: &str) -> Value {
    let sandbox = with_numbers();
    let record = "record --no-ui -o out -- taskset -c $(($(nproc) - 1)) ./numbers kernel 0";
    sandbox.shell(&format!("echo 0 > online; {prefix} {} {record}", sandbox.binary.display()));
    sandbox.report("out --metric cpu")
}

#[track_caller]
fn assert_is_whole(report: &Value) {
    assert!((180e6..220e6).contains(&weight_of(report, "compute", "total")), "{report}");
    assert!(number(&report["duration_ms"]) < 60_000.0, "{report}");
}

#[test]
fn the_gate_fails_a_program_that_got_slower_in_the_kernel() {
    let sandbox = with_numbers();
    sandbox.run("record --no-ui -o before -- ./numbers kernel 200").succeeded();
    sandbox.run("record --no-ui -o after -- ./numbers kernel 800").succeeded();
    assert_eq!(sandbox.run("diff --fail-above 3 before after").code, Some(3));
    let cure = warning(&sandbox.report("after"), "hidden_kernel_callers").map(str::to_owned);
    assert!(cure.unwrap().contains("--sampler ptrace"));
}

#[test]
fn a_time_namespace_changes_no_time() {
    assert_is_whole(&record_under("unshare --map-root-user --time --monotonic 5000 --fork"));
}

#[test]
fn a_cpu_that_a_container_hides_is_sampled() {
    let hide = "mount --bind online /sys/devices/system/cpu/online; exec \"$@\"";
    assert_is_whole(&record_under(&format!("unshare --map-root-user --mount sh -ec '{hide}' -")));
}

#[test]
fn attaching_to_ten_thousand_threads_works_with_few_descriptors() {
    let sandbox = with_numbers();
    let target = sandbox.spawn("pool", &mut sandbox.program(&["./numbers", "pool", "10000"]));
    wait_for("the threads", || sandbox.path("ready").exists().then_some(()));
    let record = format!("record --no-ui -o out --duration 3 --pid {}", target.pid());
    Outcome::of(&mut sandbox.limited("-n 1024", &record)).succeeded();
    let report = sandbox.report("out");
    assert!(warning(&report, "ptrace_sampler").unwrap().contains("file descriptors"));
    assert!(weight_of(&report, "compute", "total") > 0.5 * number(&report["weight"]), "{report}");
}
