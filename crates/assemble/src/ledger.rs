//! Where one thread's time went.
//!
//! Every recorded nanosecond is owed to exactly one sample row:
//! - Running time goes to the next on-CPU samples, an interval each, and runnable time with it.
//!   What they leave goes to `[kernel, no stack]` or `[running, no stack]`.
//! - A blocked interval goes to the stack that was read during it. That read is also a sample of
//!   the short intervals since the read before, which nobody caught. What is left of those goes to
//!   `[blocked, no stack]`.

use flamewatch_profile::{FunctionKind, StackId, State, StateSlice, TagsId, ThreadId, Time};

use crate::rows::{Rows, Weights};
use crate::{MILLISECOND, Weight};

/// How long time may wait for a stack before it is shown without one.
const PATIENCE: Time = 300 * MILLISECOND;

const KERNEL: (&str, FunctionKind) = ("[kernel, no stack]", FunctionKind::Kernel);
const RUNNING: (&str, FunctionKind) = ("[running, no stack]", FunctionKind::Label);
const BLOCKED: (&str, FunctionKind) = ("[blocked, no stack]", FunctionKind::Label);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settling {
    /// Threads that stay blocked may be passed over, if there are many.
    Due,
    All,
    /// No more samples will come, so nothing waits for one.
    Final,
}

#[derive(Debug)]
pub(crate) struct Ledger {
    /// `None` while the filters leave the thread out.
    row: Option<ThreadId>,
    /// `None` until it is reported, and for a source that reports no states.
    state: Option<State>,
    entered: Time,
    /// The start of the state's next slice.
    drawn: Time,
    /// Time up to here is in the sums below, or in rows.
    counted: Time,
    running: Time,
    runnable: Time,
    /// Of the present interval.
    blocked: Time,
    /// Of earlier intervals, in which no stack was read.
    uncaught: Time,
    /// What the reads since the last stack would have stood for.
    missed: Time,
    /// Where the present interval is blocked.
    pub stack: Option<StackId>,
    /// Of the samples that have a stack.
    pub tags: TagsId,
}

impl Ledger {
    pub fn new(state: Option<State>, now: Time) -> Self {
        Self {
            row: None,
            state,
            entered: now,
            drawn: now,
            counted: now,
            running: 0,
            runnable: 0,
            blocked: 0,
            uncaught: 0,
            missed: 0,
            stack: None,
            tags: TagsId::NONE,
        }
    }

    pub fn is_recorded(&self) -> bool {
        self.row.is_some()
    }

    pub fn is_blocked(&self) -> bool {
        self.state == Some(State::Blocked)
    }

    pub fn record_on(&mut self, rows: &mut Rows, row: Option<ThreadId>) {
        if row != self.row {
            self.settle(rows, Settling::Final, 0);
            self.row = row;
        }
    }

    /// Follows its row to a new id.
    pub fn relocate(&mut self, row: Option<ThreadId>) {
        self.row = self.row.and(row);
    }

    pub fn switch(&mut self, rows: &mut Rows, state: Option<State>) {
        if state != self.state {
            self.draw(rows);
            self.place_blocked(rows);
            (self.state, self.entered, self.stack) = (state, rows.now(), None);
        }
    }

    pub fn sample(&mut self, rows: &mut Rows, stack: StackId, time: Time, weight: &Weight) {
        let Some(row) = self.count(rows) else { return };
        let timing = rows.timing;
        let (cpu, spent, events) = match *weight {
            Weight::Given(ref weights, tags) => {
                return rows.builder.thread(row).samples.push(time, stack, weights, tags);
            }
            Weight::CpuTime(cpu) => (cpu, self.running.max(cpu), 0),
            Weight::Period(events) if !timing.timed_samples => (0, 0, events),
            Weight::Period(events) => {
                let cpu =
                    if timing.states { self.running.min(timing.interval) } else { timing.interval };
                (cpu, cpu, events)
            }
        };
        self.running -= spent.min(self.running);
        let wall =
            spent + if timing.timed_samples { std::mem::take(&mut self.runnable) } else { 0 };
        rows.push_sample(
            row,
            stack,
            self.tags,
            Weights { samples: 1, cpu, wall, events, blocked: 0 },
        );
    }

