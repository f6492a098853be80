//! Stops an import as soon as its tables outgrow a limit, whichever reader is at work.
//!
//! Adding a row cannot fail, so the builder unwinds to [`limited`] instead. That is no panic: no
//! hook runs and nothing is printed. Outside `limited`, as in a recording, nothing is limited.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::thread;

/// As much as a main thread has.
const STACK_BYTES: usize = 8 << 20;

/// What is counted, over all the builders that the work uses on its thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Growth {
    StackRows,
    /// The bytes of each function's name and source path.
    NameBytes,
    /// Processes, threads and counters.
    Tracks,
    /// Symbols that are too long to demangle. Finding that out takes a millisecond each.
    HugeSymbols,
    /// How deeply the slices of one lane nest. It is no sum.
    Depth,
}

const ALL: [Growth; 5] =
    [Growth::StackRows, Growth::NameBytes, Growth::Tracks, Growth::HugeSymbols, Growth::Depth];

thread_local! {
    static ROOM: [Cell<u64>; ALL.len()] = const { [const { Cell::new(u64::MAX) }; ALL.len()] };
}

/// Runs `work`, or abandons it and says which limit it passed.
pub fn limited<T>(limit: impl Fn(Growth) -> u64, work: impl FnOnce() -> T) -> Result<T, Growth> {
    let outer = set_room(ALL.map(limit));
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    set_room(outer);
    result.map_err(|cause| match cause.downcast() {
        Ok(growth) => *growth,
        Err(real_panic) => panic::resume_unwind(real_panic),
    })
}

/// Runs `work` on a new thread, under this thread's limits, and `meanwhile` here, which must add no
/// rows.
pub fn on_another_thread<T: Send>(
    work: impl FnOnce() -> T + Send,
    meanwhile: impl FnOnce(),
) -> std::io::Result<T> {
    let room = ROOM.with(|room| room.each_ref().map(Cell::get));
    thread::scope(|scope| {
        let other =
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
                let unlimited = set_room(room);
                (work(), set_room(unlimited))
            })?;
        meanwhile();
        let (result, room) = other.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
        set_room(room);
        Ok(result)
    })
}

/// Gives the room that there was.
fn set_room(new: [u64; ALL.len()]) -> [u64; ALL.len()] {
    ROOM.with(|room| std::array::from_fn(|it| room[it].replace(new[it])))
}

#[inline]
pub(crate) fn check_depth(depth: usize) {
    if depth as u64 > ROOM.with(|room| room[Growth::Depth as usize].get()) {
        panic::resume_unwind(Box::new(Growth::Depth));
    }
}

#[inline]
pub fn count(growth: Growth, amount: usize) {
    ROOM.with(|room| match room[growth as usize].get().checked_sub(amount as u64) {
        Some(left) => room[growth as usize].set(left),
        None => panic::resume_unwind(Box::new(growth)),
    });
}
