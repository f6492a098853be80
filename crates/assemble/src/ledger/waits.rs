//! Shares a thread's blocked time out among the stacks that were read while it was blocked.
//!
//! Every wait's length is known, but a short one is seldom caught by a read. So waits are sorted
//! into classes by length, and a caught wait also stands for the uncaught ones of its own class.
//! The total of each class is then exact, and a long wait never takes the time of short ones.
//!
//! A woken thread counts as blocked until it gets a CPU, and shows no stack meanwhile. On a busy
//! machine that makes short waits look long, so a class that is seen only in this state goes with
//! the next shorter one.
//!
//! A source that only polls states cannot tell the lengths of short waits. They are then all one
//! class, and each read stands for the blocked time since the read before.
//!
//! A read may also find what causes the wait. Each row that the read stands for then has a twin in
//! the metric `caused`, on the thread that is to blame.

use std::ops::Range;

use flamewatch_profile::{FunctionKind, Profile, Tag, ThreadId, Time};
use hashbrown::HashMap;

use super::Place;
use crate::MILLISECOND;
use crate::rows::{Label, Ring, Rows, Weights};

const BLOCKED: Label = ("[blocked, no stack]", FunctionKind::Label);
/// Uncaught time goes to its class's last stack once there is this much.
const PATIENCE: Time = 300 * MILLISECOND;
/// And it is shown with no stack once there is this much.
const LONG_PATIENCE: Time = 1500 * MILLISECOND;
/// Waits up to the first are one class, and so are those from the second. Other classes span a
/// factor of two.
const CLASSED: (Time, Time) = (MILLISECOND / 32, 512 * MILLISECOND);
/// A longer wait is idleness, whose rows must not push work out of a ring.
const LONGEST_ENTRY: Time = 100 * MILLISECOND;

/// What a read has found of a wait.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caught {
    pub place: Place,
    pub cause: Option<Cause>,
}

/// The thread that keeps another waiting, and where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cause {
    pub thread: ThreadId,
    pub place: Place,
}

#[derive(Debug, Default)]
pub(super) struct Waits {
    /// The part of the present wait that is in no row yet.
    present: Time,
    /// The last read of the present wait, and its time.
    pub caught: Option<Caught>,
    read: Time,
    /// The part of it that is in rows with no cause, and the cause that a wake has given it.
    unblamed: Time,
    pub waker: Option<Cause>,
    pub last_blamed: Option<(Range<Time>, Cause)>,
    /// The present wait was seen to be over, with the thread still waiting for a CPU.
    pub is_woken: bool,
    classes: Vec<Class>,
}

#[derive(Debug)]
struct Class {
    /// The logarithm of its waits' lengths.
    scale: u32,
    uncaught: Time,
    last_caught: Option<Caught>,
    has_woken_waits: bool,
}

impl Waits {
    pub fn add(&mut self, time: Time) {
        self.present += time;
    }

    pub fn catch(&mut self, rows: &mut Rows, row: ThreadId, caught: Caught) {
        if !rows.timing.exact {
            self.add_to_class(rows, row, None, Some(caught));
        } else if self.caught.is_some_and(|earlier| earlier.cause != caught.cause) {
            // Each of two reads stands for the time that is nearer to it.
            let mut earlier = (self.present - (rows.now() - self.read) / 2).max(0);
            self.present -= earlier;
            write(rows, row, self.caught, &mut earlier, Ring::Extra);
        }
        (self.caught, self.read) = (Some(caught), rows.now());
    }

    pub fn forget_stack(&mut self) {
        (self.caught, self.is_woken, self.unblamed, self.waker) = (None, false, 0, None);
    }

    pub fn take_unblamed(&mut self, rows: &mut Rows, row: ThreadId) -> Time {
        self.write_present(rows, row);
        std::mem::take(&mut self.unblamed)
    }

    fn write_present(&mut self, rows: &mut Rows, row: ThreadId) {
        if self.caught.is_none_or(|caught| caught.cause.is_none()) {
            self.unblamed += self.present;
        }
        write(rows, row, self.caught, &mut self.present, Ring::Extra);
    }

    pub fn places_mut(&mut self) -> impl Iterator<Item = &mut Place> {
        self.all_caught().flat_map(|Caught { place, cause }| {
            cause.iter_mut().map(|cause| &mut cause.place).chain([place])
        })
    }

    pub fn blamed_threads(&self) -> impl Iterator<Item = ThreadId> {
        let all = self.classes.iter().flat_map(|class| class.last_caught).chain(self.caught);
        all.filter_map(|caught| Some(caught.cause?.thread))
    }

