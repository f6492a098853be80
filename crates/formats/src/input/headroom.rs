//! Stops an import before the machine runs out of memory, since the kernel would then end the
//! whole process, with its open profiles and its recording.

use std::cell::Cell;

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::error::{ImportError, Result};

/// Free memory is looked up each time that this many more bytes have been read.
const STEP: u64 = 8 << 20;
/// More than the rows that one step can make.
const RESERVE: u64 = 256 << 20;

#[derive(Default)]
pub(super) struct Headroom {
    steps: Cell<u64>,
    most_free: Cell<u64>,
    is_used_up: Cell<bool>,
}

impl Headroom {
    /// `bytes` have been read so far. Once it has failed, it keeps failing.
    pub fn check(&self, bytes: u64, free_memory: impl FnOnce() -> Option<u64>) -> Result<()> {
        if self.steps.replace(bytes / STEP) < bytes / STEP
            && let Some(free) = free_memory()
        {
            self.most_free.update(|most| most.max(free));
            // Other programs take memory too, which the bound keeps from counting as ours.
            let taken = (self.most_free.get() - free).min(bytes.saturating_mul(64));
            // Sorting the rows and building the first tree come on top.
            let needed = (taken / 2).max(RESERVE.min(bytes.saturating_mul(16)));
            self.is_used_up.update(|was| was || free < needed);
        }
        if self.is_used_up.get() { Err(ImportError::OutOfMemory) } else { Ok(()) }
    }
}

/// What the machine or the container can still give, in bytes. `None` where that is not known.
pub(super) fn free_memory() -> Option<u64> {
    let memory = RefreshKind::nothing().with_memory(MemoryRefreshKind::everything());
    let system = System::new_with_specifics(memory).ok()?;
    let in_container = system.cgroup_limits().map(|it| it.total_memory.saturating_sub(it.rss));
    let free = system.available_memory().min(in_container.unwrap_or(u64::MAX));
    (system.total_memory() > 0).then(|| free + system.free_swap())
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    /// How much an import that takes eight times its bytes holds when it is stopped.
    fn taken_when_stopped(free_at_first: u64) -> u64 {
        let headroom = Headroom::default();
        let mut sizes = (0..).map(|mebibytes: u64| mebibytes << 20);
        let is_refused =
            |&bytes: &u64| headroom.check(bytes, || Some(free_at_first - 8 * bytes)).is_err();
        8 * sizes.find(is_refused).unwrap()
    }

    #[test]
    fn an_import_may_take_two_thirds_of_the_free_memory() {
        for free in [GIB, 4 * GIB, 64 * GIB] {
            let taken = taken_when_stopped(free);
            assert!((2 * free / 3..2 * free / 3 + GIB / 8).contains(&taken), "{taken} of {free}");
        }
    }

    #[test]
    fn a_small_file_opens_on_a_full_machine() {
        assert!(Headroom::default().check(STEP - 1, || Some(0)).is_ok());
        assert!(Headroom::default().check(STEP, || Some(0)).is_err());
    }

    #[test]
    fn this_machine_tells_its_free_memory() {
        assert!(free_memory().is_some_and(|free| free > 0));
    }
}
