//! The ptrace sampler, on a machine that refuses perf events.

use std::os::unix::process::ExitStatusExt;

use flamewatch_recorder::{Feature, Sampler, Settings, Target, capabilities};

use crate::reading::{Stacks, sample_count, thread_names, warning_count};
use crate::refusals::refused;
use crate::sampling::check_split;
use crate::stage::{Stage, assert_runs_on, status_field, stop, wait_until};
use crate::users::without_perf_events;

#[test]
fn split_has_its_known_shares() {
    without_perf_events(|| {
        let stage = Stage::with("split");
        let session = stage.launch("./split 1000", Settings::default());
        assert_eq!(session.recording.sampler(), Sampler::Ptrace);
        let profile = session.finish();
        check_split(&profile, 4.0);
        assert_eq!(warning_count(&profile, "ptrace_sampler"), 1);
    });
}

#[test]
fn what_is_lost_is_said_with_its_cure() {
    without_perf_events(|| {
        let allowed = capabilities();
        assert_eq!(allowed.sampler, Some(Sampler::Ptrace));
        assert!(!allowed.features.contains(&Feature::Kernel));
        assert!(allowed.limits[0].effect.contains("ptrace") && allowed.limits[0].command.is_some());
        let settings = Settings { sampler: Some(Sampler::Perf), ..Settings::default() };
        refused(Target::Launch(Stage::new().launch_of("true")), settings, "To allow it:");
    });
}

#[test]
fn signals_and_exit_status_are_unchanged() {
    without_perf_events(|| {
        let stage = Stage::with("tricks");
        assert_eq!(
            stage.launch("./tricks signals", Settings::default()).child.wait().code(),
            Some(42)
        );

        let session = stage.launch("./tricks burn", Settings::default());
        let samples = || sample_count(&session.recording.flush());
        wait_until("samples", || samples() > 0);
        session.child.signal(libc::SIGSTOP);
        wait_until("the stop", || {
            samples() == samples() && status_field(session.child.pid(), "State").starts_with('t')
        });
        let before = samples();
        assert_eq!([samples(), samples(), samples()], [before; 3]);
        session.child.signal(libc::SIGCONT);
        wait_until("more samples", || samples() > before);
        session.child.signal(libc::SIGUSR1);
        assert_eq!(session.child.wait().signal(), Some(libc::SIGUSR1));
    });
}

#[test]
fn children_and_exec_are_followed() {
    without_perf_events(|| {
        let stage = Stage::with("tricks");
        stage
            .run("cp tricks second; echo './tricks exec; ./tricks main-exits 200; true' > both.sh");
        let profile = stage.record("sh both.sh");
        assert_eq!(thread_names(&profile), ["sh", "tricks", "second", "tricks", "tricks"]);
        let cpu = Stacks::of(&profile, "cpu");
        cpu.assert_share("main;burn", 55.0..=78.0);
        cpu.assert_share("survivor;burn", 22.0..=45.0);
    });
}

#[test]
fn a_program_keeps_its_name_through_a_slow_exec() {
    without_perf_events(|| {
        let stage = Stage::with("tricks");
        stage.run("cp tricks second");
        assert_eq!(thread_names(&stage.record("./tricks slow-exec")), ["tricks", "second"]);
    });
}

#[test]
fn a_thread_that_renames_itself_and_blocks_gets_the_name() {
    without_perf_events(|| {
        let stage = Stage::with("tricks");
        let session = stage.launch("./tricks rename-and-block", Settings::default());
        let is_named = |name| thread_names(&session.recording.flush()) == [name];
        wait_until("the first name", || is_named("tricks"));
        stage.touch("go");
        wait_until("the second name", || is_named("idle"));
    });
}

#[test]
fn stopping_lets_go_and_the_program_can_be_attached_again() {
    without_perf_events(|| {
        let stage = Stage::with("tricks");
        let session = stage.launch("./tricks burn", Settings::default());
        stop(&session.recording);
        assert_runs_on(session.child.pid());

        let target = Target::Attach(vec![session.child.pid()]);
        let again =
            flamewatch_recorder::Recording::start(target.clone(), Settings::default(), drop)
                .unwrap();
        refused(target, Settings::default(), "is traced by");
        wait_until("samples", || sample_count(&again.recording.snapshot()) > 20);
        assert_eq!(session.child.terminate().signal(), Some(libc::SIGTERM));
        Stacks::of(&stop(&again.recording), "samples").assert_mostly("main;burn", 90.0);
    });
}
