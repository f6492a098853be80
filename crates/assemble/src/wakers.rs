//! Charges a wait on a futex that names no holder to the thread that wakes that futex.
//!
//! Whoever releases a lock has held it since its last release. So all who wait for it are charged
//! at each release, to what the waker's own rows say that it did meanwhile. Its stack at the wake
//! only fills the gaps, since a tail call often takes the holding function out of that.
//!
//! A wait on a condition counts too, unless it is a wait for work. That is so where several threads
//! wait on it, at one stack or in one function, as a pool's do, and where the waker serves clients.

use std::collections::BTreeMap;
use std::ops::Range;

use flamewatch_profile::{Builder, Category, Classifier, Profile, StackId, ThreadId, Time};
use hashbrown::{HashMap, HashSet};

use crate::blame::LockId;
use crate::ledger::{Cause, Place};
use crate::{Assembler, Host, MILLISECOND, UserStack, WaitTarget};

/// A futex that nobody has waited on in this time is forgotten.
const FUTEXES_LAST: Time = 5000 * MILLISECOND;
const MOST_REMEMBERED: usize = 1 << 14;
/// A waiter is charged at most once in this time, and the waker is looked up once for each.
const STEP: Time = MILLISECOND;
const MOST_STEPS: Time = 64;
/// What the word of a plain mutex holds while threads wait for it.
const CONTENDED: u32 = 2;
const MOST_SEARCHED: usize = 256;
/// The frames and the rows that a search looks at.
const NEAREST: usize = 24;

/// A thread is about to wake those that wait on any of these addresses.
#[derive(Debug)]
pub struct Wake {
    pub futexes: Range<u64>,
    pub user: UserStack,
}

#[derive(Default)]
pub(crate) struct Wakers {
    futexes: BTreeMap<LockId, Futex>,
    /// By pid, the stacks that wait on a futex, each with its tid. `None` stands for several.
    stacks: HashMap<(u32, StackId), Option<u32>>,
    /// The threads that wait for clients, and the stacks at which they do.
    servers: HashSet<u32>,
    serving: HashSet<StackId>,
    classifier: Classifier,
    /// Wakes up to this time may not have been seen.
    missed_until: Time,
}

#[derive(Default)]
struct Futex {
    seen: Time,
    woken: Time,
    /// It has been waited on with a value that no mutex has.
    is_no_mutex: bool,
    waiters: Vec<Waiter>,
}

#[derive(Clone, Copy)]
struct Waiter {
    tid: u32,
    /// When the wait began, which tells it from the thread's later ones.
    began: Time,
    charged: Time,
    /// The time of a read that no wake has followed yet.
    read: Option<Time>,
}

impl Wakers {
    pub fn miss_until(&mut self, time: Time) {
        self.missed_until = self.missed_until.max(time);
    }

    /// `blocked_since` gives `None` for a thread that is gone.
    pub fn forget_old(&mut self, now: Time, blocked_since: impl Fn(u32) -> Option<Option<Time>>) {
        self.servers.retain(|&tid| blocked_since(tid).is_some());
        self.futexes.retain(|_, futex| {
            futex.waiters.retain(|waiter| blocked_since(waiter.tid) == Some(Some(waiter.began)));
            !futex.waiters.is_empty() || futex.seen > now - FUTEXES_LAST
        });
        if self.stacks.len() + self.serving.len() > MOST_REMEMBERED {
            self.stacks.clear();
            self.serving.clear();
        }
    }

    /// Follows the stacks to their new ids, after a compaction.
    pub fn relocate(&mut self, builder: &mut Builder, old: &Profile) {
        let mut stacks = Vec::from_iter(self.stacks.drain());
        let mut serving = Vec::from_iter(self.serving.drain());
        let all = stacks.iter_mut().map(|((_, stack), _)| stack).chain(&mut serving);
        builder.absorb_stacks(old, all);
        self.stacks.extend(stacks);
        self.serving.extend(serving);
    }

    fn is_in_lock(&mut self, profile: &Profile, stack: StackId) -> bool {
        // Frames get their names late, so a stack's category is not kept.
        self.classifier.update(profile);
        let frames = Vec::from_iter(profile.frames_of(stack).take(NEAREST));
        let frames = frames.into_iter().rev().map(|frame| &profile[frame]);
        let pair = self.classifier.along(profile, StackId::ROOT, frames).last();
        pair.is_some_and(|pair| profile.categories.category(pair) == Category::Locks.into())
    }
}

