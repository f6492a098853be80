use std::io::Write;

use expect_test::expect;

use crate::check::{check, check_bytes};

pub const EVENTS: &str = "# tracer: nop
# entries-in-buffer/entries-written: 15/17   #P:2
    <idle>-0   (-----) [000] d..2. 1.000000: sched_wakeup: comm=io-pool [1] pid=41 prio=120 target_cpu=000
    <idle>-0   (-----) [000] d..2. 1.000001: sched_switch: prev_comm=swapper/0 prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=io-pool [1] next_pid=41 next_prio=120
     <...>-41  (   40) [000] ..... 1.000002: tracing_mark_write: B|40|load a|b
     <...>-41  (   40) [000] ..... 1.000003: tracing_mark_write: S|40|frame|7
     <...>-41  (   40) [000] ..... 1.000004: sys_enter: NR 0 (3, 10)
       app-40  (   40) [001] ..... 1.000005: tracing_mark_write: C|40|queue|3
io-pool [1]-41 (   40) [000] d..2. 1.000006: sched_switch: prev_comm=io-pool [1] prev_pid=41 prev_prio=120 prev_state=D|K ==> next_comm=swapper/0 next_pid=0 next_prio=120
       app-40  (   40) [001] ..... 1.000007: tracing_mark_write: F|40|frame|7
       app-40  (   40) [001] ..... 1.000008: sched_waking: io-pool [1]:41 [120] CPU:001
       app-40  (   40) [001] d..2. 1.000009: sched_switch: app:40 [120] R+ ==> io-pool [1]:41 [120]
     <...>-41  (   40) [001] ..... 1.000010: sys_exit: NR 0 = 16
     <...>-41  (   40) [001] ..... 1.000011: tracing_mark_write: E
     <...>-41  (   40) [001] ..... 1.000012: tracing_mark_write: free text
     <...>-41  (   40) [001] ..... 1.000013: cpu_frequency: state=1500000 cpu_id=1
     <...>-41  (   40) [001] ..... 1.000014: softirq_raise: vec=1 [action=TIMER]
what is this
     <...>-41  (   40) [001] d..2. 1.000015: sched_switch: prev_comm=io-pool [1] prev_pid=41 prev_prio=120 prev_state=X ==> next_comm=app next_pid=40 next_prio=120
";

#[test]
fn markers_system_calls_and_scheduling() {
    check(
        EVENTS,
        expect![[r#"
        ftrace: slices (nanoseconds)
        by slices, from Some(1000000000)
        thread 40/40 "app" in "app"
          Runnable 9..15
          Running { cpu: 1 } 15..15
        thread 40/41 "io-pool [1]" in "app"
          User 2..11 load a|b
          Kernel 4..10 syscall 0 {"arguments":"(3, 10)","result":"16"}
          Async 3..7 frame
          Marker 12 free text
          Marker 14 softirq_raise #ftrace {"details":"vec=1 [action=TIMER]"}
          Runnable 0..1
          Running { cpu: 0 } 1..6
          Uninterruptible 6..8
          Runnable 8..9
          Running { cpu: 1 } 9..15
        counter "queue" "" [(5.0, 3.0)]
        counter "CPU 1 frequency" "MHz" [(13.0, 1500.0)]
        warning lost_events 2
        warning skipped_lines 1 line 18.
    "#]],
    );
}

#[test]
fn function_graph_without_times() {
    let file = "# tracer: function_graph
 0)               |  vfs_read() {
 0)   0.500 us    |    rw_verify_area();
 0) + 12.000 us   |    pipe_read(); /* = 0x10 */
 0) + 15.000 us   |  }
 ------------------------------------------
 0)  cat-41  =>  sh-42
 ------------------------------------------

 0)   1.000 us    |  schedule();
";
    check(
        file,
        expect![[r#"
        ftrace: slices (nanoseconds)
        by slices, from Some(0)
        thread -/- "CPU 0" in ""
          Kernel 0..15 vfs_read
          Kernel 0..0.5 vfs_read > rw_verify_area
          Kernel 0.5..12.5 vfs_read > pipe_read
        thread -/42 "sh" in ""
          Kernel 0..1 schedule
        warning no_times 5
    "#]],
    );
}

pub const PAGE: &str = r#"<!DOCTYPE html>
<script>viewer('<script class="trace-data">')</script>
  <script class="trace-data" type="application/text">
 app-5 [000] 1.000000: tracing_mark_write: B|5|draw
 app-5 [000] 1.000002: tracing_mark_write: E|5
  </script>
  <script class="trace-data" type="application/text">
{"traceEvents": [{"ph": "i", "pid": 5, "tid": 5, "ts": 1000001, "name": "tick"}]}  </script>
</html>
"#;

#[test]
fn html_with_blocks() {
    check(
        PAGE,
        expect![[r#"
        ftrace: slices (nanoseconds)
        by slices, from Some(1000000000)
        thread 5/5 "app" in "app"
          User 0..2 draw
          Marker 1 tick
    "#]],
    );
}

#[test]
fn html_with_a_string() {
    let page = r#"<html><script>
  var linuxPerfData = "\
 app-5 [000] 1.000000: 0: B|5|draw\n\
 app-5 [000] 1.000002: 0: E\n\
 dummy-0000 [000] 0.0: 0: trace_event_clock_sync: parent_ts=0.0\n";
</script></html>"#;
    check(
        page,
        expect![[r#"
        ftrace: slices (nanoseconds)
        by slices, from Some(1000000000)
        thread 5/5 "app" in "app"
          User 0..2 draw
    "#]],
    );
}

#[test]
fn compressed_atrace() {
    let start = b"capturing trace... done\nTRACE:\n".to_vec();
    let mut encoder = flate2::write::ZlibEncoder::new(start, flate2::Compression::default());
    encoder.write_all(b" app-5 [000] 1.000000: tracing_mark_write: I|5|tick\n").unwrap();
    check_bytes(
        &encoder.finish().unwrap(),
        expect![[r#"
        ftrace: samples (samples)
        by samples, from Some(1000000000)
        thread -/5 "app" in ""
          Marker 0 tick
    "#]],
    );
}

#[test]
fn icons_in_the_viewer_do_not_make_a_page_an_image() {
    let page = format!("<html>\n<svg width=\"1\"></svg>\n{PAGE}");
    assert_eq!(flamewatch_formats::import(page.as_bytes()).unwrap().meta.format, "ftrace");
}

#[test]
fn atraces_clock_sync_gives_the_date() {
    let lines = " app-5 [000] 1.000000: tracing_mark_write: B|5|draw
 app-5 [000] 3.000000: tracing_mark_write: trace_event_clock_sync: realtime_ts=1700000002000
";
    let profile = flamewatch_formats::import(lines.as_bytes()).unwrap();
    assert_eq!(profile.meta.wall_clock_start(), Some(1_700_000_000_000_000_000));
}
