//! A large share of the running time goes to allocation, garbage collection, a JIT compiler or locks.

use flamewatch_profile::{Category, CategoryPair, StackId};

use super::evidence::{Evidence, Weights, sum};
use super::{Found, percent};

const LEAST_SHARE: f64 = 0.2;

pub fn allocation(evidence: &Evidence) -> Option<Found> {
    let counts =
        |stack| evidence.classifier.of_stack(stack) == CategoryPair::MemoryAllocation.into();
    find(evidence, "allocation", "Allocating memory", true, counts)
}

/// A collection falls on whichever function happens to allocate next, so none is named.
pub fn garbage_collection(evidence: &Evidence) -> Option<Found> {
    let label = |stack| evidence.profile.categories.label(evidence.category(stack));
    let counts = |stack| label(stack) == Category::GCCC.label();
    find(evidence, "garbage-collection", "Garbage collection", false, counts)
}

pub fn compilation(evidence: &Evidence) -> Option<Found> {
    let counts = |stack| evidence.category(stack) == Category::JITCompilation.into();
    find(evidence, "jit-compilation", "JIT compilation", false, counts)
}

/// Even a lock that no other thread wants takes time, so this alone is no contention.
pub fn locking(evidence: &Evidence) -> Option<Found> {
    let counts = |stack| evidence.category(stack) == Category::Locks.into();
    find(evidence, "locking", "Locking", true, counts)
}

fn find(
    evidence: &Evidence,
    kind: &'static str,
    subject: &str,
    names_the_site: bool,
    counts: impl Fn(StackId) -> bool,
) -> Option<Found> {
    let part: Weights = evidence.work.iter().copied().filter(|&(stack, _)| counts(stack)).collect();
    let share = sum(&part) / evidence.total;
    if !evidence.weighs_running() || share < LEAST_SHARE {
        return None;
    }
    let (place, function) =
        if names_the_site { evidence.mostly_in(&part, "under") } else { Default::default() };
    Some(Found {
        kind,
        importance: share,
        text: format!("{subject} takes {} of {}{place}", percent(share), evidence.measure()),
        subject: subject.into(),
        view: evidence.view(&[], function),
    })
}
