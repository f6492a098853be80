//! Writes a thread's running, runnable and blocked intervals to its timeline.
//!
//! A thread can switch a million times a second. Past a few dozen intervals in a short window, the
//! rest of the window is drawn as one interval for each state, with that state's true total.

use flamewatch_profile::{State, StateSlice, ThreadId, Time};

use crate::MILLISECOND;
use crate::rows::Rows;

const WINDOW: Time = 4 * MILLISECOND;
const EXACT_IN_WINDOW: u32 = 32;

#[derive(Debug, Default)]
pub(super) struct States {
    window_end: Time,
    in_window: u32,
    /// Where the intervals that are not written yet start, and their totals by kind of state.
    start: Time,
    totals: [Option<(State, Time)>; 3],
}

impl States {
    /// Slices follow each other without a gap, except across a [`Self::flush`].
    pub fn push(&mut self, rows: &mut Rows, row: ThreadId, slice: StateSlice) {
        if slice.end > self.window_end {
            self.flush(rows, row);
            (self.window_end, self.in_window) = (slice.end.saturating_add(WINDOW), 0);
        }
        self.in_window += 1;
        // A file's intervals are all kept, since its size bounds them.
        if self.in_window <= EXACT_IN_WINDOW || !rows.timing.states {
            return rows.push_state(row, slice);
        }
        if self.totals.iter().all(Option::is_none) {
            self.start = slice.start;
        }
        let kind = match slice.state {
            State::Running { .. } => 0,
            State::Runnable => 1,
            State::Blocked | State::Uninterruptible => 2,
        };
        self.totals[kind].get_or_insert((slice.state, 0)).1 += slice.end - slice.start;
    }

    pub fn flush(&mut self, rows: &mut Rows, row: ThreadId) {
        for (state, length) in self.totals.iter_mut().filter_map(Option::take) {
            rows.push_state(row, StateSlice { start: self.start, end: self.start + length, state });
            self.start += length;
        }
    }
}
