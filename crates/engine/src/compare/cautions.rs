//! What can make a run look faster than it was.

use flamewatch_profile::{Meta, Profile, Warning};

/// The warnings that say that some of a run is not in its profile.
pub fn missing_data(profile: &Profile) -> impl Iterator<Item = &Warning> {
    const KINDS: [&str; 4] = ["cut_off", "lost_events", "lost_samples", "unread_members"];
    profile.warnings.iter().filter(|warning| KINDS.contains(&warning.kind.as_str()))
}

/// A note for each side and kind of missing data. The runs before come first.
pub fn of_missing_data(runs: &[&Profile], runs_before: usize) -> Vec<String> {
    // Two parts of one profile lack the same.
    if runs.iter().all(|run| std::ptr::eq(*run, runs[0])) {
        return Vec::new();
    }
    by_side(runs, runs_before, |side, run| {
        let note = |warning: &Warning| format!("A run {side} is not whole. {}", warning.message);
        missing_data(run).map(note).collect()
    })
}

/// A note for each side on which the program failed, unless it ended alike in all runs.
pub fn of_failures(runs: &[&Profile], runs_before: usize) -> Vec<String> {
    if runs.iter().all(|run| failure(run) == failure(runs[0])) {
        return Vec::new();
    }
    by_side(runs, runs_before, |side, run| {
        let note = |how| {
            format!("In a run {side} the program ended with {how}, so it may have done less work.")
        };
        Vec::from_iter(failure(run).map(note))
    })
}

fn failure(run: &Profile) -> Option<&str> {
    run.meta.fact(Meta::ENDED_WITH)
}

fn by_side(
    runs: &[&Profile],
    runs_before: usize,
    notes_on: impl Fn(&str, &Profile) -> Vec<String>,
) -> Vec<String> {
    let mut notes = Vec::new();
    for (place, run) in runs.iter().enumerate() {
        for note in notes_on(if place < runs_before { "before" } else { "after" }, run) {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
    }
    notes
}
