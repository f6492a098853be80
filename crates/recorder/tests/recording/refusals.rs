//! What cannot be recorded gets its cause and its cure.

use std::time::Duration;

use flamewatch_recorder::{
    Error, Feature, Launch, Recording, Sampler, Settings, Target, capabilities,
};

use crate::stage::Stage;
use crate::users::{as_ordinary_user, handed_over, is_root, this_test_again};

#[track_caller]
pub fn refused(target: Target, settings: Settings, words: &str) -> Error {
    let error = Recording::start(target, settings, drop).unwrap_err();
    assert!(error.to_string().contains(words), "{error}");
    error
}

#[test]
fn a_launch_that_fails_says_why_and_leaves_no_child() {
    let stage = Stage::new();
    stage.run("echo '#!/no/such/shell' > local-tool; chmod +x local-tool");
    for sampler in [Some(Sampler::Perf), Some(Sampler::Ptrace)] {
        let lost = Launch { cwd: Some(stage.path("gone")), ..stage.launch_of("true") };
        for (launch, words) in [
            (
                stage.launch_of("no-such-program"),
                "\"no-such-program\" was not found in PATH. Check",
            ),
            (stage.launch_of("./missing"), "Check its path"),
            (stage.launch_of("local-tool"), "Put ./ before it"),
            (stage.launch_of("./local-tool"), "interpreter"),
            (stage.launch_of("./split.c"), "chmod +x"),
            (stage.launch_of(""), "empty"),
            (stage.launch_of("a\0b"), "NUL"),
            (lost, "Cannot enter the folder"),
        ] {
            refused(Target::Launch(launch), Settings { sampler, ..Settings::default() }, words);
        }
    }
    let any_child = libc::WNOHANG | libc::__WNOTHREAD;
    let flags = nix::sys::wait::WaitPidFlag::from_bits_retain(any_child);
    assert_eq!(nix::sys::wait::waitpid(None, Some(flags)), Err(nix::errno::Errno::ECHILD));
}

#[test]
fn a_pid_must_be_a_live_process() {
    let mut exited = std::process::Command::new("true").spawn().unwrap();
    exited.wait().unwrap();
    let own_thread = std::thread::scope(|scope| {
        let attach = || Target::Attach(vec![nix::unistd::gettid().as_raw() as u32]);
        scope.spawn(move || refused(attach(), Settings::default(), "is a thread")).join().unwrap()
    });
    assert!(matches!(own_thread, Error::Target(_)));
    for pid in [exited.id(), 0, u32::MAX] {
        refused(Target::Attach(vec![pid]), Settings::default(), "No process has the pid");
    }
    refused(Target::Attach(Vec::new()), Settings::default(), "Give a pid");
}

#[test]
fn a_process_that_is_not_ours_needs_sudo() {
    let check = |pid| {
        let error = refused(Target::Attach(vec![pid]), Settings::default(), "sudo");
        assert!(matches!(error, Error::NotAllowed(_)));
    };
    if let Some(pid) = handed_over() {
        return check(pid.parse().unwrap());
    }
    // The kernel guards a process whose binary we may not read as it does another user's.
    let stage = Stage::with("tricks");
    stage.run("chmod 111 tricks");
    let target = stage.spawn("./tricks wait-then-burn");
    if !is_root() {
        return check(target.0.id());
    }
    let output = this_test_again(None, &target.0.id().to_string()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
}

#[test]
fn a_feature_is_allowed_exactly_when_it_is_listed() {
    as_ordinary_user(|| {
        let (stage, allowed) = (Stage::new(), capabilities());
        assert_eq!(allowed.sampler, Some(Sampler::Perf));
        assert!(allowed.events.contains(&"page-faults"));
        let features_in_use = |settings| {
            let session = stage.launch("true", settings);
            // Until it has ended, it holds the locked memory that the next one needs.
            session.finish();
            session.recording.features().to_vec()
        };
        assert_eq!(features_in_use(Settings::default()), allowed.features);
        for feature in Feature::ALL {
            let settings = Settings { features: Some(vec![feature]), ..Settings::default() };
            if allowed.features.contains(&feature) {
                assert_eq!(features_in_use(settings), [feature]);
            } else {
                refused(Target::Launch(stage.launch_of("true")), settings, "sudo sysctl");
            }
        }
    });
}

#[test]
fn settings_out_of_range_are_wrong_usage() {
    let usual = Settings::default;
    for (settings, words) in [
        (Settings { interval: Some(Duration::ZERO), ..usual() }, "interval"),
        (Settings { stack_size: 65536, ..usual() }, "65528"),
        (Settings { entries: Some(0), ..usual() }, "at least one"),
        (Settings { event: Some("bogus".into()), ..usual() }, "Choose from cpu-clock"),
        (
            Settings {
                event: Some("page-faults".into()),
                sampler: Some(Sampler::Ptrace),
                ..usual()
            },
            "perf sampler",
        ),
    ] {
        let error = refused(Target::Launch(Stage::new().launch_of("true")), settings, words);
        assert!(matches!(error, Error::Setting(_)));
    }
}

#[test]
fn settings_at_the_ends_of_their_ranges_work() {
    let stage = Stage::with("tricks");
    for (interval, stack_size) in
        [(*Settings::INTERVALS.start(), 257), (*Settings::INTERVALS.end(), 65528)]
    {
        for sampler in [Some(Sampler::Perf), Some(Sampler::Ptrace)] {
            let (entries, duration) = (Some(usize::MAX), Some(Duration::MAX));
            let settings = Settings {
                interval: Some(interval),
                stack_size,
                sampler,
                entries,
                duration,
                ..Settings::default()
            };
            let profile = stage.launch("./tricks burn 30", settings).finish();
            assert_eq!(crate::reading::sample_count(&profile) > 0, interval.as_secs() == 0);
        }
    }
}
