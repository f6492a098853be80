//! Finds where the running holder of a lock is.
//!
//! Its stack comes from a sample, which counts only if the lock was surely held then. A short hold
//! seldom has one, so the last sample that did count stands for the waits of its length, as a
//! caught wait does for uncaught ones.

use flamewatch_profile::{FunctionKind, StackId, ThreadId, Time};
use hashbrown::HashMap;

use crate::MILLISECOND;
use crate::ledger::{Cause, KERNEL, Ledger, Place, RUNNING};
use crate::rows::{Label, Rows};

const OFF_CPU: Label = ("[waiting for a CPU]", FunctionKind::Label);
/// A lock that nobody has waited for in this time is forgotten.
const LOCKS_LAST: Time = 5000 * MILLISECOND;
const MOST_LOCKS: usize = 4096;
/// Each is for waits half as long as the one before, down from two sampling intervals.
const CLASSES: usize = 7;

/// A process, and an address in it.
pub(crate) type LockId = (u32, u64);

#[derive(Default)]
pub(crate) struct RunningHolders {
    locks: HashMap<LockId, Lock>,
    /// By tid, the lock that each thread was last seen to wait for.
    waiters: HashMap<u32, LockId>,
}

#[derive(Default)]
struct Lock {
    seen: Time,
    /// When a thread that waits for it last woke, which may have given it another holder.
    woken: Time,
    holders: [Option<Cause>; CLASSES],
    /// The callers of the last sample that surely held it.
    callers: Option<StackId>,
}

impl RunningHolders {
    pub fn note_wait(&mut self, tid: u32, id: LockId, now: Time) {
        if self.locks.len() < MOST_LOCKS || self.locks.contains_key(&id) {
            self.locks.entry(id).or_default().seen = now;
            self.waiters.insert(tid, id);
        }
    }

    pub fn note_wake(&mut self, tid: u32, now: Time) {
        if let Some(lock) = self.waiters.get(&tid).and_then(|id| self.locks.get_mut(id)) {
            lock.woken = now;
        }
    }

    /// For a sampler that stops the thread, and so can see that it holds the lock.
    pub fn note_holding(&mut self, id: LockId, holder: Cause) {
        self.locks.entry(id).and_modify(|lock| lock.holders[0] = Some(holder));
    }

    /// `since` is when the wait for the lock began.
    pub fn find(
        &mut self,
        rows: &mut Rows,
        id: LockId,
        (thread, holder): (ThreadId, &Ledger),
        since: Time,
    ) -> Cause {
        let here = |place| Cause { thread, place };
        let (now, is_exact) = (rows.now(), rows.timing.exact);
        let found = self.locks.get_mut(&id).and_then(|lock| {
            if !is_exact {
                return lock.holders[0];
            }
            let callers = |place: Place| Some(rows.builder.profile()[place.0].parent);
            let sure = holder.sample_since(since.max(lock.woken));
            lock.callers = sure.and_then(callers).or(lock.callers);
            // One that has lost its CPU gives no new sample, but its last may be in the same call.
            let last = holder.sample_since(Time::MIN).filter(|_| !holder.is_running());
            let found = sure.or(last.filter(|&last| callers(last) == lock.callers)).map(here);
            match (2 * rows.timing.interval / (now - since).max(1)).checked_ilog2() {
                // It may be the read itself that has taken the holder's CPU.
                Some(class) if !holder.is_blocked() => {
                    let standing = &mut lock.holders[(class as usize).min(CLASSES - 1)];
                    *standing = found.or(*standing);
                    *standing
                }
                // One that has just been woken is still where it slept.
                _ => holder.caught().map(here).or(found),
            }
        });
        let label = match holder.is_running() {
            false if is_exact => OFF_CPU,
            true if is_exact && rows.hides_kernel() && holder.has_missed_last_sample() => KERNEL,
            _ => RUNNING,
        };
        found.unwrap_or_else(|| here(rows.label(Place::default(), label)))
    }

    pub fn forget_old(&mut self, now: Time, is_live: impl Fn(u32) -> bool) {
        self.locks.retain(|_, lock| lock.seen > now - LOCKS_LAST);
        self.waiters.retain(|&tid, id| is_live(tid) && self.locks.contains_key(id));
    }
}
