//! Where time goes, given the switches and samples that the kernel would report.

use expect_test::expect;
use flamewatch_assemble::*;
use flamewatch_profile::{Profile, State, Time};
use flamewatch_symbols::Registers;

use crate::script::{Script, draw, options};

const RUNNING: Kind = Kind::Switch(State::Running { cpu: 0 });
const BLOCKED: Kind = Kind::Switch(State::Blocked);

/// As for an ordinary user under perf events.
fn with_states(entries: Option<usize>) -> Script {
    let timing =
        options().timing.map(|it| Timing { states: true, exact: true, kernel_hidden: true, ..it });
    Script::with(Options {
        timing,
        entries,
        walks_stacks: false,
        starts_in_exec: true,
        ..options()
    })
}

fn in_milliseconds(profile: &Profile, metric: &str) -> String {
    draw(profile, metric, MILLISECOND)
}

fn wait(script: &mut Script, tid: u32, length: Time, caught_at: Option<u64>) {
    script.event(1, tid, BLOCKED);
    if let Some(pc) = caught_at {
        let user = UserStack { registers: Registers::new(pc, 0), bytes: Vec::new() };
        script.event(
            1,
            tid,
            Kind::Blocked(
                BlockedStack { user, capture: None, read: script.now, target: None }.into(),
            ),
        );
    }
    script.now += length;
    script.event(1, tid, RUNNING);
}

#[test]
fn time_in_a_hidden_kernel_counts_as_samples_at_its_own_time_and_has_no_caller() {
    let mut script = with_states(None);
    for _ in 0..10 {
        (0..20).for_each(|_| script.sample(1, 0x1010));
        script.now += 80 * MILLISECOND;
    }
    let profile = script.finish();
    let expected = "app 1: app 1\n  800 [kernel, no stack]\n  200 app+0x10\n";
    assert_eq!(draw(&profile, "samples", 1), expected);
    assert_eq!(in_milliseconds(&profile, "cpu"), expected);
    assert_eq!(profile.warnings[0].kind, "hidden_kernel_callers");
    let times: Vec<Time> = profile.threads[0].samples.times().iter().collect();
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] <= 2 * MILLISECOND));
}

