//! `--time-calls`, against a program's own log of its calls.

use flamewatch_profile::{Lane, Profile, Time};
use flamewatch_recorder::{Recording, Sampler, Settings, Target};

use crate::reading::warning_count;
use crate::stage::{Stage, assert_runs_on, stop, wait_until};
use crate::users::as_ordinary_user;

/// Runs the test as an ordinary user, where the machine has hardware breakpoints.
fn with_program(test: impl Fn(&Stage)) {
    as_ordinary_user(|| {
        let stage = Stage::new();
        let probe = Target::Launch(stage.launch_of("true"));
        match Recording::start(probe, timing(&["getppid"]), drop) {
            Err(error)
                if ["no hardware", "x86-64"].iter().any(|it| error.to_string().contains(it)) =>
            {
                return eprintln!("Skipped: {error}");
            }
            started => _ = started.unwrap().recording.stop(),
        }
        stage.run("c++ -O2 -g -pthread timed.cpp -o timed");
        test(&stage);
    });
}

fn timing(names: &[&str]) -> Settings {
    Settings { time_calls: names.iter().map(ToString::to_string).collect(), ..Settings::default() }
}

fn slice_count(profile: &Profile) -> usize {
    profile.threads.iter().map(|thread| thread.slice_count(Lane::User)).sum()
}

/// Each slice must be one logged call that returned. Gives how many calls were logged.
fn check_against_log(stage: &Stage, profile: &Profile) -> usize {
    let log = std::fs::read_to_string(stage.path("calls.log")).unwrap();
    let numbers = |line: &str| line.split(' ').map(|it| it.parse().unwrap()).collect();
    let mut calls: Vec<Vec<Time>> = log.lines().map(numbers).collect();
    let count = calls.len();
    for thread in &profile.threads {
        for slice in thread.slices(Lane::User) {
            let is_it = |call: &Vec<Time>| {
                Some(call[0]) == thread.tid
                    && (call[1]..=call[2]).contains(&slice.start)
                    && (call[3]..=call[4]).contains(&slice.end)
            };
            let place = calls.iter().position(is_it);
            calls.swap_remove(place.unwrap_or_else(|| panic!("no call was {slice:?}")));
        }
    }
    count
}

/// How many calls were timed, and how many only counted.
fn timed_and_untimed(stage: &Stage, mode: &str, function: &str) -> (usize, usize) {
    stage.run("rm -f calls.log");
    let profile = stage.launch(&format!("./timed {mode}"), timing(&[function])).finish();
    let counts = (slice_count(&profile), warning_count(&profile, "untimed_calls") as usize);
    assert_eq!(counts.0 + counts.1, check_against_log(stage, &profile), "{mode}: {counts:?}");
    counts
}

#[test]
fn every_call_is_counted_and_no_duration_is_wrong() {
    with_program(|stage| {
        assert_eq!(timed_and_untimed(stage, "recursive", "recursive"), (400, 0));
        assert_eq!(timed_and_untimed(stage, "unwound", "unwound"), (30, 60));
        assert_eq!(timed_and_untimed(stage, "many", "many"), (60, 0));
        assert_eq!(timed_and_untimed(stage, "maybe", "tail"), (50, 50));
        // A caller through a pointer is known only once it has called.
        let (timed, _) = timed_and_untimed(stage, "dispatch", "tail");
        assert!((1..=50).contains(&timed), "{timed}");
        let of_library = stage.launch("./timed library", timing(&["getppid"])).finish();
        assert_eq!(slice_count(&of_library), 50);
    });
}

#[test]
fn timing_starts_and_stops_in_a_running_program() {
    with_program(|stage| {
        let mut program = stage.spawn("./timed serve");
        stage.wait_for_file("started");
        let recording = program.attach(Settings::default());
        recording.time_calls(&["unwound".into()]).unwrap();
        wait_until("calls", || slice_count(&recording.snapshot()) > 20);
        let refusal = recording.time_calls(&["unwoun".into()]).unwrap_err().to_string();
        assert!(refusal.contains("no native function has that name"), "{refusal}");
        assert_eq!(recording.timed_functions(), ["unwound"]);
        recording.time_calls(&[]).unwrap();
        let count = slice_count(&recording.flush());
        stage.touch("enough");
        assert!(program.0.wait().unwrap().success());
        let profile = stop(&recording);
        assert_eq!(slice_count(&profile), count);
        check_against_log(stage, &profile);
    });
}

#[test]
fn timing_that_costs_too_much_is_switched_off() {
    with_program(|stage| {
        let session = stage.launch("./timed flood", timing(&["tiny"]));
        wait_until("the switch", || session.recording.timed_functions().is_empty());
        assert_runs_on(session.child.pid());
        stage.touch("enough");
        let profile = session.finish();
        assert!(profile.warnings.iter().any(|it| it.message.contains("was switched off")));
    });
}

#[test]
fn a_refusal_names_its_cure_before_the_program_has_run() {
    with_program(|stage| {
        let ptrace = Settings { sampler: Some(Sampler::Ptrace), ..timing(&["tiny"]) };
        for (settings, cure) in [
            (timing(&["folded_in"]), "Time its caller \"main\""),
            (timing(&["looping"]), "jumps back to its first instruction"),
            (timing(&["fail"]), "never returns"),
            (timing(&["memset"]), "picks one of several versions"),
            (timing(&["tiny", "work", "note"]), "Time fewer at once"),
            (ptrace, "takes perf events"),
        ] {
            let target = Target::Launch(stage.launch_of("./timed serve"));
            let refusal = Recording::start(target, settings, drop).unwrap_err().to_string();
            assert!(refusal.contains(cure), "{refusal}");
        }
        assert!(!stage.path("started").exists());
    });
}
