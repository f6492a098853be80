//! Threads wait for each other's locks, for good. The recorder marks each of them.

use flamewatch_profile::{Metric, ThreadId, Time};
use flamewatch_protocol::FindingView;

use super::Found;
use super::evidence::{Evidence, short};

/// The sentence describes no more of the threads.
const MOST_DESCRIBED: usize = 3;
/// Of a thread's time after its marker. Being killed takes a little.
const LEAST_SHARE: f64 = 0.9;

pub fn find(evidence: &Evidence) -> Option<Found> {
    let (profile, span) = (evidence.profile, evidence.span.as_ref()?);
    profile.metric_named(Metric::CAUSED)?;
    let marked = |&thread: &ThreadId| Some((thread, profile.deadlocked_at(thread)?));
    let (threads, times): (Vec<_>, Vec<Time>) =
        evidence.scope.threads.iter().filter_map(marked).unzip();
    let range = times.into_iter().max()?.max(span.start)..span.end.saturating_add(1);
    let (joiner, caused) = (evidence.joiner(), evidence.joiner().caused(&range));
    let describe = |&thread: &ThreadId| {
        // A program may have had a third thread release one of the locks.
        let mut rows = joiner.waiting(&[thread], &range);
        let all: f64 = rows.iter().map(|row| row.weight as f64).sum();
        let (target, _) = super::sites::heaviest(rows.iter().map(|it| (it.target, it.weight)))?;
        rows.retain(|row| row.target == target);
        let wait = joiner.join(&rows, &caused)?;
        let (waiter, holder) = (wait.waiters, wait.holders?);
        let is_stuck = (waiter.weight.min(holder.weight)) as f64 >= LEAST_SHARE * all;
        let (function, lock) = (short(&waiter.function), short(&wait.target));
        is_stuck.then(|| {
            format!("{} waits in {function} for {lock}, which {} holds", waiter.name, holder.name)
        })
    };
    let parts: Vec<_> = threads.iter().take(MOST_DESCRIBED).map(describe).collect::<Option<_>>()?;
    let view = evidence.view(&threads, None);
    Some(Found {
        kind: "deadlock",
        importance: 3.0,
        text: format!("Deadlock: {}", parts.join("; ")),
        subject: "Deadlock".into(),
        view: FindingView { metric: "blocked".into(), range: Some(range), ..view },
    })
}
