//! Where the time went.

use flamewatch_profile::{State, Thread};
use flamewatch_recorder::{Feature, Settings};

use crate::reading::{Stacks, weights};
use crate::stage::Stage;
use crate::users::as_ordinary_user;

fn time_in(thread: &Thread, is_wanted: impl Fn(State) -> bool) -> i64 {
    let slices = thread.states.iter().filter(|slice| is_wanted(slice.state));
    slices.map(|slice| slice.end - slice.start).sum()
}

#[test]
fn every_nanosecond_of_a_state_is_in_exactly_one_sample() {
    as_ordinary_user(|| {
        let profile = Stage::with("locks").record("./locks 4 10");
        assert_eq!(profile.listed_threads().len(), 5);
        for thread in &profile.threads {
            let sum =
                |metric| weights(&profile, thread, metric).map(|(_, weight)| weight).sum::<i64>();
            // The timeline cannot show the time of a switch itself, which only the CPU clock gives.
            let in_switches = weights(&profile, thread, "cpu").filter(|&(stack, _)| {
                profile.frame_name(profile[stack].frame) == "[kernel, switches and exits]"
            });
            let running = sum("cpu") - in_switches.map(|(_, weight)| weight).sum::<i64>();
            // A hypervisor may take some of the running time, which then counts only in `wall`.
            assert!(running <= time_in(thread, |state| matches!(state, State::Running { .. })));
            assert_eq!(sum("blocked"), time_in(thread, |state| state == State::Blocked));
            assert_eq!(sum("wall"), time_in(thread, |_| true));
        }
        assert!(
            profile.threads.iter().any(|thread| time_in(thread, |it| it == State::Runnable) > 0)
        );
    });
}

#[test]
fn blocked_stacks_are_whole_in_programs_with_frame_pointers() {
    as_ordinary_user(|| {
        let stage = Stage::new();
        for flags in ["-O0 -fno-omit-frame-pointer", "-fno-omit-frame-pointer"] {
            stage.build("split", flags);
            let profile = stage.record("./split 40");
            let blocked = |thread| Stacks::of_threads(&profile, "blocked", thread);
            blocked("sleeper").assert_mostly("sleeper_main;wait_for_timer", 85.0);
            blocked("split").assert_mostly("_start … main", 85.0);
        }
    });
}

#[test]
fn time_in_a_hidden_kernel_is_shown_as_kernel_time() {
    let settings = Settings { no_features: vec![Feature::Kernel], ..Settings::default() };
    let profile = Stage::with("tricks").launch("./tricks system-calls 400", settings).finish();
    let cpu = Stacks::of(&profile, "cpu");
    cpu.assert_mostly("[kernel, no stack]", 80.0);
    assert!(cpu.total() >= 390_000_000);
}

#[test]
fn a_launched_program_is_running_before_its_first_sample() {
    as_ordinary_user(|| {
        let profile = Stage::with("tricks").record("./tricks system-calls 20");
        let first = profile.threads[0].states.iter().next().unwrap();
        assert!(matches!(first.state, State::Running { .. }), "{first:?}");
    });
}

#[test]
fn a_process_has_cpu_and_memory_counters() {
    as_ordinary_user(|| {
        let profile = Stage::with("tricks").record("./tricks memory 700");
        let peak = |name| {
            let counter = profile.counters.iter().find(|counter| counter.name == name).unwrap();
            counter.points.iter().map(|point| point.value).fold(0.0, f64::max)
        };
        assert!((64.0..80.0).contains(&(peak("Memory") / 1048576.0)), "{}", peak("Memory"));
        assert!((5.0..120.0).contains(&peak("CPU")), "{}", peak("CPU"));
    });
}
