//! Flight Recorder events whose weights take more than one event to know.

use expect_test::expect;
use flamewatch_formats::import;
use flamewatch_profile::Profile;

use crate::check::{check_bytes, outcome};
use crate::jfr::chunk;

const MILLISECOND: i64 = 1_000_000;

fn profile(events: &[&str]) -> Profile {
    import(&chunk(0, "read", events)[..]).unwrap()
}

fn total(profile: &Profile, metric: &str) -> i64 {
    let weights = |metric| profile.stack_weights(metric, &profile.listed_threads(), None);
    profile.metric_named(metric).map_or(0, |metric| weights(metric).iter().sum())
}

/// Only the first chunk has the settings, and the free of its allocation is in the second.
pub fn async_profiler() -> Vec<u8> {
    let first = [
        "#jdk.ExecutionSample 100 1 3 STATE_DEFAULT",
        "#profiler.WallClockSample 100 1 3 STATE_RUNNABLE 1",
        "#profiler.Malloc 130 1 3 9 30",
        "#profiler.Malloc 110 1 3 9 10",
        "#profiler.Malloc 140 1 3 8 500",
        "#profiler.Free 120 9",
        "#profiler.LiveObject 900 1 3 2 24 150",
        "#profiler.NativeLock 200 5 2 3",
        "#jdk.ThreadPark 210 7 2 3",
        "#jdk.MethodTrace 190 50 2 2",
        "#profiler.Span 100 300 2 checkout",
        "#profiler.ProcessSample 100 SECRET",
        "#jdk.ActiveSetting #jdk.ActiveRecording event cpu",
        "#jdk.ActiveSetting #jdk.ExecutionSample interval \"0",
        "#jdk.ActiveSetting #jdk.ExecutionSample wall \"1000000",
    ];
    let second = ["#profiler.WallClockSample 100 1 3 STATE_SLEEPING 2", "#profiler.Free 100 8"];
    [chunk(0, "add", &first), chunk(MILLISECOND, "add", &second)].concat()
}

