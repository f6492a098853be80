use expect_test::expect;
use flamewatch_formats::import;
use flamewatch_profile::{Lane, Profile};

use crate::check::check;

pub const EVERY_PHASE: &str = r#"{"metadata": {"product-version": "Chrome/1"}, "traceEvents": [
{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "Renderer"}},
{"ph": "M", "pid": 1, "name": "process_labels", "args": {"labels": "Inbox"}},
{"ph": "M", "pid": 1, "tid": 1, "name": "thread_name", "args": {"name": "main"}},
{"ph": "M", "pid": 1, "tid": 2, "name": "thread_name", "args": {"name": "worker"}},
{"ph": "M", "pid": 1, "tid": 2, "name": "thread_sort_index", "args": {"sort_index": -1}},
{"ph": "E", "pid": 1, "tid": 1, "ts": 20, "args": {"b": 2}},
{"ph": "B", "pid": 1, "tid": 1, "ts": 0, "name": "task", "cat": "top", "args": {"a": 1}},
{"ph": "X", "pid": 1, "tid": 1, "ts": "1.001", "dur": 2.5, "name": "post", "bind_id": "0x1", "flow_out": true},
{"ph": "X", "pid": 1, "tid": 2, "ts": 8, "dur": 1, "name": "run", "bind_id": "0x1", "flow_in": true},
{"ph": "X", "pid": 1, "tid": 2, "ts": 15, "name": "open"},
{"ph": "s", "pid": 1, "tid": 1, "ts": 10, "name": "send", "id": 4},
{"ph": "f", "pid": 1, "tid": 2, "ts": 12, "name": "send", "id": 4},
{"ph": "b", "pid": 1, "tid": 1, "ts": 2, "name": "fetch", "id2": {"local": "0x1"}},
{"ph": "b", "pid": 1, "tid": 1, "ts": 3, "name": "dns", "id2": {"local": "0x1"}},
{"ph": "n", "pid": 1, "tid": 1, "ts": 4, "name": "retry", "id2": {"local": "0x1"}},
{"ph": "e", "pid": 1, "tid": 2, "ts": 5, "name": "dns", "id2": {"local": "0x1"}},
{"ph": "e", "pid": 1, "tid": 2, "ts": 9, "name": "fetch", "id2": {"local": "0x1"}},
{"ph": "S", "pid": 1, "tid": 1, "ts": 4, "name": "load", "id": 1},
{"ph": "T", "pid": 1, "tid": 1, "ts": 5, "name": "load", "id": 1, "args": {"step": "body"}},
{"ph": "F", "pid": 2, "tid": 9, "ts": 6, "name": "load", "id": 1},
{"ph": "N", "pid": 1, "tid": 1, "ts": 7, "name": "Layer", "id": 1},
{"ph": "C", "pid": 1, "ts": 1, "name": "heap", "args": {"used": 1, "free": "9.5"}},
{"ph": "P", "pid": 1, "tid": 3, "ts": 19, "name": "ProfileChunk", "id": "0x1", "args": {"data": {
  "cpuProfile": {"nodes": [{"id": 1, "callFrame": {"functionName": "(root)"}},
    {"id": 2, "parent": 1, "callFrame": {"functionName": "", "url": "a.js", "lineNumber": 0}}], "samples": [2, 2]},
  "timeDeltas": [5, -2]}}},
{"ph": "P", "pid": 1, "tid": 1, "ts": 1, "name": "Profile", "id": "0x1", "args": {"data": {"startTime": 1}}}
]}"#;

