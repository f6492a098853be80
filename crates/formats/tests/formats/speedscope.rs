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
    check(
        SAMPLED,
        expect![[r#"
            speedscope: time (nanoseconds), samples (samples)
            by time, from Some(1000000000)
            Written by: py-spy@0.4
            Product: job
            thread -/- "main" in ""
              0 []
              5000 [5000000.0, 1.0] run {job.py:0, line 3, Python} > fib {job.py:0, line 8, Python}
              15000 [10000000.0, 1.0] run {job.py:0, line 3, Python} > fib {job.py:0, line 9, Python}
              20000 [5000000.0, 1.0]
              25000 [5000000.0, 1.0] run {job.py:0, line 3, Python} > fib {job.py:0, line 8, Python}
              26000 [1000000.0, 1.0] run {job.py:0, line 3, Python} > [unknown] {unnamed}
            thread -/- "helper" in ""
              0 []
              2000 [2000000.0, 1.0] (anonymous) {a.js:4:1, JavaScript}
            warning missing_nodes 1
        "#]],
    );
}

#[test]
fn events_become_slices() {
    check(
        EVENTED,
        expect![[r#"
        speedscope: slices (nanoseconds)
        by slices, from Some(0)
        thread -/- "ui" in ""
          User 0..9 a
          User 10..12 c
          User 1.5..7 a > b
          User 3..7 a > b > c
        warning stray_slice_ends 1
        warning unfinished_slices 1
    "#]],
    );
}

#[test]
fn events_in_bytes_are_never_time() {
    check(
        &EVENTED.replace("microseconds", "bytes"),
        expect![[r#"
        speedscope: bytes (bytes)
        by bytes, from None
        thread -/- "ui" in ""
          0 [1.5] a
          0 [0.5] a > b
          0 [1.0] a > b
          0 [4.0] a > b > c
          0 [2.0] a
          0 [2.0] c
        warning stray_slice_ends 1
        warning unfinished_slices 1
    "#]],
    );
}

#[test]
fn each_kind_of_unit_is_a_metric_and_the_active_one_the_default() {
    let file = SAMPLED.replace("milliseconds", "none").replace("[2]", "[2.25]");
    check(
        &file.replace(r#"Index": null"#, r#"Index": 1"#),
        expect![[r#"
            speedscope: weight (count), time (nanoseconds), samples (samples)
            by weight, from None
            Written by: py-spy@0.4
            Product: job
            thread -/- "main" in ""
              0 [5000000.0, 1.0] run {job.py:0, line 3, Python} > fib {job.py:0, line 8, Python}
              0 [10000000.0, 1.0] run {job.py:0, line 3, Python} > fib {job.py:0, line 9, Python}
              0 [5000000.0, 1.0]
              0 [5000000.0, 1.0] run {job.py:0, line 3, Python} > fib {job.py:0, line 8, Python}
              0 [1000000.0, 1.0] run {job.py:0, line 3, Python} > [unknown] {unnamed}
            thread -/- "helper" in ""
              0 [2.25, 1.0] (anonymous) {a.js:4:1, JavaScript}
            warning missing_nodes 1
        "#]],
    );
}

#[test]
fn events_beside_samples_count_in_the_same_metric() {
    let sampled = r#"}, {"unit": "microseconds", "samples": [[0]], "weights": [4]}]}"#;
    check(
        &format!("{}{sampled}", EVENTED.strip_suffix("}]}").unwrap()),
        expect![[r#"
        speedscope: time (nanoseconds), samples (samples), slices (nanoseconds)
        by time, from Some(0)
        thread -/- "ui" in ""
          1.5 [1500.0] a
          2 [500.0] a > b
          3 [1000.0] a > b
          7 [4000.0] a > b > c
          9 [2000.0] a
          12 [2000.0] c
          User 0..9 a
          User 10..12 c
          User 1.5..7 a > b
          User 3..7 a > b > c
        thread -/- "" in ""
          0 []
          4 [4000.0, 1.0] a
        warning stray_slice_ends 1
        warning unfinished_slices 1
    "#]],
    );
}

#[test]
fn a_cut_off_file_needs_its_frames() {
    assert!(outcome(&SAMPLED.as_bytes()[..300]).starts_with("the file is cut off"));
    let kept = outcome(&EVENTED.as_bytes()[..EVENTED.len() - 20]);
    assert!(kept.contains("User 0..9 a") && kept.contains("warning cut_off"), "{kept}");
}

#[test]
fn calls_out_of_order_and_pyinstruments_own_time() {
    let events = [
        ("O", 0, 0),
        ("O", 1, 5),
        ("O", 3, 5),
        ("C", 3, 7),
        ("C", 1, 8),
        ("O", 2, 1),
        ("C", 2, 5),
        ("C", 0, 9),
    ];
    let events = events
        .map(|(edge, frame, at)| format!(r#"{{"type": "{edge}", "frame": {frame}, "at": {at}}}"#));
    let file = r#"{"profiles": [{"unit": "microseconds", "events": [EVENTS]}], "shared": {"frames":
        [{"name": "main"}, {"name": "late"}, {"name": "early"}, {"name": "[self]", "file": null}]}}"#;
    check(
        &file.replace("EVENTS", &events.join(",")),
        expect![[r#"
        speedscope: slices (nanoseconds)
        by slices, from Some(0)
        thread -/- "" in ""
          User 0..9 main
          User 1..5 main > early
          User 5..8 main > late
    "#]],
    );
}