    pub fn relocate(&mut self, moved: &HashMap<ThreadId, ThreadId>) {
        (self.waker, self.last_blamed) = (None, None);
        let causes = self.all_caught().flat_map(|caught| &mut caught.cause);
        causes.for_each(|cause| cause.thread = moved[&cause.thread]);
    }

    fn all_caught(&mut self) -> impl Iterator<Item = &mut Caught> {
        self.classes.iter_mut().flat_map(|class| &mut class.last_caught).chain(&mut self.caught)
    }

    /// The present wait, if there is one, is over after `length`.
    pub fn end(&mut self, rows: &mut Rows, row: ThreadId, length: Time) {
        if self.present == 0 && self.caught.is_none() {
            return;
        }
        if let Some(Caught { cause, .. }) = &mut self.caught {
            *cause = cause.or(self.waker);
            let blamed = cause.map(|cause| (rows.now() - length..rows.now(), cause));
            self.last_blamed = blamed.or(self.last_blamed.take());
        }
        match rows.timing.exact || length >= LONGEST_ENTRY {
            true => self.add_to_class(rows, row, Some(length), self.caught),
            false => self.add_to_class(rows, row, None, None),
        }
    }

    /// `length` is `None` for polled waits that are too short to be timed.
    fn add_to_class(
        &mut self,
        rows: &mut Rows,
        row: ThreadId,
        length: Option<Time>,
        caught: Option<Caught>,
    ) {
        let scale = length.unwrap_or(0).clamp(CLASSED.0, CLASSED.1).ilog2();
        let index =
            self.classes.iter().position(|class| class.scale == scale).unwrap_or_else(|| {
                self.classes.push(Class {
                    scale,
                    uncaught: 0,
                    last_caught: None,
                    has_woken_waits: false,
                });
                self.classes.len() - 1
            });
        let class = &mut self.classes[index];
        class.has_woken_waits |= self.is_woken;
        let others = class.uncaught;
        class.uncaught += std::mem::take(&mut self.present);
        if let Some(caught) = caught {
            let earlier = class.last_caught.replace(caught).filter(|_| others > 0);
            let profile = rows.builder.profile();
            rows.has_mixed_waits |=
                earlier.is_some_and(|it| differ(profile, it.place, caught.place));
            let ring =
                if length.is_some_and(|it| it < LONGEST_ENTRY) { Ring::Entry } else { Ring::Extra };
            write(rows, row, Some(caught), &mut class.uncaught, ring);
        }
    }

    pub fn settle(&mut self, rows: &mut Rows, row: ThreadId, is_final: bool) {
        if is_final || self.caught.is_some() || self.present > LONG_PATIENCE {
            self.write_present(rows, row);
        }
        self.classes.sort_unstable_by_key(|class| class.scale);
        let mut shorter = None;
        for Class { uncaught, last_caught, has_woken_waits, .. } in &mut self.classes {
            let caught = last_caught.or(shorter.filter(|_| *has_woken_waits));
            shorter = last_caught.or(shorter);
            if is_final || *uncaught > if caught.is_some() { PATIENCE } else { LONG_PATIENCE } {
                write(rows, row, caught, uncaught, Ring::Extra);
            }
        }
    }
}

/// What is waited on does not count, since a server has another peer in each wait.
fn differ(profile: &Profile, a: Place, b: Place) -> bool {
    let own_tags =
        |place: Place| profile[place.1].iter().filter(|it| &profile[it.key] != Tag::WAITS_ON);
    a.0 != b.0 || (a.1 != b.1 && own_tags(a).ne(own_tags(b)))
}

fn write(rows: &mut Rows, row: ThreadId, caught: Option<Caught>, time: &mut Time, ring: Ring) {
    let blocked = std::mem::take(time);
    if blocked > 0 {
        let place = caught.map_or_else(|| rows.label(Place::default(), BLOCKED), |it| it.place);
        let weights = Weights { blocked, wall: blocked, ..Weights::default() };
        rows.push_sample(row, place, weights, ring);
        caught.and_then(|caught| caught.cause).inspect(|cause| cause.charge(rows, blocked));
    }
}

impl Cause {
    pub fn charge(&self, rows: &mut Rows, caused: Time) {
        let weights = Weights { caused, ..Weights::default() };
        rows.push_sample(self.thread, self.place, weights, Ring::Extra);
    }
}
