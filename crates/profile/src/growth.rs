//! Stops an import as soon as its tables outgrow a limit, whichever reader is at work.
//!
//! Adding a row cannot fail, so the builder unwinds to [`limited`] instead. That is no panic: no
//! hook runs and nothing is printed. Outside `limited`, as in a recording, nothing is limited.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

/// What is counted, over all the builders that the work uses on its thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Growth {
    StackRows,
    /// The bytes of each function's name and source path.
    NameBytes,
    /// Processes, threads and counters.
    Tracks,
}

const ALL: [Growth; 3] = [Growth::StackRows, Growth::NameBytes, Growth::Tracks];

thread_local! {
    static ROOM: [Cell<u64>; ALL.len()] = const { [const { Cell::new(u64::MAX) }; ALL.len()] };
}

/// Runs `work`, or abandons it and says which limit it passed.
pub fn limited<T>(limit: impl Fn(Growth) -> u64, work: impl FnOnce() -> T) -> Result<T, Growth> {
    let set = |new: [u64; 3]| ROOM.with(|room| [0, 1, 2].map(|it| room[it].replace(new[it])));
    let outer = set(ALL.map(limit));
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    set(outer);
    result.map_err(|cause| match cause.downcast() {
        Ok(growth) => *growth,
        Err(real_panic) => panic::resume_unwind(real_panic),
    })
}

#[inline]
pub(crate) fn count(growth: Growth, amount: usize) {
    ROOM.with(|room| match room[growth as usize].get().checked_sub(amount as u64) {
        Some(left) => room[growth as usize].set(left),
        None => panic::resume_unwind(Box::new(growth)),
    });
}