impl<H: Host> Assembler<H> {
    /// A read has found the thread waiting at `stack`.
    pub(crate) fn await_waker(
        &mut self,
        tid: u32,
        stack: StackId,
        target: &WaitTarget,
    ) -> Option<()> {
        let (wakers, now) = (self.wakers.as_mut()?, self.rows.now());
        let (thread, &WaitTarget::Futex { address, expected }) = (self.threads.get(&tid)?, target)
        else {
            if matches!(target, WaitTarget::Clients(_)) {
                wakers.servers.insert(tid);
                wakers.serving.insert(stack);
            }
            return None;
        };
        let only = wakers.stacks.entry((thread.pid, stack)).or_insert(Some(tid));
        *only =
            only.filter(|other| *other == tid || !self.threads.contains_key(other)).and(Some(tid));
        let (id, began) = ((thread.pid, address), thread.ledger.blocked_since()?);
        (wakers.futexes.len() < MOST_REMEMBERED || wakers.futexes.contains_key(&id))
            .then_some(())?;
        let futex = wakers.futexes.entry(id).or_default();
        (futex.seen, futex.is_no_mutex) = (now, futex.is_no_mutex || expected != CONTENDED);
        match futex.waiters.iter_mut().find(|it| (it.tid, it.began) == (tid, began)) {
            Some(waiter) => waiter.read = Some(now),
            None => futex.waiters.push(Waiter { tid, began, charged: began, read: Some(now) }),
        }
        Some(())
    }

    pub(crate) fn wake(&mut self, pid: u32, tid: u32, Wake { futexes, user }: Wake) -> Option<()> {
        let (mut wakers, now) = (self.wakers.take()?, self.rows.now());
        // Only a wake through the system call itself has one address, and can be that of a mutex.
        let (mut due, is_bare) = (Vec::new(), futexes.end - futexes.start == 1);
        let mut waiting = 0;
        for (_, futex) in wakers.futexes.range_mut((pid, futexes.start)..(pid, futexes.end)) {
            let since = std::mem::replace(&mut futex.woken, now).max(wakers.missed_until);
            let blocked_since = |tid| self.threads.get(&tid)?.ledger.blocked_since();
            futex.waiters.retain(|waiter| blocked_since(waiter.tid) == Some(waiter.began));
            waiting += futex.waiters.len();
            for waiter in &mut futex.waiters {
                if since < now && (waiter.read.is_some() || now - waiter.charged >= STEP) {
                    due.push((*waiter, since.max(waiter.began), is_bare && !futex.is_no_mutex));
                    (waiter.charged, waiter.read) = (now, None);
                }
            }
        }
        let (mut user, mut at_wake) = (Some(user), None);
        for (waiter, since, is_mutex) in due {
            let Some(place) = self.threads[&waiter.tid].ledger.caught() else { continue };
            let is_lock = is_mutex || wakers.is_in_lock(self.rows.builder.profile(), place.0);
            if !is_lock && (waiting > 1 || self.has_queue_behind(&wakers, pid, place.0)) {
                wakers.stacks.insert((pid, place.0), None);
            }
            let is_in_pool = wakers.stacks.get(&(pid, place.0)) == Some(&None);
            if is_lock || !(is_in_pool || wakers.servers.contains(&tid)) {
                at_wake = at_wake.or_else(|| self.place_of(tid, user.take()?, None));
                let waker = Waker { wakers: &wakers, pid, tid, at_wake, holds_lock: is_lock };
                self.charge(&waker, (waiter, place), since..now);
            }
        }
        self.wakers = Some(wakers);
        Some(())
    }

    /// In some pools one thread waits for a job while it holds a lock, and the rest wait for that
    /// lock in the same function.
    fn has_queue_behind(&self, wakers: &Wakers, pid: u32, stack: StackId) -> bool {
        let futexes = wakers.futexes.range((pid, 0)..=(pid, u64::MAX)).map(|(_, futex)| futex);
        let queued = futexes
            .take(MOST_SEARCHED)
            .filter(|it| !it.is_no_mutex)
            .flat_map(|it| it.waiters.first());
        let mut places = queued.filter_map(|waiter| self.threads.get(&waiter.tid)?.ledger.caught());
        places.any(|(other, _)| part_in_one_function(self.rows.builder.profile(), stack, other))
    }

