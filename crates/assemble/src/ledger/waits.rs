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

use flamewatch_profile::{FunctionKind, ThreadId, Time};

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

#[derive(Debug, Default)]
pub(super) struct Waits {
    /// The part of the present wait that is in no row yet.
    present: Time,
    /// Where the present wait is, once it has been caught.
    place: Option<Place>,
    /// The present wait was seen to be over, with the thread still waiting for a CPU.
    pub is_woken: bool,
    classes: Vec<Class>,
}

#[derive(Debug)]
struct Class {
    /// The logarithm of its waits' lengths.
    scale: u32,
    uncaught: Time,
    last_caught: Option<Place>,
    has_woken_waits: bool,
}

impl Waits {
    pub fn add(&mut self, time: Time) {
        self.present += time;
    }

    pub fn has_stack(&self) -> bool {
        self.place.is_some()
    }

    pub fn catch(&mut self, rows: &mut Rows, row: ThreadId, place: Place) {
        if !rows.timing.exact {
            self.add_to_class(rows, row, 0, Some(place));
        }
        self.place = Some(place);
    }

    pub fn forget_stack(&mut self) {
        (self.place, self.is_woken) = (None, false);
    }

    pub fn places_mut(&mut self) -> impl Iterator<Item = &mut Place> {
        self.classes.iter_mut().flat_map(|class| &mut class.last_caught).chain(&mut self.place)
    }

    /// The present wait, if there is one, is over after `length`.
    pub fn end(&mut self, rows: &mut Rows, row: ThreadId, length: Time) {
        if self.present == 0 && self.place.is_none() {
            return;
        }
        match rows.timing.exact || length >= LONGEST_ENTRY {
            true => self.add_to_class(rows, row, length, self.place),
            false => self.add_to_class(rows, row, 0, None),
        }
    }

    fn add_to_class(&mut self, rows: &mut Rows, row: ThreadId, length: Time, place: Option<Place>) {
        let scale = length.clamp(CLASSED.0, CLASSED.1).ilog2();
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
        if let Some(place) = place {
            let earlier = class.last_caught.replace(place);
            rows.has_mixed_waits |= others > 0 && earlier.is_some_and(|earlier| earlier != place);
            let ring = if (1..LONGEST_ENTRY).contains(&length) { Ring::Entry } else { Ring::Extra };
            write(rows, row, Some(place), &mut class.uncaught, ring);
        }
    }

    pub fn settle(&mut self, rows: &mut Rows, row: ThreadId, is_final: bool) {
        if is_final || self.place.is_some() || self.present > LONG_PATIENCE {
            write(rows, row, self.place, &mut self.present, Ring::Extra);
        }
        self.classes.sort_unstable_by_key(|class| class.scale);
        let mut shorter = None;
        for Class { uncaught, last_caught, has_woken_waits, .. } in &mut self.classes {
            let place = last_caught.or(shorter.filter(|_| *has_woken_waits));
            shorter = last_caught.or(shorter);
            if is_final || *uncaught > if place.is_some() { PATIENCE } else { LONG_PATIENCE } {
                write(rows, row, place, uncaught, Ring::Extra);
            }
        }
    }
}

fn write(rows: &mut Rows, row: ThreadId, place: Option<Place>, time: &mut Time, ring: Ring) {
    let blocked = std::mem::take(time);
    if blocked > 0 {
        let place = place.unwrap_or_else(|| rows.label(Place::default(), BLOCKED));
        rows.push_sample(
            row,
            place,
            Weights { blocked, wall: blocked, ..Weights::default() },
            ring,
        );
    }
}
