//! One thread or process works on alone, after those like it have finished.

use std::ops::Range;

use flamewatch_profile::{Profile, ThreadId};
use flamewatch_protocol::{FindingView, format};

use super::evidence::{Evidence, LEAST_TIME, family, length};
use super::load::{Load, ThreadLoad, stretches};
use super::{Found, percent};
use crate::command_line;

/// Of the whole time.
const LEAST_SHARE: f64 = 0.25;
/// For this share of the time at least, several of them ran at once.
const LEAST_PARALLEL: f64 = 0.1;

pub fn find(evidence: &Evidence) -> Option<Found> {
    let (profile, load) = (evidence.profile, evidence.load.as_ref()?);
    let whole = length(evidence.span.as_ref()?);
    let candidates = load.threads.iter().filter(|thread| thread.busy >= LEAST_SHARE / 2.0 * whole);
    let (thread, bins) = candidates
        .filter_map(|thread| Some((thread, longest_alone(load, thread)?)))
        .max_by_key(|(_, bins)| bins.len())?;
    let time = load.time(&bins);
    let share = (length(&time) / whole).min(1.0);
    if share < LEAST_SHARE || length(&time) < 4.0 * LEAST_TIME as f64 {
        return None;
    }
    let is_peer =
        |other: &&ThreadLoad| other.id != thread.id && are_peers(profile, thread.id, other.id);
    let peers: Vec<&ThreadLoad> = load.threads.iter().filter(is_peer).collect();
    let mut together = vec![0.0; load.all.len()];
    for &(bin, busy) in peers.iter().chain([&thread]).flat_map(|peer| &peer.bins) {
        together[bin as usize] += busy;
    }
    let parallel = together[..bins.start].iter().filter(|&&busy| busy >= 1.5).count();
    if (parallel as f64) < LEAST_PARALLEL * load.all.len() as f64 {
        return None;
    }
    let process = profile[thread.id].process;
    let is_process = peers.iter().any(|peer| profile[peer.id].process != process);
    let subject = match is_process {
        true => command_line::title(&profile[process]),
        false => profile[thread.id].label(),
    };
    let (alone, part) = (format::duration(length(&time)), percent(share));
    let others =
        if peers.len() == 1 { "1 other".into() } else { format!("{} others", peers.len()) };
    Some(Found {
        kind: "straggler",
        importance: 0.5 + share,
        text: format!(
            "{subject} runs alone for {alone}, {part} of the time, after {others} like it"
        ),
        subject,
        view: FindingView { range: Some(time), ..evidence.view(&[thread.id], None) },
    })
}

fn longest_alone(load: &Load, thread: &ThreadLoad) -> Option<Range<usize>> {
    let alone = thread.bins.iter().filter(|&&(bin, busy)| busy >= 0.8 * load.all[bin as usize]);
    stretches(alone.map(|&(bin, _)| bin as usize), 2).into_iter().max_by_key(Range::len)
}

/// A pool's threads, or the runs of one program. A main thread often works alone by design.
fn are_peers(profile: &Profile, straggler: ThreadId, other: ThreadId) -> bool {
    let (straggler, other) = (&profile[straggler], &profile[other]);
    let is_main = straggler.tid == profile[straggler.process].pid;
    family(&straggler.name) == family(&other.name)
        && match straggler.process == other.process {
            true => !is_main,
            false => profile[straggler.process].name == profile[other.process].name,
        }
}
