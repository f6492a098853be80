//! Threads spend a large part of their time blocked on a lock.
//!
//! Waiting for work is not that: condition variables, sleeps and polls are in another category.

use flamewatch_profile::{Category, FunctionId, StackId, ThreadId};
use flamewatch_protocol::{FindingView, WaitInfo};

use super::evidence::{Evidence, LEAST_TIME, Weights, short, sum};
use super::sites::MOST_CALLEES;
use super::{Found, percent};

/// Of the time of the threads that wait.
const LEAST_SHARE: f64 = 0.15;
/// Parts of the names of calls that wait for work.
const RECEIVING: [&str; 2] = ["recv", "accept"];

pub fn find(evidence: &Evidence) -> Option<Found> {
    let (metric, sites, scope) = (evidence.blocked?, &evidence.sites, evidence.scope);
    let is_lock = |stack| evidence.category(stack) == Category::Locks.into();
    let waits = evidence.weigh(metric, &scope.threads, &[scope.range()]);
    let (on_locks, others): (Weights, Weights) = waits.iter().partition(|it| is_lock(it.0));
    let (function, _) = sites.heaviest(&on_locks)?;

    let (mut threads, mut waited, mut lived) = (Vec::<ThreadId>::new(), 0.0, 0.0);
    let blocked = scope.by(metric);
    for &thread in &scope.threads {
        let (mut here, mut all) = (0.0, 0.0);
        blocked.each_weight(thread, |stack, _, weight| {
            let is_here = is_lock(stack) && sites.function(stack) == Some(function);
            here += if is_here { weight as f64 } else { 0.0 };
            all += weight as f64;
        });
        all += evidence.load.as_ref().map_or(0.0, |load| load.busy(thread));
        // Chance spreads waits unevenly over a pool, so a thread counts from a lower share.
        if here > 0.0 && here >= LEAST_SHARE / 3.0 * all {
            threads.push(thread);
            (waited, lived) = (waited + here, lived + all);
        }
    }
    let receiving = sum(&receiving(evidence, &others, function));
    let is_idle_pool = receiving >= 0.5 * waited / threads.len() as f64;
    if waited < (LEAST_SHARE * lived).max(LEAST_TIME as f64) || is_idle_pool {
        return None;
    }
    let (subject, share) = (evidence.name(function), waited / lived);
    let wait = if threads.len() == 1 { "waits" } else { "wait" };
    let (who, part) = (evidence.threads_named(&threads), percent(share));
    let lock = evidence.joiner().lock_in(function, &threads, &scope.range());
    let lock = lock.and_then(describe).unwrap_or_default();
    Some(Found {
        kind: "contended-lock",
        importance: 1.0 + share,
        text: format!("{who} {wait} {part} of the time for a lock in {subject}{lock}"),
        subject,
        view: FindingView { metric: "blocked".into(), ..evidence.view(&threads, Some(function)) },
    })
}

/// "Held up" is true of the end of a chain of waits too, which holds another lock.
fn describe(WaitInfo { target, waiters, holders, .. }: WaitInfo) -> Option<String> {
    let lock = Some(short(&target)).filter(|lock| !lock.is_empty())?;
    let all = holders.as_ref().map_or(0, |it| it.weight).max(waiters.weight);
    Some(match holders.filter(|holders| holders.weight > all / 3) {
        None => format!(": {lock}, whose holder is not known"),
        Some(it) if it.function_weight < all / 4 => format!(": {lock}"),
        Some(it) if it.function.is_empty() => format!(": {lock}, held up by {}", it.name),
        Some(it) => format!(": {lock}, held up by {} in {}", it.name, short(&it.function)),
    })
}

/// In some pools, one idle thread waits for work while it holds the lock, and the rest queue behind it.
fn receiving(evidence: &Evidence, waits: &Weights, site: FunctionId) -> Weights {
    let profile = evidence.profile;
    let receives = |&(stack, _): &(StackId, i64)| {
        let callees = profile
            .frames_of(stack)
            .take(MOST_CALLEES)
            .take_while(|&frame| profile[frame].function != site);
        let mut names = callees.map(|frame| profile.frame_name(frame));
        names.any(|name| RECEIVING.iter().any(|part| name.contains(part)))
    };
    evidence.sites.part(waits, site).into_iter().filter(receives).collect()
}
