//! Decides whether what was read of the JVM holds for a sample.
//!
//! Code is freed and classes are unloaded, and others then take their memory. So a thing is read
//! again for the first sample that was taken after its last read. If it is the same, it was there
//! all the while, unless classes came and went meanwhile. If not, the samples between the two reads may show either, and get neither name.

use flamewatch_profile::Time;

use super::{MILLISECOND, Vm};

/// What no sample has shown for this long is taken to have gone before the next one.
const RECENT: Time = 250 * MILLISECOND;
/// Where samples wait longer than this, reads run ahead of them, since the JVM may exit first.
const AHEAD: Time = 100 * MILLISECOND;

/// The times of the samples for which something is known to have been at its address.
#[derive(Clone, Copy)]
pub struct Sighting {
    since: Time,
    until: Time,
}

impl Sighting {
    /// Of something that has just been read, where nothing was seen before.
    pub fn new(vm: Vm<'_>) -> Self {
        Self { since: Time::MIN, until: vm.times.read }
    }

    /// Of something that has taken the place of another, at any time up to now.
    pub fn of_successor(vm: Vm<'_>) -> Self {
        Self { since: vm.times.read, until: vm.times.read }
    }

    /// It has been read again, and is the same.
    pub fn renewed(self, vm: Vm<'_>) -> Self {
        Self { until: vm.times.read, ..self }
    }

    /// It is not known to have been there before `time`.
    pub fn not_before(self, time: Time) -> Self {
        Self { since: self.since.max(time), ..self }
    }

    /// As far as a part of it is known too.
    pub fn with_part(self, part: Self) -> Self {
        Self { since: self.since.max(part.since), until: self.until.min(part.until) }
    }

    pub fn needs_read(self, vm: Vm<'_>) -> bool {
        self.until < vm.times.sampled
    }

    /// If no read is needed, one that differs says nothing about this sample.
    pub fn wants_read(self, vm: Vm<'_>) -> bool {
        self.needs_read(vm) || self.until < vm.times.read.saturating_sub(AHEAD)
    }

    pub fn holds(self, vm: Vm<'_>) -> bool {
        self.since <= vm.times.sampled
    }

    /// A read has failed. That does not count against it if the JVM has just exited, and was not
    /// unloading classes.
    pub fn is_last_word(self, vm: Vm<'_>) -> bool {
        let is_calm = vm.unloaded.is_none_or(|time| vm.times.sampled.saturating_sub(time) > RECENT);
        is_calm && self.is_recent(vm) && vm.layout.cache.low_bound.value(vm.memory).is_none()
    }

    pub fn is_recent(self, vm: Vm<'_>) -> bool {
        vm.times.sampled.saturating_sub(self.until) < RECENT
    }
}
