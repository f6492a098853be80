//! Where one thread's time went.
//!
//! Every recorded nanosecond ends up in exactly one sample row. [`running`] shares out the time on
//! a CPU and [`waits`] the blocked time. Runnable time goes with the next row of running time.

mod running;
mod states;
mod waits;

use flamewatch_profile::{StackId, State, StateSlice, TagsId, ThreadId, Time};

use self::running::Running;
pub(crate) use self::running::{KERNEL, RUNNING};
use self::states::States;
use self::waits::Waits;
use crate::Weight;
use crate::rows::Rows;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settling {
    /// Threads that stay blocked may be passed over, if there are many.
    Due,
    All,
    /// No more samples will come, so nothing waits for one.
    Final,
}

/// The stack and tags of a sample.
pub(crate) type Place = (StackId, TagsId);

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    /// `None` while the filters leave the thread out.
    row: Option<ThreadId>,
    /// `None` until it is reported, and for a source that reports no states.
    state: Option<State>,
    entered: Time,
    /// The start of the state's next slice.
    drawn: Time,
    /// Time up to here has been handed to the parts below.
    counted: Time,
    running: Running,
    waits: Waits,
    states: States,
    /// All its time on a CPU so far, recorded or not.
    cpu_time: Time,
    /// Since the process's CPU clock was last read.
    pub switches: i64,
}

impl Ledger {
    pub fn new(state: Option<State>, now: Time) -> Self {
        Self { state, entered: now, drawn: now, counted: now, ..Self::default() }
    }

    pub fn is_recorded(&self) -> bool {
        self.row.is_some()
    }

    pub fn is_blocked(&self) -> bool {
        self.state == Some(State::Blocked)
    }

    pub fn is_running_on(&self, cpu: u16) -> bool {
        self.state == Some(State::Running { cpu })
    }

    pub fn record_on(&mut self, rows: &mut Rows, row: Option<ThreadId>) {
        if row != self.row {
            self.settle(rows, Settling::Final, 0);
            self.row = row;
        }
    }

    /// Follows its row to a new id, after a compaction.
    pub fn relocate(&mut self, row: Option<ThreadId>) {
        self.row = self.row.and(row);
    }

    /// What a compaction must carry over.
    pub fn places_mut(&mut self) -> impl Iterator<Item = &mut Place> {
        self.waits.places_mut().chain(&mut self.running.last_sample)
    }

    pub fn switch(&mut self, rows: &mut Rows, state: Option<State>) {
        if state == self.state {
            return;
        }
        if let Some(row) = self.draw(rows) {
            self.waits.end(rows, row, rows.now() - self.entered);
        }
        self.waits.forget_stack();
        if let Some(State::Running { cpu }) = state {
            self.running.visit(cpu);
            self.switches += 1;
        }
        (self.state, self.entered) = (state, rows.now());
    }

    /// The labels and tags that are in force. Time without a stack still goes under them.
    pub fn set_labels(&mut self, labels: Place) {
        self.running.labels = labels;
    }

    /// The thread is new, or has just made another.
    pub fn note_fork(&mut self) {
        self.running.make_young();
    }

    /// A thread takes either the fine samples or the usual ones, never both.
    pub fn takes(&mut self, rows: &Rows, weight: &Weight) -> bool {
        let is_fine = self.count(rows).map(|_| self.running.fine_period(rows).is_some());
        is_fine == Some(matches!(weight, Weight::Fine))
    }

    pub fn sample(&mut self, rows: &mut Rows, stack: StackId, time: Time, weight: &Weight) {
        match (self.count(rows), weight) {
            (Some(row), Weight::Given(weights, tags)) => {
                rows.builder.thread(row).samples.push(time, stack, weights, *tags);
            }
            (Some(row), _) => {
                let cpu = self.running.sample(rows, row, (stack, self.running.labels.1), weight);
                self.cpu_time += if rows.timing.states { 0 } else { cpu };
            }
            (None, _) => {}
        }
    }

    pub fn add_unsampled(&mut self, rows: &mut Rows, cpu: Time) {
        if let Some(row) = self.count(rows) {
            self.running.add_unsampled(rows, row, cpu);
        }
    }

    /// Writes a row if the thread has run past the time at which a sample was due.
    pub fn check_for_missed_sample(&mut self, rows: &mut Rows) {
        if let Some(row) = self.count(rows) {
            self.running.write_missed_samples(rows, row);
        }
    }

    pub fn cpu_time(&mut self, rows: &Rows) -> Time {
        self.count(rows);
        self.cpu_time - self.running.stolen
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, Some(State::Running { .. }))
    }

    pub fn set_stolen_share(&mut self, share: f64) {
        self.running.stolen_share = share;
    }

    /// A read is worth unwinding only if the thread has been blocked ever since it began.
    /// Polled states are too coarse to tell, so there every read counts.
    pub fn needs_stack_read_at(&self, rows: &Rows, read: Time) -> bool {
        let is_new = self.is_blocked() && self.entered <= read && !self.waits.has_stack();
        self.is_recorded() && (is_new || (rows.timing.states && !rows.timing.exact))
    }

    pub fn note_awake_at(&mut self, rows: &Rows, read: Time) {
        self.waits.is_woken |= self.needs_stack_read_at(rows, read);
    }

    pub fn catch(&mut self, rows: &mut Rows, stack: StackId) {
        if let Some(row) = self.count(rows) {
            self.waits.catch(rows, row, (stack, self.running.labels.1));
        }
    }

    /// Writes rows up to the present. A thread that stays blocked gets them once in `idle_period`.
    pub fn settle(&mut self, rows: &mut Rows, settling: Settling, idle_period: Time) {
        if settling == Settling::Due && self.is_blocked() && rows.now() - self.drawn < idle_period {
            return;
        }
        self.draw(rows);
        let Some(row) = self.row else { return };
        self.states.flush(rows, row);
        self.waits.settle(rows, row, settling == Settling::Final);
        self.running.settle(rows, row, settling == Settling::Final);
    }

    /// Hands on the time since the last call. Gives the row if the thread is being recorded.
    fn count(&mut self, rows: &Rows) -> Option<ThreadId> {
        let elapsed = rows.now() - std::mem::replace(&mut self.counted, rows.now());
        let state = self.state.filter(|_| rows.timing.states);
        if matches!(state, Some(State::Running { .. })) {
            self.cpu_time += elapsed;
        }
        let row = self.row.filter(|_| !rows.is_paused())?;
        match state {
            Some(State::Running { .. }) => self.running.add(elapsed),
            Some(State::Runnable) => self.running.add_runnable(elapsed),
            Some(State::Blocked | State::Uninterruptible) => self.waits.add(elapsed),
            None => {}
        }
        Some(row)
    }

    /// Answers as [`Self::count`] does.
    fn draw(&mut self, rows: &mut Rows) -> Option<ThreadId> {
        let (start, end) = (std::mem::replace(&mut self.drawn, rows.now()), rows.now());
        let row = self.count(rows)?;
        if let Some(state) = self.state.filter(|_| start < end) {
            self.states.push(rows, row, StateSlice { start, end, state });
        }
        Some(row)
    }
}
