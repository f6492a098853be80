//! For most of the time, no thread of the program runs.

use flamewatch_protocol::FindingView;

use super::evidence::{Evidence, LEAST_TIME, length, sum};
use super::{Found, percent};

const LEAST_SHARE: f64 = 0.5;

pub fn find(evidence: &Evidence) -> Option<Found> {
    let (metric, load, span) =
        (evidence.blocked?, evidence.load.as_ref()?, evidence.span.as_ref()?);
    let paused = evidence.profile.paused.iter();
    let paused =
        paused.map(|it| length(&(it.start.max(span.start)..it.end.min(span.end))).max(0.0));
    let recorded = length(span) - paused.sum::<f64>();
    let busy = load.all.iter().map(|&busy| f64::from(busy.min(1.0))).sum::<f64>() * load.bin as f64;
    if busy > (1.0 - LEAST_SHARE) * recorded {
        return None;
    }
    // An idle pool would outweigh the few threads whose waits make the program slow.
    let workers = Some(load.workers()).filter(|workers| !workers.is_empty());
    let threads = workers.unwrap_or_else(|| evidence.scope.threads.clone());
    let waits = evidence.weigh(metric, &threads, &[evidence.scope.range()]);
    let waited = sum(&waits);
    let share = waited / (waited + threads.iter().map(|&id| load.busy(id)).sum::<f64>());
    if waited < LEAST_TIME as f64 || share < LEAST_SHARE {
        return None;
    }
    let (place, function) = evidence.mostly_waiting_in(&waits);
    let wait = if threads.len() == 1 { "waits" } else { "wait" };
    let subject = format!("{wait} {} of the time", percent(share));
    Some(Found {
        kind: "mostly-waiting",
        importance: 0.3 + share.min(0.75),
        text: format!("{} {subject}{place}", evidence.threads_named(&threads)),
        subject,
        view: FindingView { metric: "blocked".into(), ..evidence.view(&threads, function) },
    })
}
