//! An ordinary user's default recording, against what the program measures of itself.

use std::sync::Arc;

use flamewatch_profile::{Category, Classifier, Profile};
use flamewatch_recorder::Settings;

use crate::reading::{Stacks, all_samples};
use crate::stage::{Stage, stop, wait_until};
use crate::users::{as_ordinary_user, without_perf_events};

/// Gives the program's CPU time, and the times of its two parts.
fn record(arguments: &str) -> (Arc<Profile>, [f64; 3]) {
    let stage = Stage::with("numbers");
    let profile = stage.record(&format!("./numbers {arguments}"));
    let truth = std::fs::read_to_string(stage.path("truth")).unwrap();
    let truth: Vec<f64> = truth.split(' ').map(|number| number.parse().unwrap()).collect();
    (profile, truth.try_into().unwrap())
}

#[track_caller]
fn assert_near(ours: f64, truth: f64, most: f64) {
    eprintln!("{ours:.1} for {truth:.1}, within {most}");
    assert!((ours - truth).abs() <= most, "{ours:.1} for {truth:.1}");
}

#[track_caller]
fn assert_has_all_cpu_time(profile: &Profile, truth: f64) {
    let samples =
        all_samples(profile).iter().map(|it| it.1).sum::<i64>() * profile.meta.interval.unwrap();
    for total in [Stacks::of(profile, "cpu").total(), samples] {
        assert_near(100.0 * total as f64 / truth, 100.0, 3.0);
    }
}

fn percent(part: f64, other: f64) -> f64 {
    100.0 * part / (part + other)
}

#[track_caller]
fn assert_split(
    profile: &Profile,
    metric: &str,
    functions: [&str; 2],
    truth: [f64; 2],
    points: f64,
) {
    let [part, other] = functions.map(|name| Stacks::of(profile, metric).under(name) as f64);
    assert_near(percent(part, other), percent(truth[0], truth[1]), points);
}

#[test]
fn time_in_system_calls_is_in_the_graph_as_kernel_time() {
    as_ordinary_user(|| {
        let (profile, [total, computing, reading]) = record("kernel 800");
        assert_has_all_cpu_time(&profile, total);
        let (classifier, mut sums) = (Classifier::new(&profile), [0.0; 2]);
        for (stack, weight) in all_samples(&profile) {
            let category = profile.categories.category(classifier.of_stack(stack));
            sums[usize::from(category == Category::Kernel.into())] += weight as f64;
        }
        assert_near(percent(sums[1], sums[0]), percent(reading, computing), 3.0);
    });
}

#[test]
fn work_on_the_beat_of_the_samples_has_its_true_shares() {
    as_ordinary_user(|| {
        // The beat is short beside a time slice, so a busy machine favours neither part.
        let (profile, _) = record("beat 100000");
        assert_split(&profile, "samples", ["early_in_beat", "late_in_beat"], [30.0, 70.0], 3.0);
    });
}

#[test]
fn short_and_long_waits_have_their_true_shares() {
    as_ordinary_user(|| check_waits(""));
}

#[test]
fn short_and_long_waits_have_their_true_shares_under_ptrace() {
    // This sampler shows runnable time as running.
    without_perf_events(|| check_waits(" asleep"));
}

fn check_waits(option: &str) {
    for count in [150, 40] {
        let (profile, [_, short, long]) = record(&format!("waits {count}{option}"));
        assert_split(&profile, "blocked", ["short_wait", "long_wait"], [short, long], 5.0);
    }
}

#[test]
fn short_threads_and_the_thread_that_spawns_them_have_their_true_shares() {
    as_ordinary_user(|| {
        let (profile, [total, spawner, jobs]) = record("threads 700");
        assert_has_all_cpu_time(&profile, total);
        assert_split(&profile, "samples", ["short_job", "compute"], [jobs, spawner], 3.0);
    });
}

#[test]
fn short_processes_and_constant_switching_lose_no_cpu_time() {
    as_ordinary_user(|| {
        for arguments in ["processes", "ping-pong 100000"] {
            let (profile, [total, ..]) = record(arguments);
            assert_has_all_cpu_time(&profile, total);
        }
    });
}

#[test]
fn another_event_ranks_by_its_own_count() {
    as_ordinary_user(|| {
        let settings = Settings { event: Some("page-faults".into()), ..Settings::default() };
        let profile = Stage::with("numbers").launch("./numbers faults", settings).finish();
        let default = &profile[profile.meta.default_metric].name;
        assert_split(&profile, default, ["burst", "trickle"], [95.0, 5.0], 3.0);
    });
}

#[test]
fn stopping_a_ring_keeps_its_samples_however_many_threads_sleep() {
    as_ordinary_user(|| {
        let settings = Settings { entries: Some(200), ..Settings::default() };
        let stage = Stage::with("numbers");
        let session = stage.launch("./numbers pool 500", settings);
        stage.wait_for_file("ready");
        let first = session.recording.buffer().generation;
        wait_until("two wraps", || session.recording.buffer().generation >= first + 2);
        // The samples of the threads' starts can make those wraps, so the ring may still hold them.
        let computed = |profile: &_| Stacks::of(profile, "samples").under("compute");
        wait_until("a ring full of the work", || computed(&session.recording.snapshot()) >= 195);
        let kept = computed(&stop(&session.recording));
        assert!(kept >= 180, "{kept} of 200");
    });
}