#[test]
fn time_in_a_hidden_kernel_is_under_the_labels_in_force() {
    let mut script = with_states(None);
    let label = Label { name: "saving".into(), category: None };
    script.event(1, 1, Kind::Annotation(Annotation::Push(0, label).into()));
    script.now += 30 * MILLISECOND;
    script.check(expect![[r#"
        app 1: app 1
          30 saving > [kernel, no stack]
    "#]]);
}

#[test]
fn uncaught_waits_do_not_count_in_the_work_after_them() {
    let mut script = with_states(None);
    wait(&mut script, 1, MILLISECOND, Some(0x1020));
    (0..400).for_each(|_| wait(&mut script, 1, MILLISECOND, None));
    let work_began = script.now + 1;
    (0..5).for_each(|_| script.sample(1, 0x1010));
    let profile = script.publish();
    let blocked = |range| {
        let metric = profile.metric_named("blocked").unwrap();
        profile.stack_weights(metric, &profile.listed_threads(), Some(&range)).iter().sum::<i64>()
    };
    assert!(blocked(0..work_began) > 300 * MILLISECOND);
    assert_eq!(blocked(work_began..Time::MAX), 0);
}

#[test]
fn lost_samples_are_not_taken_for_time_in_the_kernel() {
    let mut script = with_states(None);
    script.now += MILLISECOND / 4;
    script.sample(1, 0x1010);
    script.event(0, 0, Kind::LosingSamplesUntil(53 * MILLISECOND));
    script.now += 50 * MILLISECOND;
    (0..4).for_each(|_| script.sample(1, 0x1010));
    script.check(expect![[r#"
        app 1: app 1
          50 [running, no stack]
          5 app+0x10
    "#]]);
}

#[test]
fn the_timers_of_many_cpus_make_up_no_time_in_the_kernel() {
    let mut script = with_states(None);
    for round in 0..100 {
        for cpu in 0..8 {
            script.event(1, 1, Kind::Switch(State::Running { cpu }));
            script.now += MILLISECOND / 2;
            if round % 2 == 1 {
                let sample = Sample { chain: vec![0x1010], cpu, ..Sample::default() };
                script.event(1, 1, Kind::Sample(sample.into()));
            }
        }
    }
    assert_eq!(in_milliseconds(&script.finish(), "cpu"), "app 1: app 1\n  400 app+0x10\n");
}

#[test]
fn a_short_thread_takes_fine_samples_and_an_old_one_the_usual_ones() {
    let mut script = with_states(None);
    script.event(0, 0, Kind::FineSampling(Some(MILLISECOND / 10)));
    let run = |script: &mut Script, tid, tenths| {
        for tenth in 1..=tenths {
            script.now += MILLISECOND / 10;
            let timers = [Some(Weight::Fine), (tenth % 10 == 0).then_some(Weight::Period(0))];
            for weight in timers.into_iter().flatten() {
                let sample = Sample { chain: vec![0x1010], weight, ..Sample::default() };
                script.event(1, tid, Kind::Sample(sample.into()));
            }
        }
    };
    run(&mut script, 1, 30);
    script.event(1, 1, BLOCKED);
    script.fork(1, 2, 1);
    script.event(1, 2, RUNNING);
    run(&mut script, 2, 7);
    script.event(1, 2, Kind::Exit);
    let profile = script.finish();
    assert_eq!(profile.threads[0].samples.weights_of(0).count(), 3);
    expect![[r#"
        app 1: app 1
          30 app+0x10
        app 1: app 2
          7 app+0x10
    "#]]
    .assert_eq(&draw(&profile, "cpu", MILLISECOND / 10));
}

#[test]
fn a_long_wait_never_takes_the_time_of_short_ones() {
    let mut script = with_states(None);
    for round in 0..10 {
        for nth in 0..40 {
            wait(&mut script, 1, MILLISECOND / 2, (round % 3 == 0 && nth == 7).then_some(0x1010));
        }
        wait(&mut script, 1, 30 * MILLISECOND, Some(0x1020));
        wait(&mut script, 1, 4 * MILLISECOND, None);
        script.publish();
    }
    assert!(!script.assembler.take_wish_for_more_reads());
    expect![[r#"
        app 1: app 1
          40 [blocked, no stack]
          200 app+0x10
          300 app+0x20
    "#]]
    .assert_eq(&in_milliseconds(&script.finish(), "blocked"));
}

#[test]
fn a_short_wait_that_lasts_for_want_of_a_cpu_stays_with_the_short_ones() {
    let mut script = with_states(None);
    wait(&mut script, 1, MILLISECOND, Some(0x1010));
    wait(&mut script, 1, 100 * MILLISECOND, Some(0x1020));
    script.event(1, 1, BLOCKED);
    script.now += 9 * MILLISECOND;
    script.event(1, 1, Kind::Awake(script.now));
    script.event(1, 1, RUNNING);
    let expected = "app 1: app 1\n  10 app+0x10\n  100 app+0x20\n";
    assert_eq!(in_milliseconds(&script.finish(), "blocked"), expected);
}

#[test]
fn with_polled_states_each_read_stands_for_the_time_since_the_last() {
    let timing = options().timing.map(|it| Timing { states: true, ..it });
    let mut script = Script::with(Options { timing, walks_stacks: false, ..options() });
    script.event(1, 1, BLOCKED);
    for pc in [0x1010, 0x1020, 0x1020] {
        script.now += 20 * MILLISECOND;
        let user = UserStack { registers: Registers::new(pc, 0), bytes: Vec::new() };
        script.event(
            1,
            1,
            Kind::Blocked(
                BlockedStack { user, capture: None, read: script.now, target: None }.into(),
            ),
        );
    }
    let expected = "app 1: app 1\n  20 app+0x10\n  40 app+0x20\n";
    assert_eq!(in_milliseconds(&script.finish(), "blocked"), expected);
}

#[test]
fn waits_of_one_length_in_two_places_ask_for_more_reads() {
    let mut script = with_states(None);
    for caught_at in [Some(0x1010), None, Some(0x1020)] {
        wait(&mut script, 1, MILLISECOND, caught_at);
    }
    assert!(script.assembler.take_wish_for_more_reads());
}

#[test]
fn the_kernels_accounts_add_the_time_of_switches_and_exits() {
    let mut script = with_states(None);
    (0..10).for_each(|_| script.sample(1, 0x1010));
    script.event(1, 1, Kind::ProcessClock(14 * MILLISECOND));
    // A reading that lags changes nothing.
    script.event(1, 1, Kind::ProcessClock(12 * MILLISECOND));
    script.event(1, 1, Kind::Exit);
    script.event(1, 1, Kind::FamilyClock(20 * MILLISECOND));
    let profile = script.finish();
    let expected = "app 1: app 1\n  10 [kernel, switches and exits]\n  10 app+0x10\n";
    assert_eq!(in_milliseconds(&profile, "cpu"), expected);
    assert_eq!(draw(&profile, "samples", 1), expected);
}

#[test]
fn time_that_a_hypervisor_takes_is_in_wall_and_not_in_cpu() {
    let mut script = with_states(None);
    for reading in 1..=50 {
        (0..100).for_each(|nth| script.sample(1, if nth < 25 { 0x1010 } else { 0x1020 }));
        script.event(1, 1, Kind::ProcessClock(reading * 80 * MILLISECOND));
    }
    let profile = script.finish();
    let in_seconds = |metric, unit| draw(&profile, metric, unit * 1000);
    let expected = "app 1: app 1\n  1 app+0x10\n  3 app+0x20\n";
    assert_eq!([in_seconds("samples", 1), in_seconds("cpu", MILLISECOND)], [expected; 2]);
    let total = |metric| {
        let weights = profile.threads[0].samples.weights(profile.metric_named(metric).unwrap());
        (0..profile.threads[0].samples.len()).map(|row| weights.get(row)).sum::<i64>() / MILLISECOND
    };
    assert!((4000..4040).contains(&total("cpu")), "{}", total("cpu"));
    assert_eq!(total("wall"), 5000);
}

#[test]
fn a_pause_takes_nothing_out_of_a_ring_however_many_threads_sleep() {
    let mut script = with_states(Some(100));
    for tid in 2..2000 {
        script.fork(1, tid, 1);
        script.event(1, tid, BLOCKED);
    }
    for _ in 0..50 {
        (0..100).for_each(|_| script.sample(1, 0x1010));
        assert!(draw(&script.publish(), "samples", 1).contains("100 app+0x10"));
    }
    script.event(0, 0, Kind::Pause);
    assert!(draw(&script.publish(), "samples", 1).contains("100 app+0x10"));
    assert!(draw(&script.finish(), "samples", 1).contains("100 app+0x10"));
}

#[test]
fn very_frequent_switches_are_drawn_as_their_totals() {
    let mut script = with_states(None);
    for _ in 0..100_000 {
        script.now += 1000;
        wait(&mut script, 1, 3000, None);
    }
    let profile = script.finish();
    let states = &profile.threads[0].states;
    let blocked = states.iter().filter(|it| it.state == State::Blocked).map(|it| it.end - it.start);
    assert!(states.len() < 4000 && states.iter().flat_map(|it| [it.start, it.end]).is_sorted());
    assert!((blocked.sum::<Time>() - 300 * MILLISECOND).abs() < 1000);
}

#[test]
fn the_cpu_counter_holds_from_the_start_of_its_span() {
    let mut script = with_states(None);
    script.now = 300 * MILLISECOND;
    script.event(
        1,
        1,
        Kind::Usage { since: 200 * MILLISECOND, cpu_percent: 90.0, resident_bytes: 1.0 },
    );
    let profile = script.finish();
    let times = profile.counters.iter().map(|counter| counter.points[0].time / MILLISECOND);
    assert_eq!(times.collect::<Vec<_>>(), [200, 300]);
}
