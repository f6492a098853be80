use expect_test::expect;
use flamewatch_formats::import;

use crate::check::check;

pub const FLAT: &str = r#"{"nodes": [
{"id": 1, "callFrame": {"functionName": "(root)"}, "children": [2, 3], "hitCount": 9},
{"id": 2, "callFrame": {"functionName": "(idle)"}},
{"id": 3, "callFrame": {"functionName": "größe", "url": "a.js", "lineNumber": 4}, "children": [4]},
{"id": 4, "callFrame": {"functionName": "(garbage collector)"}}],
"startTime": 1000, "samples": [2, 4, 99], "timeDeltas": [1, 2, 3]}"#;

#[test]
fn flat_nodes() {
    check(
        FLAT,
        expect![[r#"
        cpuprofile: samples (samples)
        by samples, from Some(1001000)
        thread -/- "JavaScript" in ""
          0 [1.0] (idle) #Idle {Label}
          2 [1.0] größe {a.js:5, JavaScript} > (garbage collector) #GC / CC {Label}
          5 [1.0] [unknown] {unnamed}
        warning missing_nodes 1
    "#]],
    );
}

#[test]
fn old_nested_nodes() {
    let file = r#"{"head": {"children": [
  {"functionName": "a", "id": 2, "children": [{"functionName": "b", "url": "a.js", "lineNumber": 5, "id": 3, "children": []}]},
  {"functionName": "c", "id": 4}], "functionName": "(root)", "id": 1},
"startTime": 7, "samples": [3, 4], "timestamps": [7000010, 7000020]}"#;
    check(
        file,
        expect![[r#"
        cpuprofile: samples (samples)
        by samples, from Some(7000010000)
        thread -/- "JavaScript" in ""
          0 [1.0] a {JavaScript} > b {a.js:5, JavaScript}
          10 [1.0] c {JavaScript}
    "#]],
    );
}

#[test]
fn a_cycle_ends_and_hits_stand_in_for_samples() {
    let file = r#"{"nodes": [{"id": 1, "callFrame": {"functionName": "a"}, "children": [2]},
{"id": 2, "callFrame": {"functionName": "b"}, "children": [1], "hitCount": 3}]}"#;
    check(
        file,
        expect![[r#"
        cpuprofile: samples (samples)
        by samples, from None
        thread -/- "JavaScript" in ""
          0 [3.0] a {JavaScript} > b {JavaScript}
        warning no_times 1
    "#]],
    );
}

#[test]
fn nesting_needs_no_stack() {
    let depth = 100_000;
    let (open, close) = (r#"{"functionName":"f","children":["#.repeat(depth), "]}".repeat(depth));
    let file = format!(r#"{{"head":{open}{{"functionName":"leaf","hitCount":1}}{close}}}"#);
    let profile = import(file.as_bytes()).unwrap();
    assert_eq!(profile.frames_of(profile.threads[0].samples.stacks().at(0)).count(), depth + 1);
}
