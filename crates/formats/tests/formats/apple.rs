//! Instruments, xctrace, macOS `sample` and Safari.

use expect_test::expect;

use crate::check::check;

pub const DEEP_COPY: &str = "
Weight\tSelf Weight\t\tSymbol Name
1.50 s  100.0%\t0 s\t \tapp (404)
1.50 s  100.0%\t250.00 ms\t \t main
1,25 s   83.3%\t1,25 s\t \t  Grid::fill(int, int)
500.00 µs    0.0%\t500.00 µs\t \t  draw
";

pub const SAMPLE: &str = "Analysis of sampling app (pid 7) every 1 millisecond
Process:         app [7]
----

Call graph:
    9 Thread_1   DispatchQueue_1: com.apple.main-thread  (serial)
    + 9 main  (in app) + 41  [0x10384b549]
    +   6 größenänderungübersicht  (in app) + 3  [0x103a0db1e]
    +   2 __ulock_wait  (in libsystem_kernel.dylib) + 10  [0x7fff739069de]
    +   1 app::draw::h6909bd3a32e27a08  (in app) + 34  [0x1038445a2]

Total number in stack (recursive counted multiple, when >=5):
";

pub const XCTRACE: &str = r#"<?xml version="1.0"?>
<trace-query-result>
<node xpath='//trace-toc[1]'><row><backtrace id="1"><frame id="2" name="fill(Grid&amp;)"/><frame id="3" name="main"/></backtrace></row>
<row><backtrace id="4"><frame id="5" name="é1234567890123456"/><frame ref="3"/></backtrace></row>
<row><backtrace ref="1"/></row>
</node></trace-query-result>
"#;

pub const SAFARI: &str = r#"{"version": 1, "recording": {"displayName": "Timeline Recording 1",
"records": [
 {"type": "timeline-record-type-cpu", "timestamp": 4.0, "usage": 3},
 {"type": "timeline-record-type-rendering-frame", "startTime": 4.0, "endTime": 4.016},
 {"type": "timeline-record-type-script", "eventType": "script-evaluated", "startTime": 4.001, "endTime": 4.004},
 {"type": "timeline-record-type-layout", "eventType": "invalidate-styles", "startTime": 4.005, "endTime": 4.005}],
"markers": [{"time": 4.01, "type": "load-event"}],
"sampleStackTraces": [
 {"timestamp": 4.002, "stackFrames": [
  {"name": "fill", "line": 20, "url": "app.js", "expressionLocation": {"line": 22, "column": 1}},
  {"name": "", "line": 1, "url": "app.js"}]},
 {"timestamp": 4.003, "stackFrames": [{"name": "sort", "line": 4294967295, "url": ""}]}]}}"#;