    /// The waker is known to be the cause throughout `held`, which stands for the rest of the wait.
    fn charge(
        &mut self,
        waker: &Waker,
        (waiter, place): (Waiter, Place),
        held: Range<Time>,
    ) -> Option<()> {
        let unblamed = self.threads.get_mut(&waiter.tid)?.ledger.take_unblamed(&mut self.rows)?;
        let owed = unblamed.min(held.end - waker.wakers.missed_until);
        let (length, target) =
            (held.end - held.start, self.rows.builder.profile().wait_target(place.1));
        let steps = (length / STEP).clamp(1, MOST_STEPS);
        let mut shares: Vec<(Cause, Time)> = Vec::new();
        for step in 0..steps {
            let instant = held.start + length * (2 * step + 1) / (2 * steps);
            let (cause, share) = (self.cause_at(waker, instant), (owed + step) / steps);
            match shares.iter_mut().find(|(known, _)| Some(*known) == cause) {
                Some((_, sum)) => *sum += share,
                None => shares.extend(cause.map(|cause| (cause, share))),
            }
        }
        for (cause, share) in shares.into_iter().filter(|&(_, share)| share > 0) {
            cause.of(&mut self.rows.builder, target).charge(&mut self.rows, share);
        }
        // A read comes at a random instant, so its cause is a fair one for the uncaught waits.
        let cause = self.cause_at(waker, waiter.read?.max(held.start));
        let cause = cause.map(|cause| cause.of(&mut self.rows.builder, target));
        self.threads.get_mut(&waiter.tid)?.ledger.set_waker(cause);
        Some(())
    }

    /// What the waker was doing, or who kept it waiting in turn. `None` if it was idle.
    fn cause_at(&self, waker: &Waker, instant: Time) -> Option<Cause> {
        let thread = self.threads.get(&waker.tid).filter(|it| it.ledger.is_recorded())?;
        let (row, profile) = (thread.row?, self.rows.builder.profile());
        let place = place_at(profile, row, instant, self.rows.timing.interval / 2);
        let futex_waiters =
            place.and_then(|(stack, _)| waker.wakers.stacks.get(&(waker.pid, stack)));
        // The holder of a pool's lock may also give up waiting for a job, which no wake tells of.
        let receives = |stack| {
            let mut frames = profile.frames_of(stack).take(NEAREST);
            waker.holds_lock
                && futex_waiters.is_some()
                && frames.any(|it| profile.frame_name(it).contains("recv"))
        };
        if place.is_some_and(|(stack, _)| waker.wakers.serving.contains(&stack) || receives(stack))
        {
            return None;
        }
        let own = place.or(waker.at_wake).filter(|_| futex_waiters != Some(&None));
        thread.ledger.cause_of_wait_at(instant).or(own.map(|place| Cause { thread: row, place }))
    }
}

struct Waker<'a> {
    wakers: &'a Wakers,
    pid: u32,
    tid: u32,
    at_wake: Option<Place>,
    holds_lock: bool,
}

/// Whether two stacks first differ by their places in one function.
fn part_in_one_function(profile: &Profile, mut a: StackId, mut b: StackId) -> bool {
    while profile[a].parent != profile[b].parent {
        // A parent's row comes before its children's.
        let deeper = if profile[a].parent > profile[b].parent { &mut a } else { &mut b };
        *deeper = profile[*deeper].parent;
    }
    let function =
        |stack: StackId| Some(profile[profile.inline_chain(profile[stack].frame).last()?].function);
    a != b && function(a) == function(b)
}

/// The stack of the row that stands for this instant. A row stands for the time before it.
fn place_at(profile: &Profile, thread: ThreadId, instant: Time, slack: Time) -> Option<Place> {
    let samples = &profile[thread].samples;
    let walls = samples.weights(profile.metric_named("wall")?);
    let row =
        samples.rows_in(&(instant..Time::MAX)).take(NEAREST).find(|&row| walls.get(row) > 0)?;
    let (stack, start) = (samples.stacks().at(row), samples.times().at(row) - walls.get(row));
    let has_stack = !profile.frame_name(profile[stack].frame).ends_with("no stack]");
    (has_stack && start - slack <= instant).then(|| (stack, samples.tags().get(row)))
}
