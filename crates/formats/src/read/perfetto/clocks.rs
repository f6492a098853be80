//! Brings the timestamps of all of a trace's clocks onto its primary one.

use flamewatch_profile::Time;
use hashbrown::HashMap;

use super::schema::ClockSnapshot;
use crate::input::time;

const REAL_TIME: u32 = 1;
pub(super) const MONOTONIC: u32 = 3;
pub(super) const MONOTONIC_COARSE: u32 = 4;
pub(super) const BOOT_TIME: u32 = 6;
/// Each sequence has its own clocks of these ids.
const OWN_CLOCKS: std::ops::Range<u32> = 64..128;

#[derive(Default)]
pub(super) struct Clocks {
    primary: Option<u32>,
    /// By sequence and id. The sequence is 0 for the clocks that all share.
    known: HashMap<(u32, u32), Clock>,
}

struct Clock {
    /// The primary clock's reading when this one read zero.
    offset: i128,
    nanoseconds_per_unit: u32,
    /// The last reading of a clock whose timestamps are each the step from the one before.
    incremental: Option<u64>,
}

fn key(sequence: u32, id: u32) -> (u32, u32) {
    (if OWN_CLOCKS.contains(&id) { sequence } else { 0 }, id)
}

impl Clocks {
    pub fn add_snapshot(&mut self, sequence: u32, snapshot: &ClockSnapshot) {
        let primary = *self.primary.get_or_insert(snapshot.primary_clock.unwrap_or(BOOT_TIME));
        let unit = |unit: Option<u64>| unit.and_then(|unit| unit.try_into().ok()).unwrap_or(1u32);
        let readings = snapshot.clocks.iter().map(|clock| {
            (clock, i128::from(clock.timestamp) * i128::from(unit(clock.nanoseconds_per_unit)))
        });
        let offset = |id: u32| self.known.get(&(0, id)).map(|clock| clock.offset);
        let anchor =
            readings.clone().min_by_key(|(c, _)| (c.id != primary, offset(c.id).is_none(), c.id));
        let Some((anchor, reading)) = anchor else { return };
        let now = reading + offset(anchor.id).filter(|_| anchor.id != primary).unwrap_or(0);
        for (clock, reading) in readings {
            let known = Clock {
                offset: now - reading,
                nanoseconds_per_unit: unit(clock.nanoseconds_per_unit),
                incremental: clock.is_incremental.then_some(clock.timestamp),
            };
            self.known.insert(key(sequence, clock.id), known);
        }
    }

    /// A clock that counts in steps is wrong from a lost packet until its next snapshot.
    pub fn forget_steps(&mut self, sequence: u32) {
        for key in OWN_CLOCKS.map(|id| (sequence, id)) {
            if self.known.get(&key).is_some_and(|clock| clock.incremental.is_some()) {
                self.known.remove(&key);
            }
        }
    }

    pub fn wall_clock_offset(&self) -> Option<Time> {
        time::checked(-self.known.get(&(0, REAL_TIME))?.offset)
    }

    /// Advances an incremental clock, so call it once for every packet that has a timestamp.
    pub fn time(&mut self, sequence: u32, id: u32, mut timestamp: u64) -> Option<Time> {
        let Some(clock) = self.known.get_mut(&key(sequence, id)) else {
            return time::checked(timestamp).filter(|_| id < 64);
        };
        if let Some(last) = &mut clock.incremental {
            *last = last.wrapping_add(timestamp);
            timestamp = *last;
        }
        time::checked(i128::from(timestamp) * i128::from(clock.nanoseconds_per_unit) + clock.offset)
    }
}
