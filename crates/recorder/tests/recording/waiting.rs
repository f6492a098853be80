//! What blocked threads wait on, and who keeps them waiting, under both samplers.

use std::sync::Arc;

use flamewatch_profile::{Marker, Profile, Tag};
use flamewatch_recorder::{Error, Recording, Sampler, Settings, Target};

use crate::reading::{Stacks, marker_names};
use crate::stage::{Session, Stage, with_each_sampler};
use crate::users::as_ordinary_user;

fn check(arguments: &str, check: impl Fn(&Stage, &Profile)) {
    as_ordinary_user(|| {
        let stage = Stage::with("contention");
        let command = format!("./contention {arguments}");
        with_each_sampler(&stage, &command, |_, profile| check(&stage, &profile));
    });
}

/// The time that threads of this name waited on `target`.
fn waited(profile: &Profile, name: &str, target: &str) -> i64 {
    let blocked = profile.metric_named("blocked").unwrap();
    let is_it = |tag: &Tag| &profile[tag.key] == Tag::WAITS_ON && &profile[tag.value] == target;
    let threads = profile.threads.iter().filter(|thread| thread.name.starts_with(name));
    let rows = threads.flat_map(|it| (0..it.samples.len()).map(|row| (&it.samples, row)));
    rows.filter(|(samples, row)| profile[samples.tags().get(*row)].iter().any(is_it))
        .map(|(samples, row)| samples.weights(blocked).get(row))
        .sum()
}

/// On a busy machine it is also true that the holder waits for a CPU, at a place that is not known.
#[track_caller]
fn assert_mostly_in(caused: &Stacks, path: &str) {
    let on_cpu = caused.total() - caused.under("[waiting for a CPU]");
    caused.assert_mostly(path, 30.0 * on_cpu.max(1) as f64 / caused.total() as f64);
}

#[test]
fn a_holder_that_sleeps_is_charged_all_the_waiting() {
    check("asleep 1500", |_, profile| {
        let (caused, waited) = (Stacks::of(profile, "caused"), waited(profile, "", "config"));
        caused.assert_mostly("sleeper;reload_config", 90.0);
        assert_eq!(Stacks::of_threads(profile, "caused", "janitor").total(), 0);
        assert!(waited > 1_500_000_000 && (waited * 9 / 10..=waited).contains(&caused.total()));
    });
}

#[test]
fn a_holder_that_runs_is_charged_only_for_what_it_does_under_the_lock() {
    for shape in ["running 1500", "brief 2500"] {
        check(shape, |_, profile| {
            let caused = Stacks::of_threads(profile, "caused", "reloader");
            // Brief holds on a busy machine may cause waits only when they are preempted.
            if shape.starts_with("running")
                || caused.under("[waiting for a CPU]") < caused.total() / 2
            {
                assert_mostly_in(&caused, "rebuild_config;inside");
            }
            caused.assert_share("outside", 0.0..=2.0);
        });
    }
}

#[test]
fn a_chain_of_waits_is_followed_to_its_end() {
    check("chain 1500", |_, profile| {
        let caused = Stacks::of(profile, "caused");
        caused.assert_mostly("writer;flush", 90.0);
        assert!(caused.total() > 2 * waited(profile, "middle", "disk"));
    });
}

#[test]
fn each_thread_of_a_deadlock_is_marked_and_no_bystander() {
    check("deadlock 1200", |_, profile| {
        let marked = profile.threads.iter().filter(|thread| !thread.markers.is_empty());
        let mut names = Vec::from_iter(marked.map(|thread| thread.name.as_str()));
        names.sort_unstable();
        assert_eq!(
            (names, marker_names(profile)),
            (vec!["north", "south"], vec![Marker::DEADLOCK; 2])
        );
        assert!(waited(profile, "north", "disk") > 0 && waited(profile, "south", "config") > 0);
    });
}

#[test]
fn workers_that_wait_for_work_blame_nobody() {
    check("pool 700", |_, profile| {
        assert!(waited(profile, "acceptor", "config") > 0);
        assert_eq!((Stacks::of(profile, "caused").total(), marker_names(profile).len()), (0, 0));
    });
}