    pub fn add_unsampled(&mut self, rows: &mut Rows, cpu: Time) {
        let Some(row) = self.count(rows) else { return };
        self.running -= cpu.min(self.running);
        rows.push_label(row, RUNNING, Weights { cpu, wall: cpu, ..Weights::default() });
    }

    /// A read is worth unwinding only if the thread has been blocked ever since it began.
    pub fn needs_stack_read_at(&self, read: Time) -> bool {
        self.is_recorded() && self.is_blocked() && self.entered <= read && self.stack.is_none()
    }

    /// A woken thread counts as blocked until it gets a CPU, but shows no stack meanwhile. The next
    /// read that finds one stands for this read's `span` too.
    pub fn miss(&mut self, span: Time) {
        self.missed = (self.missed + span).min(PATIENCE);
    }

    pub fn catch(&mut self, stack: StackId, previous_read: Time) {
        let span = (self.entered - previous_read).max(0) + std::mem::take(&mut self.missed);
        let earlier = span.min(self.uncaught);
        self.uncaught -= earlier;
        self.blocked += earlier;
        self.stack = Some(stack);
    }

    /// Writes rows up to the present. A thread that stays blocked gets them once in `idle_period`.
    pub fn settle(&mut self, rows: &mut Rows, settling: Settling, idle_period: Time) {
        if settling == Settling::Due && self.is_blocked() && rows.now() - self.drawn < idle_period {
            return;
        }
        self.draw(rows);
        let patience = if settling == Settling::Final { 0 } else { PATIENCE };
        if self.stack.is_some() || self.blocked > patience {
            self.place_blocked(rows);
        }
        let Some(row) = self.row else { return };
        if self.uncaught > patience {
            let blocked = std::mem::take(&mut self.uncaught);
            rows.push_label(row, BLOCKED, Weights { blocked, wall: blocked, ..Weights::default() });
        }
        self.place_unsampled(rows, row, patience);
    }

    /// Adds the time since the last call to the sums. Gives the row if the thread is being recorded.
    fn count(&mut self, rows: &Rows) -> Option<ThreadId> {
        let elapsed = rows.now() - std::mem::replace(&mut self.counted, rows.now());
        let row = self.row.filter(|_| !rows.is_paused())?;
        match self.state.filter(|_| rows.timing.states) {
            Some(State::Running { .. }) => self.running += elapsed,
            Some(State::Runnable) => self.runnable += elapsed,
            Some(State::Blocked | State::Uninterruptible) => self.blocked += elapsed,
            None => {}
        }
        Some(row)
    }

    fn draw(&mut self, rows: &mut Rows) {
        let (start, end) = (std::mem::replace(&mut self.drawn, rows.now()), rows.now());
        if let Some((row, state)) = self.count(rows).zip(self.state).filter(|_| start < end) {
            rows.push_state(row, StateSlice { start, end, state });
        }
    }

    fn place_blocked(&mut self, rows: &mut Rows) {
        let blocked = std::mem::take(&mut self.blocked);
        match self.row.zip(self.stack).filter(|_| blocked > 0) {
            Some((row, stack)) => {
                rows.push_sample(
                    row,
                    stack,
                    self.tags,
                    Weights { blocked, wall: blocked, ..Weights::default() },
                );
            }
            None => self.uncaught += blocked,
        }
    }

    fn place_unsampled(&mut self, rows: &mut Rows, row: ThreadId, patience: Time) {
        let timing = rows.timing;
        // The next sample is owed up to an interval, and samples come a little unevenly.
        let owed = if patience > 0 { 2 * timing.interval } else { 0 };
        let unsampled = (self.running - owed).max(0);
        let least = if timing.exact { owed } else { patience };
        if unsampled <= least && self.runnable <= patience.max(owed) {
            return;
        }
        self.running -= unsampled;
        let cpu = if timing.exact { unsampled } else { 0 };
        let in_kernel = timing.kernel_hidden && timing.timed_samples && cpu >= 2 * timing.interval;
        let wall = unsampled + std::mem::take(&mut self.runnable);
        let weights = Weights { cpu, wall, ..Weights::default() };
        rows.push_label(row, if in_kernel { KERNEL } else { RUNNING }, weights);
    }
}
