//! The flight recorder.

use flamewatch_profile::Profile;
use flamewatch_recorder::Settings;

use crate::reading::{Stacks, all_samples, check_order, thread_names, warning_count};
use crate::stage::{Stage, stop, wait_until};

fn row_count(profile: &Profile) -> usize {
    profile.threads.iter().map(|thread| thread.samples.len()).sum()
}

/// A few rows that close the threads' accounts come on top, and a row can count several samples.
#[track_caller]
fn assert_entries(profile: &Profile, entries: usize) {
    let counts = all_samples(profile);
    let samples = counts.iter().map(|&(_, count)| count as usize).sum::<usize>();
    let kept = row_count(profile) - counts.len() + samples;
    assert!(
        samples <= entries && (entries - 10..entries + 40).contains(&kept),
        "{samples}, {kept}"
    );
}

#[test]
fn a_ring_keeps_the_newest_samples_and_the_rows_of_their_span() {
    let stage = Stage::with("split");
    let session =
        stage.launch("./split 100000", Settings { entries: Some(300), ..Settings::default() });
    let recording = &session.recording;
    recording.add_marker("old");
    wait_until("two wraps", || recording.buffer().generation >= 2);
    recording.add_marker("new");
    let profile = stop(recording);

    assert_entries(&profile, 300);
    assert!(recording.buffer().size == 300 && recording.buffer().position < 300);
    let markers = profile.threads.iter().flat_map(|thread| thread.markers.iter());
    assert_eq!(markers.map(|it| profile.frame_name(it.frame)).collect::<Vec<_>>(), ["new"]);
    let dropped: usize = profile.threads.iter().map(|thread| thread.states.dropped()).sum();
    assert!(dropped > 0);
}

#[test]
fn tables_stay_bounded_when_stacks_keep_changing() {
    let stage = Stage::with("tricks");
    let session =
        stage.launch("./tricks wander", Settings { entries: Some(100), ..Settings::default() });
    let mut largest = 0;
    wait_until("thirty wraps", || {
        let profile = session.recording.snapshot();
        check_order(&profile);
        largest = largest.max(profile.stacks.len());
        session.recording.buffer().generation >= 30
    });
    // Three thousand samples bring nearly 600,000 new stack rows.
    assert!(largest < 200_000, "{largest}");
    let profile = stop(&session.recording);
    assert_eq!(thread_names(&profile), ["tricks", "idle"]);
    assert_entries(&profile, 100);
    assert_eq!(profile.threads.len(), 2);
    assert!(profile.counters.len() <= 2);
    Stacks::of(&profile, "samples").assert_mostly("main;go_left", 95.0);
    Stacks::of_threads(&profile, "blocked", "idle").assert_mostly("stays_blocked", 100.0);
}

#[test]
fn ping_pong_costs_old_states_and_no_samples() {
    let stage = Stage::with("tricks");
    let session = stage
        .launch("./tricks ping-pong", Settings { memory_limit: 2 << 20, ..Settings::default() });
    let states = |count: fn(&flamewatch_profile::Thread) -> usize| {
        session.recording.snapshot().threads.iter().map(|thread| count(thread)).sum::<usize>()
    };
    wait_until("states to be dropped", || states(|thread| thread.states.dropped()) > 0);
    let profile = stop(&session.recording);
    assert!(states(|thread| thread.states.len()) * 24 <= 1 << 20);
    assert_eq!(warning_count(&profile, "states_cut"), 1);
    assert!(profile.threads.iter().all(|thread| thread.samples.times().dropped() == 0));
}

#[test]
fn the_memory_limit_turns_a_recording_into_a_ring() {
    let stage = Stage::with("tricks");
    let session =
        stage.launch("./tricks wander", Settings { memory_limit: 3 << 20, ..Settings::default() });
    wait_until("four wraps", || session.recording.buffer().generation >= 4);
    let profile = stop(&session.recording);
    assert_eq!(warning_count(&profile, "memory_limit"), 1);
    assert!(profile.stacks.len() * 32 < 4 << 20, "{}", profile.stacks.len());
    assert!(row_count(&profile) > 100, "{}", row_count(&profile));
}
