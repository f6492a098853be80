//! Threads and processes that come, go and change.

use flamewatch_recorder::{Feature, Sampler, Settings};

use crate::reading::{Stacks, sample_count, thread_names, warning_count, weights};
use crate::stage::{Stage, assert_runs_on, status_field, stop, wait_until};
use crate::users::{as_each_user, as_ordinary_user};

#[test]
fn short_lived_children_and_threads_appear_with_their_stacks() {
    as_ordinary_user(|| {
        let profile = Stage::with("churn").record("./churn");
        let count_in = |function| {
            let runs =
                |stack| profile.frames_of(stack).any(|it| profile.frame_name(it) == function);
            let threads = profile.threads.iter();
            threads
                .filter(|it| weights(&profile, it, "samples").any(|(stack, _)| runs(stack)))
                .count()
        };
        let (children, threads) = (count_in("child_work"), count_in("thread_work"));
        eprintln!("{children} children, {threads} threads");
        assert!(children >= 297 && threads >= 297);
        assert_eq!(profile.processes.len(), 301);
        assert_eq!(warning_count(&profile, "blocked_stacks_refused"), 0);
        assert_eq!(
            thread_names(&profile).iter().filter(|&&name| name == "short-lived").count(),
            300
        );
        Stacks::of(&profile, "samples").assert_share("[truncated]", 0.0..=2.0);
    });
}

#[test]
fn exec_starts_a_new_program_under_the_old_pid() {
    as_each_user(|| {
        let stage = Stage::with("tricks");
        stage.run("cp tricks second");
        let profile = stage.record("./tricks exec");
        assert_eq!(thread_names(&profile), ["tricks", "second"]);
        assert_eq!(profile.processes[0].pid, profile.processes[1].pid);
        Stacks::of_threads(&profile, "samples", "second").assert_mostly("main;burn", 95.0);
    });
}

#[test]
fn a_launched_program_is_not_charged_for_freeing_our_memory() {
    let (stage, _ballast) = (Stage::new(), std::hint::black_box(vec![1u8; 256 << 20]));
    let profile = stage.record("sleep 0.1");
    assert_eq!(Stacks::of(&profile, "samples").under("setup_new_exec … exit_mmap"), 0);
    assert!(Stacks::of(&profile, "wall").total() >= 100_000_000);
}

#[test]
fn a_process_outlives_its_main_thread() {
    as_ordinary_user(|| {
        let stage = Stage::with("tricks");
        Stacks::of(&stage.record("./tricks main-exits 300"), "samples")
            .assert_mostly("survivor;burn", 95.0);

        let paused = Settings { paused: true, ..Settings::default() };
        let session = stage.launch("./tricks main-exits", paused);
        wait_until("the main thread's exit", || {
            status_field(session.child.pid(), "State").starts_with('Z')
        });
        session.recording.resume();
        wait_until("samples", || sample_count(&session.recording.snapshot()) > 0);
        drop(session);

        let target = stage.spawn("./tricks main-exits");
        wait_until("the main thread's exit", || {
            status_field(target.0.id(), "State").starts_with('Z')
        });
        let recording = target.attach(Settings::default());
        wait_until("samples", || sample_count(&recording.snapshot()) >= 200);
        Stacks::of(&stop(&recording), "samples").assert_mostly("survivor;burn", 95.0);
    });
}

#[test]
fn a_signal_handler_sits_on_the_code_that_it_interrupted() {
    let profile = Stage::with("tricks").record("./tricks handler");
    Stacks::of(&profile, "samples").assert_mostly("main;signalled … on_signal;burn", 95.0);
}

#[test]
fn attaching_takes_in_running_children_and_stopping_harms_nobody() {
    as_each_user(|| {
        let stage = Stage::with("tricks");
        let target = stage.spawn("./tricks fork");
        stage.wait_for_file("ready");
        let recording = target.attach(Settings::default());
        wait_until("samples", || sample_count(&recording.snapshot()) >= 300);
        let profile = stop(&recording);
        assert_eq!(thread_names(&profile), ["tricks", "tricks"]);
        Stacks::of(&profile, "samples").assert_mostly("main;burn", 99.0);
        assert_runs_on(target.0.id());
    });
}

#[test]
fn attaching_to_a_program_that_keeps_making_threads_counts_each_once() {
    as_ordinary_user(|| {
        let stage = Stage::with("tricks");
        let target = stage.spawn("./tricks threads");
        stage.wait_for_file("ready");
        let recording = target.attach(Settings::default());
        wait_until("samples", || sample_count(&recording.snapshot()) >= 500);
        let profile = stop(&recording);
        let (samples, cpu) =
            (Stacks::of(&profile, "samples").total(), Stacks::of(&profile, "cpu").total());
        assert!(samples * 1_000_000 <= cpu * 11 / 10, "{samples} samples in {cpu} ns");
        assert_eq!(thread_names(&profile).iter().filter(|&&name| name == "idle").count(), 200);
    });
}

#[test]
fn a_child_that_is_being_forked_during_the_attach_is_sampled() {
    for sampler in [Sampler::Perf, Sampler::Ptrace] {
        let stage = Stage::with("tricks");
        let mut target = stage.spawn("./tricks slow-forks");
        stage.wait_for_file("ready");
        let recording = target.attach(Settings { sampler: Some(sampler), ..Settings::default() });
        stage.wait_for_file("forked");
        stage.touch("go");
        assert!(target.0.wait().unwrap().success());
        recording.flush();
        let profile = stop(&recording);
        let children = profile.threads.iter().filter(|it| it.tid != Some(target.0.id().into()));
        let weights = children.map(|it| weights(&profile, it, "cpu").map(|(_, time)| time).sum());
        let weights: Vec<i64> = weights.collect();
        assert_eq!(
            weights.iter().filter(|&&it| it > 20_000_000).count(),
            12,
            "{sampler:?}: {weights:?}"
        );
    }
}

#[test]
fn children_can_be_left_out() {
    let settings = Settings { no_features: vec![Feature::Children], ..Settings::default() };
    let profile = Stage::with("churn").launch("./churn 5 5", settings).finish();
    assert_eq!((profile.processes.len(), profile.threads.len()), (1, 6));
}

#[test]
fn a_filter_picks_a_thread_up_when_it_takes_its_name() {
    let settings =
        Settings { threads: vec!["nothing".into(), "e-cOM".into()], ..Settings::default() };
    let profile = Stage::with("tricks").launch("./tricks rename", settings).finish();
    assert_eq!(thread_names(&profile), ["Late-Comer"]);
    assert!((150..270).contains(&sample_count(&profile)), "{}", sample_count(&profile));
}

#[test]
fn a_filter_leaves_out_threads_that_only_inherited_a_matching_name() {
    let settings = Settings { threads: vec!["split".into()], ..Settings::default() };
    let profile = Stage::with("split").launch("./split 10", settings).finish();
    assert!(thread_names(&profile).iter().all(|&name| name == "split"));
    assert_eq!(Stacks::of(&profile, "samples").under("phase_sixty"), 0);
}