#[test]
fn a_deep_copy_is_weighed_by_its_self_column() {
    check(
        DEEP_COPY,
        expect![[r#"
        instruments: time (nanoseconds)
        by time, from None
        thread -/- "All stacks" in ""
          0 [250000000.0] app (404) > main
          0 [1250000000.0] app (404) > main > Grid::fill(int, int)
          0 [500000.0] app (404) > main > draw
    "#]],
    );
    check(
        "Running Time\tSelf (ms)\t\tSymbol Name\n42.0ms  99.9%\t42\t \tstart\n",
        expect![[r#"
        instruments: time (nanoseconds)
        by time, from None
        thread -/- "All stacks" in ""
          0 [42000000.0] start
    "#]],
    );
    check(
        "Weight\tSelf Weight\t\tSymbol Name\n1.5 Gc 100%\t-\t \ta\n1.5 Gc 100%\t1.5 Gc\t \t b\n",
        expect![[r#"
            instruments: cycles (cycles)
            by cycles, from None
            thread -/- "All stacks" in ""
              0 [1500000000.0] a > b
        "#]],
    );
}

#[test]
fn a_deep_copy_of_allocations_is_in_bytes_and_objects() {
    check(
        "Bytes Used\tCount\t\tSymbol Name
 2.00 MB     100.0%\t1,200\t \tmain
 1.50 MB      75.0%\t1,000\t \t load
 512 Bytes      0.0%\t1\t \t  malloc
 a stray line
 256.00 KB      12.5%\t150\t \t draw",
        expect![[r#"
            instruments: bytes (bytes), objects (objects)
            by bytes, from None
            thread -/- "All stacks" in ""
              0 [262144.0, 50.0] main
              0 [1572352.0, 999.0] main > load
              0 [512.0, 1.0] main > load > malloc
              0 [262144.0, 150.0] main > draw
            warning skipped_lines 1 line 5.
        "#]],
    );
}

#[test]
fn sample_counts_what_inferno_leaves_out() {
    check(
        SAMPLE,
        expect![[r#"
            macos-sample: count (count)
            by count, from None
            thread -/- "All stacks" in ""
              0 [1.0] Thread_1   DispatchQueue_1: com.apple.main-thread > main {app} > app::draw {app}
              0 [6.0] Thread_1   DispatchQueue_1: com.apple.main-thread > main {app} > größenänderungübersicht {app}
            warning skipped_samples 2
        "#]],
    );
    check(
        SAMPLE.split_once("    +   2").unwrap().0,
        expect![[r#"
            macos-sample: count (count)
            by count, from None
            thread -/- "All stacks" in ""
              0 [6.0] Thread_1   DispatchQueue_1: com.apple.main-thread > main {app} > größenänderungübersicht {app}
            warning skipped_samples 3
            warning cut_off 1
        "#]],
    );
}

#[test]
fn xctrace_keeps_its_whole_rows() {
    check(
        XCTRACE,
        expect![[r#"
        xctrace: count (count)
        by count, from None
        thread -/- "All stacks" in ""
          0 [1.0] main > é1234567890123456
          0 [2.0] main > fill(Grid&)
    "#]],
    );
    check(
        XCTRACE.split_once("ref=\"1\"").unwrap().0,
        expect![[r#"
        xctrace: count (count)
        by count, from None
        thread -/- "All stacks" in ""
          0 [1.0] main > é1234567890123456
          0 [1.0] main > fill(Grid&)
        warning cut_off 1
    "#]],
    );
    check(
        &XCTRACE.replace("ref=\"3\"", "ref=\"8\""),
        expect![[r#"
        the file is damaged near line 4: Invalid frame ref id: 8. Copy it or record it again
    "#]],
    );
}

#[test]
fn safari_has_samples_and_records() {
    check(
        SAFARI,
        expect![[r#"
        safari: samples (samples), slices (nanoseconds)
        by samples, from Some(4000000000)
        Product: Timeline Recording 1
        thread -/- "Page" in ""
          2000 [1.0] (anonymous) {app.js:1, JavaScript} > fill {app.js:20, line 22, JavaScript}
          3000 [1.0] sort {JavaScript}
          User 1000..4000 script-evaluated #JavaScript
          Async 0..16000 rendering-frame
          Marker 5000 invalidate-styles #Layout
          Marker 10000 load-event
        warning skipped_events 1 cpu.
    "#]],
    );
}

#[test]
fn safari_gives_a_worker_its_own_thread() {
    check(
        r#"{"recording": {"samples": [
        {"target": {"type": "page"}, "stackTraces": [{"timestamp": 1, "stackFrames": [{"name": "a"}]}]},
        {"stackTraces": [{"timestamp": 2, "stackFrames": [{"name": "b"}]}], "target": {"type": "worker", "name": "w.js"}}]}}"#,
        expect![[r#"
            safari: samples (samples)
            by samples, from Some(1000000000)
            thread -/- "Page" in ""
              0 [1.0] a {JavaScript}
            thread -/- "w.js" in ""
              1000000 [1.0] b {JavaScript}
        "#]],
    );
}