#[test]
fn each_wait_says_what_it_is_for() {
    check("targets 700", |stage, profile| {
        let port = std::fs::read_to_string(stage.path("port")).unwrap();
        for (thread, target) in [
            ("on_pipe", "a pipe from feeder"),
            ("on_socket", &format!("127.0.0.1:{port}")),
            ("on_child", "the child feeder"),
            ("on_file", stage.path("ledger").to_str().unwrap()),
            ("on_thread", "the thread janitor"),
            ("janitor", "a timer"),
        ] {
            assert!(waited(profile, thread, target) > 100_000_000, "{thread} on {target}");
        }
    });
}

#[test]
fn waiting_for_the_gil_is_charged_to_the_function_that_holds_it() {
    as_ordinary_user(|| {
        let stage = Stage::new();
        let script = "import threading, time\n\
            def hog():\n    while True: sum(range(1000))\n\
            def ping():\n    for _ in range(200): time.sleep(0.001)\n\
            threading.Thread(target=hog, daemon=True).start()\nping()\n";
        std::fs::write(stage.path("gil.py"), script).unwrap();
        with_each_sampler(&stage, "/usr/bin/python3 gil.py", |_, profile| {
            assert!(waited(&profile, "", "the GIL") > 300_000_000);
            assert_mostly_in(&Stacks::of(&profile, "caused"), "hog");
        });
    });
}

/// `None` on a machine that has no hardware breakpoints.
fn with_wakers(stage: &Stage, command: &str) -> Option<Arc<Profile>> {
    let settings = Settings { wakers: true, ..Settings::default() };
    match Recording::start(Target::Launch(stage.launch_of(command)), settings, drop) {
        Err(Error::NotAllowed(why)) if why.contains("no hardware breakpoints") => {
            eprintln!("skipped: {why}");
            None
        }
        started => {
            let started = started.unwrap();
            Some(Session { recording: started.recording, child: started.child.unwrap() }.finish())
        }
    }
}

#[test]
fn wakers_explain_the_locks_and_channels_of_rust() {
    // `nobody` may not be able to reach the compiler.
    let stage = Stage::new();
    stage.run("rustc -O -g --edition 2021 wakers.rs");
    let Some(profile) = with_wakers(&stage, "./wakers mutex 1500") else { return };
    let caused = Stacks::of(&profile, "caused");
    caused.assert_mostly("wakers::reload_config", 90.0);
    assert_eq!(Stacks::of_threads(&profile, "caused", "janitor").total(), 0);
    let waited = waited(&profile, "worker", "wakers::CONFIG");
    assert!(waited > 1_500_000_000 && (waited * 3 / 4..=waited).contains(&caused.total()));

    let profile = with_wakers(&stage, "./wakers channel 700").unwrap();
    Stacks::of(&profile, "caused").assert_mostly("wakers::produce", 50.0);

    let profile = with_wakers(&stage, "./wakers pools 1000").unwrap();
    assert!(Stacks::of_threads(&profile, "blocked", "receiver").total() > 2_000_000_000);
    assert_eq!(Stacks::of(&profile, "caused").total(), 0);
}

#[test]
fn wakers_explain_a_condition_variable_unless_a_pool_waits_on_it() {
    as_ordinary_user(|| {
        let stage = Stage::with("contention");
        let Some(profile) = with_wakers(&stage, "./contention reply 1000") else { return };
        Stacks::of(&profile, "caused").assert_mostly("answer", 90.0);
        let profile = with_wakers(&stage, "./contention jobs 1000").unwrap();
        assert!(Stacks::of_threads(&profile, "blocked", "idler").total() > 2_000_000_000);
        assert_eq!(Stacks::of(&profile, "caused").total(), 0);
    });
}

#[test]
fn wakers_are_refused_with_the_ptrace_sampler() {
    let settings = Settings { wakers: true, sampler: Some(Sampler::Ptrace), ..Settings::default() };
    let started = Recording::start(Target::Launch(Stage::new().launch_of("true")), settings, drop);
    assert!(started.err().unwrap().to_string().contains("takes the perf sampler"));
}
