//! The ptrace sampler's numbers, against the programs' own CPU clocks.

use std::sync::Arc;
use std::time::Duration;

use flamewatch_profile::{Category, Profile};
use flamewatch_recorder::{Sampler, Settings};

use crate::reading::{Stacks, category_percent, thread_names};
use crate::stage::{Stage, assert_runs_on, stop, wait_until};
use crate::users::{as_ordinary_user, without_perf_events};

/// Five times the usual rate, so that a short run has little noise.
fn fast() -> Settings {
    Settings { interval: Some(Duration::from_millis(1)), ..Settings::default() }
}

fn number_in(stage: &Stage, file: &str) -> f64 {
    std::fs::read_to_string(stage.path(file)).unwrap().parse().unwrap()
}

/// Checks that the profile holds all of the CPU time.
fn record(stage: &Stage, arguments: &str, settings: Settings) -> Arc<Profile> {
    let profile = stage.launch(&format!("./accounts {arguments}"), settings).finish();
    let clock = number_in(stage, "clock");
    let total = Stacks::of(&profile, "cpu").total() as f64;
    assert!((total / clock - 1.0).abs() < 0.03, "{total} ns for a clock of {clock}");
    profile
}

#[track_caller]
fn assert_share(profile: &Profile, path: &str, percent: f64) {
    for metric in ["samples", "cpu"] {
        Stacks::of(profile, metric).assert_share(path, percent - 5.0..=percent + 5.0);
    }
}

#[test]
fn time_in_system_calls_is_kernel_time_under_its_caller() {
    without_perf_events(|| {
        let profile = record(&Stage::with("accounts"), "kernel 10", fast());
        assert_share(&profile, "main;read_random … [kernel]", 80.0);
        assert!((75..=85).contains(&category_percent(&profile, Category::Kernel)));
    });
}

#[test]
fn time_in_page_faults_is_kernel_time_under_its_caller() {
    without_perf_events(|| {
        let profile = record(&Stage::with("accounts"), "faults 400", fast());
        Stacks::of(&profile, "cpu").assert_mostly("main;touch_pages;[kernel]", 30.0);
    });
}

#[test]
fn work_on_a_beat_is_not_sampled_in_step() {
    without_perf_events(|| {
        let stage = Stage::with("accounts");
        let profile = record(&stage, "beat 4000", fast());
        assert_share(&profile, "first_fifth", number_in(&stage, "percent"));
    });
}

#[test]
fn threads_that_live_under_a_millisecond_have_their_share() {
    without_perf_events(|| {
        let profile = record(&Stage::with("accounts"), "short-threads 4000", Settings::default());
        // Starting and ending the threads takes its part too.
        for metric in ["samples", "cpu"] {
            let stacks = Stacks::of(&profile, metric);
            let (short, main) = (stacks.under("short_job"), stacks.under("main_job"));
            assert!((74..=86).contains(&(100 * short / (short + main))), "{short} to {main}");
        }
    });
}

#[test]
fn processes_that_live_under_a_millisecond_are_sampled() {
    without_perf_events(|| {
        let profile = record(&Stage::with("accounts"), "short-processes 1000", Settings::default());
        let sampled = Stacks::of_threads(&profile, "samples", "true").total() * 5_000_000;
        assert!(2 * sampled > Stacks::of(&profile, "cpu").total(), "{sampled} ns");
    });
}

#[test]
fn a_library_that_takes_the_place_of_another_has_its_own_name() {
    without_perf_events(|| {
        let stage = Stage::with("accounts");
        stage.run(
            "for x in a b; do cc -O2 -shared -fPIC -DPLUGIN=in_$x accounts.c -o lib$x.so; done",
        );
        let profile = record(&stage, "reloaded 10", fast());
        assert_share(&profile, "in_a", 20.0);
        assert_share(&profile, "in_b", 80.0);
    });
}

#[test]
fn a_thread_that_is_named_after_it_began_to_wait_has_that_name() {
    without_perf_events(|| {
        let stage = Stage::with("accounts");
        let has_name =
            |profile: Arc<Profile>| profile.threads.iter().any(|it| it.name == "named-asleep");
        let session = stage.launch("./accounts named-asleep 1000 600000", Settings::default());
        stage.wait_for_file("ready");
        assert!(has_name(stop(&session.recording)));
        assert!(has_name(stage.record("./accounts named-asleep 50 1000")));
        assert!(has_name(stage.record("./accounts named-asleep 1000 0")));
    });
}

#[test]
fn more_threads_than_descriptors_are_followed() {
    without_perf_events(|| {
        nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE, 1024, 1024)
            .unwrap();
        let stage = Stage::with("accounts");
        let profile = stage.record("./accounts crowd 1100 500");
        assert!(Stacks::of(&profile, "cpu").under("hot;compute") > 450_000_000);

        let target = stage.spawn("./accounts crowd 2000 100000");
        wait_until("the threads", || {
            crate::stage::status_field(target.0.id(), "Threads") == "2002"
        });
        let recording = target.attach(Settings::default());
        wait_until("samples", || Stacks::of(&recording.snapshot(), "samples").under("hot") > 20);
        assert_eq!(thread_names(&stop(&recording)).len(), 2002);
        assert_runs_on(target.0.id());
    });
}

#[test]
fn a_daemon_is_followed_by_both_samplers() {
    as_ordinary_user(|| {
        let stage = Stage::with("accounts");
        for sampler in [Sampler::Perf, Sampler::Ptrace] {
            let settings = Settings { sampler: Some(sampler), ..Settings::default() };
            let profile = record(&stage, "daemon 500", settings);
            Stacks::of(&profile, "cpu").assert_mostly("main;hot;compute", 90.0);
        }
    });
}