#[test]
fn every_kind_of_event() {
    check(
        EVERY_PHASE,
        expect![[r#"
        chrome-trace: samples (samples), slices (nanoseconds)
        by samples, from Some(0)
        Product: Chrome/1
        thread 1/2 "worker" in "Renderer (Inbox)"
          User 8..9 run
          User 15..20+ open
        thread 1/1 "main" in "Renderer (Inbox)"
          4 [1.0] (anonymous) {a.js:1, JavaScript}
          6 [1.0] (anonymous) {a.js:1, JavaScript}
          User 0..20 task #top {"a": 1,"b": 2}
          User 1.001..3.501 task #top > post
          Async 2..9 fetch
          Async 3..5 fetch > dns
          Async 4..6 load
          Marker 4 retry
          Marker 5 load step {"step": "body"}
          Marker 7 Layer created
        counter "heap free" "" [(1.0, 9.5)]
        counter "heap used" "" [(1.0, 1.0)]
        flow post from main at 1.001 to worker at 8
        flow send from main at 10 to worker at 15
        warning unfinished_slices 1
    "#]],
    );
}

#[test]
fn an_open_array_is_whole_and_ids_may_be_names() {
    let file = r#"
[{"ph": "X", "pid": "GPU", "tid": "stream 7", "ts": 1700000000000000.001, "dur": 0.002, "name": "gemm"},
{"ph": "i", "pid": 1, "tid": 18446744073709551615, "ts": 1700000000000001, "name": "tick"},
"#;
    check(
        file,
        expect![[r#"
            chrome-trace: slices (nanoseconds)
            by slices, from Some(1700000000000000001)
            thread -/- "stream 7" in "GPU"
              User 0..0.002 gemm
            thread 1/- "18446744073709551615" in ""
              Marker 0.999 tick
        "#]],
    );
}

#[test]
fn senseless_events_are_counted_and_a_cut_keeps_the_rest() {
    let file = r#"[{"ph": "X", "ts": 0, "dur": 1, "name": "kept"}, 7, {"ph": "?", "ts": 0}, {"ph": "X", "name": "untimed"},
{"ph": "X", "ts": 1e30, "name": "late"}, {"ph": "i", "ts": 1, "name": 5}, {}, {"ph": "X", "ts": 2, "dur": 1."#;
    check(
        &file.replace('\n', " "),
        expect![[r#"
        chrome-trace: slices (nanoseconds)
        by slices, from Some(0)
        thread -/- "" in ""
          User 0..1 kept
        warning skipped_events 5
        warning cut_off 1
    "#]],
    );
}

#[test]
fn a_second_trace_in_one_file_is_not_dropped_silently() {
    let one = r#"[{"ph": "X", "ts": 0, "dur": 1, "name": "a"}]"#;
    check(
        &one.repeat(2),
        expect![[r#"
        chrome-trace: slices (nanoseconds)
        by slices, from Some(0)
        thread -/- "" in ""
          User 0..1 a
        warning trailing_text 1
    "#]],
    );
}

#[test]
fn samples_with_stack_frames_and_kernel_text() {
    let file = r#"{"samples": [{"tid": 5, "ts": 1, "sf": 2, "weight": 3}],
"stackFrames": {"1": {"name": "main", "category": "app"}, "2": {"name": "work", "parent": "1"}},
"systemTraceEvents": " app-5 [000] 0.000001: sys_read(fd: 3)\n app-5 [000] 0.000004: sys_read -> 0x10\n",
"traceEvents": [{"ph": "P", "pid": 4, "tid": 5, "ts": 2, "name": "sample", "sf": "1"}]}"#;
    check(
        file,
        expect![[r#"
        chrome-trace: samples (samples), weight (samples), slices (nanoseconds)
        by samples, from Some(1000)
        thread 4/5 "app" in ""
          0 [1.0, 3.0] main #app > work
          1 [1.0, 1.0] main #app
          Kernel 0..3 sys_read {"arguments":"(fd: 3)","result":"0x10"}
    "#]],
    );
}

#[test]
fn pythons_words_for_what_is_no_number() {
    let file = r#"{"otherData": {"best": Infinity}, "traceEvents": [
{"ph": "X", "ts": 0, "dur": 1, "name": "NaN \" NaN", "args": {"loss": NaN, "range": [-Infinity, Infinity]}},
{"ph": "C", "ts": 0, "name": "loss", "args": {"value": NaN}},
{"ph": "C", "ts": 1, "name": "loss", "args": {"value": 2}}]}"#;
    check(
        &file.replace("Infinity}, \"trace", "1}, \"trace"),
        expect![[r#"
        chrome-trace: slices (nanoseconds)
        by slices, from Some(0)
        thread -/- "" in ""
          User 0..1 NaN " NaN {"loss": "NaN", "range": ["-Infinity", "Infinity"]}
        counter "loss" "" [(1.0, 2.0)]
        warning skipped_events 1
    "#]],
    );
    assert_eq!(import(file.as_bytes()).unwrap().counters[0].points.len(), 1);
    // Some of these lie across the end of a window of text.
    let event = |n| format!(r#"{{"ph":"X","ts":{n},"dur":1,"args":{{"a":-Infinity,"b":NaN}}}},"#);
    let long =
        import(format!("[{}", String::from_iter((0..20_000).map(event))).as_bytes()).unwrap();
    assert_eq!((long.threads[0].slice_count(Lane::User), long.warnings.len()), (20_000, 0));
}

#[test]
fn of_two_v8_profiles_at_once_one_counts() {
    let profile = |id: u32, source: &str, name: &str, deltas: &str| {
        let event = format!(r#""ph": "P", "pid": 1, "tid": 1, "ts": 0, "id": {id}"#);
        let nodes = format!(r#"[{{"id": 1, "callFrame": {{"functionName": "{name}"}}}}]"#);
        format!(
            r#"{{{event}, "name": "Profile", "args": {{"data": {{"source": "{source}"}}}}}},
{{{event}, "name": "ProfileChunk", "args": {{"data": {{"timeDeltas": {deltas},
  "cpuProfile": {{"nodes": {nodes}, "samples": [1, 1]}}}}}}}},"#
        )
    };
    let page = profile(1, "SelfProfiling", "page", "[2, 8]");
    check(
        &format!("[{page}{}", profile(2, "Internal", "tools", "[1, 2]")),
        expect![[r#"
        chrome-trace: samples (samples)
        by samples, from Some(1000)
        thread 1/1 "" in ""
          0 [1.0] tools {JavaScript}
          2 [1.0] tools {JavaScript}
          9 [1.0] page {JavaScript}
        warning repeated_samples 1
    "#]],
    );
}

#[test]
fn clangs_files_line_up_by_the_dates_that_they_count_from() {
    let [first, second] = [1_700_000_000_000_000u64, 1_700_000_010_000_000].map(|date| {
        let event = r#"{"ph": "X", "ts": 0, "dur": 1000000, "name": "ExecuteCompiler"}"#;
        import(format!(r#"{{"traceEvents": [{event}], "beginningOfTime": {date}}}"#).as_bytes())
            .unwrap()
    });
    assert_eq!(second.meta.wall_clock_start(), Some(1_700_000_010_000_000_000));
    let bounds = Profile::merge(&[(&first, 0), (&second, 0)]).bounds().unwrap();
    assert_eq!(bounds.end - bounds.start, 11_000_000_000);
}
