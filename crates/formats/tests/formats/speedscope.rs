use expect_test::expect;

use crate::check::{check, outcome};

pub const SAMPLED: &str = r#"{"name": "job", "exporter": "py-spy@0.4", "activeProfileIndex": null,
"profiles": [
 {"samples": [[0, 1], [0, 2], [], [0, 1], [ 0, 7 ]], "weights": [0.005, 0.01, 5e-3, 0.005, 0.001],
  "type": "sampled", "name": "main", "startValue": 1, "endValue": 2, "unit": "seconds"},
 {"type": "sampled", "name": "helper", "unit": "milliseconds", "startValue": 1000, "endValue": 1002,
  "weights": [2], "samples": [[3]]}],
"shared": {"frames": [{"name": "run", "file": "job.py", "line": 3, "col": null},
 {"name": "fib", "file": "job.py", "line": 8}, {"name": "fib", "file": "job.py", "line": 9},
 {"name": "", "file": "a.js", "line": 4, "col": 1}]}}"#;

pub const EVENTED: &str = r#"{"shared": {"frames": [{"name": "a"}, {"name": "b"}, {"name": "c"}]},
"profiles": [{"type": "evented", "name": "ui", "unit": "microseconds", "startValue": 0, "endValue": 12,
 "events": [{"type": "O", "frame": 0, "at": 0}, {"type": "O", "frame": 1, "at": 1.5},
  {"at": 2, "frame": 2, "type": "C"}, {"type": "O", "frame": 2, "at": 3}, {"type": "C", "frame": 1, "at": 7},
  {"type": "C", "frame": 0, "at": 9}, {"type": "O", "frame": 2, "at": 10}]}]}"#;

#[test]
fn sampled_profiles_in_different_units_share_a_timeline() {
    check(SAMPLED, expect![[]]);
}

#[test]
fn events_become_slices() {
    check(EVENTED, expect![[]]);
}

#[test]
fn events_in_bytes_are_never_time() {
    check(&EVENTED.replace("microseconds", "bytes"), expect![[]]);
}

#[test]
fn each_kind_of_unit_is_a_metric_and_the_active_one_the_default() {
    let file = SAMPLED.replace("milliseconds", "none").replace("[2]", "[2.25]");
    check(&file.replace(r#"Index": null"#, r#"Index": 1"#), expect![[]]);
}

#[test]
fn events_beside_samples_count_in_the_same_metric() {
    let sampled = r#"}, {"unit": "microseconds", "samples": [[0]], "weights": [4]}]}"#;
    check(&format!("{}{sampled}", EVENTED.strip_suffix("}]}").unwrap()), expect![[]]);
}

#[test]
fn a_cut_off_file_needs_its_frames() {
    assert!(outcome(&SAMPLED.as_bytes()[..300]).starts_with("the file is cut off"));
    let kept = outcome(&EVENTED.as_bytes()[..EVENTED.len() - 20]);
    assert!(kept.contains("User 0..9 a") && kept.contains("warning cut_off"), "{kept}");
}
