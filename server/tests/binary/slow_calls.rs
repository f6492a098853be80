//! `--time-calls`, `--dump-over` and `--slower-than`.

use crate::sandbox::{Sandbox, each, number};

#[test]
fn a_ring_is_saved_around_a_slow_call_and_the_report_names_its_cause() {
    let sandbox = Sandbox::new();
    sandbox.compile("requests");
    sandbox.write("ring-slow-1.flamewatch", "mine");
    let options = "--entries 5000 --time-calls handle_request --dump-over 29";
    let outcome =
        sandbox.run(&format!("record --no-ui -o ring.flamewatch {options} -- ./requests 300"));
    if ["no hardware", "x86-64"].iter().any(|cause| outcome.stderr.contains(cause)) {
        return eprintln!("Skipped: {}", outcome.stderr);
    }
    outcome.exited(0, "Saved the ring to ring-slow-2.flamewatch");
    assert_eq!(sandbox.read("ring-slow-1.flamewatch"), "mine");
    let first = sandbox.report("ring-slow-2.flamewatch --slices");
    assert!(number(&first["slice_names"][0]["max"]) > 29e6);

    let slow = sandbox.report("ring.flamewatch --transform within=handle_request --slower-than 29");
    assert_eq!((&slow["metric"], &slow["durations"]["count"]), (&"wall".into(), &300.into()));
    assert!(number(&slow["durations"]["slow"]["count"]) >= 12.0);
    let causes = each(&slow["durations"]["slow"]["functions"], "name");
    assert!(causes.iter().any(|name| *name == "flush_journal"), "{causes:?}");
    sandbox.run("report ring.flamewatch --function handle_request").succeeded();
    sandbox.run("report ring.flamewatch --slower-than 29").exited(1, "within=NAME");
    sandbox.run("record --no-ui --dump-over 29 -- true").exited(2, "--entries");
}