#[test]
fn each_of_async_profilers_events_has_its_metric() {
    check_bytes(
        &async_profiler(),
        expect![[r#"
        jfr: samples (samples), cpu (nanoseconds), wall (nanoseconds), live_space (bytes), live_objects (objects), lock_wait (nanoseconds), contentions (contentions), blocked (nanoseconds), allocated (bytes), allocations (allocations), leaked (bytes), slices (nanoseconds)
        by samples, from Some(0)
        thread -/78 "other" in "java"
          105 [5000.0, 1.0] shop.Cart$Line.main {shop/Cart.java:0, line 4, Java}
          117 [7000.0, 1.0] shop.Cart$Line.main {shop/Cart.java:0, line 4, Java}
          User 90..140 shop.Cart$Line.add
          User 100..105 shop.Cart$Line.add > Waiting for a lock #Locks
          User 110..117 shop.Cart$Line.add > Waiting for a lock #Locks
          Async 0..300 checkout {"tag":"checkout"}
        thread -/77 "wörker" in "java"
          0 [1.0, 10000000.0] shop.Cart$Line.main {shop/Cart.java:0, line 4, Java}
          0 [1000000.0] shop.Cart$Line.main {shop/Cart.java:0, line 4, Java}
          10 [10.0, 1.0] shop.Cart$Line.main {shop/Cart.java:0, line 4, Java}
          30 [30.0, 1.0, 30.0] shop.Cart$Line.main {shop/Cart.java:0, line 4, Java}
          40 [500.0, 1.0] shop.Cart$Line.main {shop/Cart.java:0, line 4, Java}
          50 [24.0, 1.0] shop.Cart$Line.main {shop/Cart.java:0, line 4, Java}
          1000 [1000000.0, 1000000.0] shop.Cart$Line.main {shop/Cart.java:0, line 4, Java}
          2000 [1000000.0, 1000000.0] shop.Cart$Line.main {shop/Cart.java:0, line 4, Java}
          Running { cpu: 65535 } 0..1000
          Blocked 1000..3000
    "#]],
    );
}

#[test]
fn only_running_threads_count_as_work_under_the_wall_clock() {
    let profile = profile(&[
        "#jdk.ActiveSetting #jdk.ActiveRecording event wall",
        "#jdk.ActiveSetting #jdk.ExecutionSample interval \"0",
        "#jdk.ExecutionSample 100 1 1 STATE_RUNNABLE",
        "#jdk.ExecutionSample 100 2 1 STATE_SLEEPING",
        "#profiler.WallClockSample 50100 2 1 STATE_SLEEPING 1000",
    ]);
    assert_eq!(profile[profile.meta.default_metric].name, "samples");
    let totals = ["samples", "cpu", "blocked", "wall"].map(|metric| total(&profile, metric));
    assert_eq!(totals, [1, 50 * MILLISECOND, 50_050 * MILLISECOND, 50_100 * MILLISECOND]);
    let (wall, threads) = (profile.metric_named("wall").unwrap(), profile.listed_threads());
    let late = profile.stack_weights(wall, &threads, Some(&(25_001 * MILLISECOND..i64::MAX)));
    assert_eq!(late.iter().sum::<i64>(), 25_000 * MILLISECOND);
}

#[test]
fn a_first_allocation_sample_leaves_out_what_came_before_the_recording() {
    let samples =
        ["#jdk.ObjectAllocationSample 300 1 1 2 70", "#jdk.ObjectAllocationSample 200 1 1 2 9000"];
    let with = |event| total(&profile(&[samples[0], samples[1], event]), "alloc_space");
    assert_eq!(with("#jdk.ThreadStart 150 1"), 9070);
    assert_eq!(with("#jdk.ThreadAllocationStatistics 100 1 8500"), 570);
    assert_eq!(with("#jdk.ThreadAllocationStatistics 400 1 9070"), 140);
    assert_eq!(with("#jdk.ThreadStart 150 2"), 140);
}

/// Two threads read for 200 ms, and are sampled in turn. Only two reads of one are recorded.
fn reading(throttle: &str) -> Vec<u8> {
    let mut events = vec![
        format!("#jdk.ActiveSetting #jdk.SocketRead throttle {throttle}"),
        "#jdk.ActiveSetting #jdk.NativeMethodSample period \"10_ms".into(),
        "#jdk.ExecutionSample 100 2 3 STATE_RUNNABLE".into(),
        "#jdk.SocketRead 100 20000 1 3".into(),
        "#jdk.SocketRead 20100 20000 1 3".into(),
    ];
    let sample = |n| format!("#jdk.NativeMethodSample {} {} 4", 5100 + n * 10_000, 1 + n % 2);
    events.extend((0..20).map(sample));
    chunk(0, "read", &Vec::from_iter(events.iter().map(String::as_str)))
}

pub fn throttled() -> Vec<u8> {
    reading("10/s")
}

#[test]
fn native_samples_stand_for_the_reads_that_a_throttle_dropped() {
    let profile = import(&throttled()[..]).unwrap();
    // The first round has none before it, so its sample stands for one period and not two.
    assert_eq!(total(&profile, "io_wait"), (400 - 10) * MILLISECOND);
    let waits = profile.metric_named("io_wait").unwrap();
    let by_stack = profile.stack_weights(waits, &profile.listed_threads(), None);
    assert_eq!(by_stack.iter().filter(|&&weight| weight > 0).count(), 1);
    assert_eq!(profile.warnings[0].kind, "throttled_events");
    for throttle in ["100/s", "off"] {
        let profile = import(&reading(throttle)[..]).unwrap();
        assert_eq!((total(&profile, "io_wait"), profile.warnings.len()), (40 * MILLISECOND, 0));
    }
}

#[test]
fn lost_samples_are_counted() {
    let events = [
        "#jdk.ExecutionSample 100 1 1 STATE_RUNNABLE",
        "#jdk.CPUTimeSamplesLost 110 5",
        "#jdk.CPUTimeSamplesLost 120 2",
    ];
    assert!(outcome(&chunk(0, "add", &events)[..]).contains("warning lost_samples 7"));
}
