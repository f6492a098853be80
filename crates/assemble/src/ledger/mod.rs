//! Where one thread's time went.
//!
//! Every recorded nanosecond ends up in exactly one sample row. [`running`] shares out the time on
//! a CPU and [`waits`] the blocked time. Runnable time goes with the next row of running time.

mod running;
mod states;
mod waits;

use flamewatch_profile::{StackId, State, StateSlice, TagsId, ThreadId, Time};
use hashbrown::HashMap;

use self::running::Running;
pub(crate) use self::running::{KERNEL, RUNNING};
use self::states::States;
use self::waits::Waits;
pub(crate) use self::waits::{Caught, Cause};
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
    /// When its last sample was taken, unless it has blocked since.
    sampled: Option<Time>,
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
    pub fn relocate(&mut self, row: Option<ThreadId>, moved: &HashMap<ThreadId, ThreadId>) {
        self.row = self.row.and(row);
        self.waits.relocate(moved);
    }

    /// Those that may yet be charged for its waits.
    pub fn blamed_threads(&self) -> impl Iterator<Item = ThreadId> {
        self.waits.blamed_threads()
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
            // At a snapshot, the time of uncaught waits could land in a slice that had none of them.
            if self.is_blocked() {
                self.waits.settle(rows, row, false);
            }
        }
        self.waits.forget_stack();
        self.sampled.take_if(|_| state == Some(State::Blocked));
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

    pub fn tags(&self) -> TagsId {
        self.running.labels.1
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

    pub fn sample(&mut self, rows: &mut Rows, place: Place, time: Time, weight: &Weight) {
        match (self.count(rows), weight) {
            (Some(row), Weight::Given(weights, tags)) => {
                rows.builder.thread(row).samples.push(time, place.0, weights, *tags);
            }
            (Some(row), Weight::GivenBack(weights, age)) => {
                rows.builder.thread(row).samples.push_aged(
                    time,
                    *age,
                    place.0,
                    weights,
                    Default::default(),
                );
            }
            (Some(row), _) => {
                let cpu = self.running.sample(rows, row, place, weight);
                self.sampled = Some(time);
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

    /// Where it was last sampled, if that was after `time` and it has run on since.
    pub fn sample_since(&self, time: Time) -> Option<Place> {
        self.running.last_sample.filter(|_| self.sampled > Some(time))
    }

    pub fn has_missed_last_sample(&self) -> bool {
        self.running.has_missed_samples && self.running.last_sample.is_none()
    }

    pub fn blocked_since(&self) -> Option<Time> {
        self.is_blocked().then_some(self.entered)
    }

    /// A read counts only if the thread has been blocked ever since it began.
    /// Polled states are too coarse to tell, so there every read counts.
    pub fn waited_at(&self, rows: &Rows, read: Time) -> bool {
        let is_same_wait = self.is_blocked() && self.entered <= read;
        self.is_recorded() && (is_same_wait || (rows.timing.states && !rows.timing.exact))
    }

    pub fn note_awake_at(&mut self, rows: &Rows, read: Time) {
        let is_new = self.caught().is_none() || !rows.timing.exact;
        self.waits.is_woken |= is_new && self.waited_at(rows, read);
    }

    /// Where its present wait is, if a read has found that.
    pub fn caught(&self) -> Option<Place> {
        self.waits.caught.map(|caught| caught.place)
    }

    pub fn catch(&mut self, rows: &mut Rows, caught: Caught) {
        if let Some(row) = self.count(rows) {
            self.waits.catch(rows, row, caught);
        }
    }

    /// Writes the present wait so far, and gives the part of it that nobody has been charged for.
    pub fn take_unblamed(&mut self, rows: &mut Rows) -> Option<Time> {
        let row = self.count(rows)?;
        Some(self.waits.take_unblamed(rows, row))
    }

    /// It is charged for what is left of the present wait as that ends.
    pub fn set_waker(&mut self, cause: Option<Cause>) {
        self.waits.waker = cause;
    }

    /// Known only for the last of its waits that had a cause.
    pub fn cause_of_wait_at(&self, instant: Time) -> Option<Cause> {
        let (time, cause) = self.waits.last_blamed.as_ref()?;
        time.contains(&instant).then_some(*cause)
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
