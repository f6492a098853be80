//! Instruments, xctrace, macOS `sample` and Safari.

use expect_test::expect;

use crate::check::{check, check_cuts, outcome};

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
    100 Thread_1   DispatchQueue_1: com.apple.main-thread  (serial)
    + 100 main  (in app) + 41  [0x10384b549]  main.c:12
    +   90 größe  (in app) + 3,7,...  [0x103a0db1e,0x103a0db22,...]
    +   ! 4 copy  (in libc.dylib) + 4  [0x5000]
    +   2 größe  (in app) + 90  [0x103a0db90]
    +   : 2 copy  (in libc.dylib) + 4  [0x5000]
    +   7 ???  (in Paint (Beta))  load address 0x1000 + 0x2a  [0x102a]
    +     1 ???  [0x7000]
    100 Thread_2: worker
      100 __ulock_wait  (in libsystem_kernel.dylib) + 10  [0x7fff739069de]

Total number in stack (recursive counted multiple, when >=5):
        6       copy  (in libc.dylib) + 4  [0x5000]
";

pub const XCTRACE: &str = r#"<?xml version="1.0"?>
<trace-query-result>
<node xpath='//trace-toc[1]'><schema name="time-profile"><col><name>Sample Time</name></col></schema>
<row><sample-time id="1">1000000</sample-time>
<thread id="2" fmt="Main Thread 0x2a (shop, pid: 7)"><tid id="3">42</tid><process id="4" fmt="shop (7)"><pid id="5">7</pid></process></thread>
<thread-state id="6">Running</thread-state><weight id="7">1000000</weight>
<backtrace id="8"><frame id="9" name="fill::&lt;[u8; 2]&gt;"><binary id="10" name="shop" path="/opt/shop"/><source line="7"><path id="11">r&amp;d/é.rs</path></source></frame><frame id="12" name="main"><binary ref="10"/></frame></backtrace></row>
<row><sample-time id="13">2000000</sample-time><thread ref="2"/><thread-state ref="6"/><weight ref="7"/><backtrace ref="8"/></row>
<row><sample-time ref="13"/><thread id="14" fmt="io (0x2b) (shop, pid: 7)"><tid id="15">43</tid><process ref="4"/></thread>
<thread-state id="16">Blocked</thread-state><weight ref="7"/>
<tagged-backtrace id="17"><backtrace id="18"><frame id="19" name="0x18d3" addr="0x18d3"/><frame ref="12"/></backtrace></tagged-backtrace></row>
<row><sample-time id="20">3000000</sample-time><thread ref="2"/><thread-state ref="6"/><weight ref="7"/><sentinel/></row>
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
fn sample_keeps_self_weights_call_sites_and_waiting_threads() {
    check(
        SAMPLE,
        expect![[r#"
        macos-sample: count (count)
        by count, from None
        thread 7/1 "com.apple.main-thread" in "app"
          0 [4.0] main {app, main.c:0, line 12} > größe {app} > copy {libc.dylib}
          0 [86.0] main {app, main.c:0, line 12} > größe {app}
          0 [2.0] main {app, main.c:0, line 12} > größe {app} > copy {libc.dylib}
          0 [1.0] main {app, main.c:0, line 12} > 0x2a {Paint (Beta), unnamed} > [unknown] {unnamed}
          0 [6.0] main {app, main.c:0, line 12} > 0x2a {Paint (Beta), unnamed}
          0 [1.0] main {app, main.c:0, line 12}
        thread 7/2 "worker" in "app"
          0 [100.0] __ulock_wait {libsystem_kernel.dylib}
    "#]],
    );
}

#[test]
fn a_cut_call_graph_keeps_its_totals_and_invents_no_self_weight() {
    check(
        SAMPLE.split_once("    +   ! 4").unwrap().0,
        expect![[r#"
        macos-sample: count (count)
        by count, from None
        thread 7/1 "com.apple.main-thread" in "app"
          0 [90.0] main {app, main.c:0, line 12} > größe {app} > [cut off] {Label}
          0 [10.0] main {app, main.c:0, line 12} > [cut off] {Label}
        warning cut_off 1
    "#]],
    );
    check_cuts(SAMPLE.as_bytes(), 40..SAMPLE.find("Total number").unwrap());
}

#[test]
fn xctrace_has_times_threads_states_and_lines() {
    check(
        XCTRACE,
        expect![[r#"
        xctrace: samples (samples), cpu (nanoseconds), blocked (nanoseconds)
        by cpu, from Some(1000000)
        thread 7/42 "Main Thread" in "shop"
          0 [1.0, 1000000.0] main {shop} > fill::<[u8; 2]> {shop, r&d/é.rs:0, line 7}
          1000 [1.0, 1000000.0] main {shop} > fill::<[u8; 2]> {shop, r&d/é.rs:0, line 7}
          2000 [1.0, 1000000.0]
        thread 7/43 "io" in "shop"
          1000 [1000000.0] main {shop} > 0x18d3 {unnamed}
    "#]],
    );
}

#[test]
fn xctrace_says_what_is_wrong_with_a_table() {
    check_cuts(XCTRACE.as_bytes(), 45..XCTRACE.len() - 1);
    let broken = outcome(XCTRACE.replace("ref=\"12\"", "ref=\"99\"").as_bytes());
    assert!(broken.contains("[unknown] {unnamed} > 0x18d3") && broken.contains("missing_nodes"));
    let damaged = outcome(XCTRACE.replace("</tid>", "</pid>").as_bytes());
    assert!(damaged.starts_with("the file is damaged in its XML"), "{damaged}");
    let unnamed = "<trace-query-result><node><row><backtrace id=\"1\">
        <text-addresses id=\"2\">4096 8192</text-addresses></backtrace></row></node></trace-query-result>";
    assert!(outcome(unnamed.as_bytes()).contains("Xcode 14.3"));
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
