//! Shares a thread's time on a CPU out among its samples.
//!
//! Each sample takes one period from the time that the thread has run. Where the kernel is hidden,
//! a timer that fires in it gives no sample, so the time piles up and goes to a row of its own.
//! That row has no caller: the samples around it say nothing of who made the system call.

use flamewatch_profile::{FunctionKind, ThreadId, Time};

use super::Place;
use crate::rows::{Label, Ring, Rows, Weights};
use crate::{MILLISECOND, Weight};

pub(crate) const KERNEL: Label = ("[kernel, no stack]", FunctionKind::Kernel);
pub(crate) const RUNNING: Label = ("[running, no stack]", FunctionKind::Label);

/// How long time may wait for a sample before it is shown without one.
const PATIENCE: Time = 300 * MILLISECOND;
/// For how many periods after a fork a thread takes fine samples.
const YOUTH: Time = 16;
/// In periods. Only lost switch records make samples outrun the time by more.
const MOST_DEBT: Time = 64;

#[derive(Debug, Default)]
pub(super) struct Running {
    /// Time that no row has taken.
    balance: Time,
    /// What earlier samples could not take, since they came early. Later ones take it for them.
    debt: Time,
    runnable: Time,
    /// The time that it has run since its last fork, if it has had one.
    age: Option<Time>,
    /// A bit for each CPU that it has run on. Each CPU has its own timer for the thread.
    cpus: u64,
    /// `None` if the last timer gave no sample.
    pub last_sample: Option<Place>,
    pub has_missed_samples: bool,
    pub labels: Place,
    /// The part of its running time that counts as no CPU time, and the sum of that so far.
    pub stolen_share: f64,
    pub stolen: Time,
}

impl Running {
    pub fn add(&mut self, time: Time) {
        self.balance += time;
        self.age.iter_mut().for_each(|age| *age += time);
    }

    pub fn add_runnable(&mut self, time: Time) {
        self.runnable += time;
    }

    pub fn visit(&mut self, cpu: u16) {
        self.cpus |= 1 << (cpu % 64);
    }

    pub fn make_young(&mut self) {
        self.age = Some(0);
    }

    /// `None` if the thread takes the usual samples.
    pub fn fine_period(&self, rows: &Rows) -> Option<Time> {
        rows.fine_period.filter(|_| self.age.is_some_and(|age| age < YOUTH * rows.timing.interval))
    }

    /// Gives the CPU time that the sample stands for.
    pub fn sample(
        &mut self,
        rows: &mut Rows,
        row: ThreadId,
        place: Place,
        weight: &Weight,
    ) -> Time {
        let timing = rows.timing;
        let (cpu, spent, events) = match *weight {
            // The source's states may include time without a CPU.
            Weight::CpuTime(cpu) => (cpu, self.balance.max(cpu), 0),
            Weight::Period(events) if !timing.timed_samples => (0, 0, events),
            Weight::Period(events) if !timing.states => (timing.interval, timing.interval, events),
            _ => {
                let due = self.fine_period(rows).unwrap_or(timing.interval) + self.debt;
                let cpu = due.min(self.balance);
                self.debt = (due - cpu).min(MOST_DEBT * timing.interval);
                (cpu, cpu, if let Weight::Period(events) = *weight { events } else { 0 })
            }
        };
        self.balance -= spent.min(self.balance);
        let wall =
            spent + if timing.timed_samples { std::mem::take(&mut self.runnable) } else { 0 };
        let is_whole = !matches!(weight, Weight::Fine) && self.stolen_share == 0.0;
        let cpu = self.less_stolen(cpu);
        let samples = if is_whole { 1 } else { rows.samples_in(place.0, cpu) };
        rows.push_sample(
            row,
            place,
            Weights { samples, cpu, wall, events, ..Weights::default() },
            Ring::Extra,
        );
        self.last_sample = Some(place).filter(|_| timing.exact && timing.timed_samples);
        cpu
    }

    pub fn add_unsampled(&mut self, rows: &mut Rows, row: ThreadId, cpu: Time) {
        self.balance -= cpu.min(self.balance);
        let place = rows.label(self.labels, RUNNING);
        self.write(rows, row, place, [cpu, cpu]);
    }

    pub fn write_missed_samples(&mut self, rows: &mut Rows, row: ThreadId) {
        let interval = rows.timing.interval;
        // The timer of each CPU is half way through its period on average.
        let in_timers = interval * Time::from(self.cpus.count_ones().max(1)) / 2;
        let missed = (self.balance - self.debt - in_timers) / interval * interval;
        if missed > 0 {
            let place = rows.label(self.labels, if rows.hides_kernel() { KERNEL } else { RUNNING });
            self.balance -= missed;
            rows.unreported_in_kernel += if rows.hides_kernel() { missed / interval } else { 0 };
            self.write(rows, row, place, [missed, missed]);
            (self.last_sample, self.has_missed_samples) = (None, true);
        }
    }

    pub fn settle(&mut self, rows: &mut Rows, row: ThreadId, is_final: bool) {
        let timing = rows.timing;
        if !timing.exact {
            // The source reads CPU clocks, so what its samples leave is time without a CPU.
            if is_final || self.balance + self.runnable > PATIENCE {
                let wall = std::mem::take(&mut self.balance);
                self.write_label(rows, row, RUNNING, [0, wall]);
            }
            return;
        }
        if !timing.timed_samples {
            let cpu = std::mem::take(&mut self.balance);
            return self.write_label(rows, row, RUNNING, [cpu, cpu]);
        }
        self.write_missed_samples(rows, row);
        if is_final {
            self.write_remainder(rows, row);
        } else if self.runnable > PATIENCE {
            self.write_label(rows, row, RUNNING, [0, 0]);
        }
    }

    fn write_remainder(&mut self, rows: &mut Rows, row: ThreadId) {
        // The last sample stands for the rest of its period, as each sample does. A fine period is
        // hardly longer than a thread's exit, which leaves a quarter of it on average.
        let fine = self.fine_period(rows).filter(|_| rows.hides_kernel());
        let rest = fine.map_or(rows.timing.interval, |period| period / 4);
        let cpu = self.balance.min(self.debt + rest);
        if let Some(place) = self.last_sample.take().filter(|_| cpu > 0) {
            self.balance -= cpu;
            self.write(rows, row, place, [cpu, cpu]);
        }
        let is_in_kernel = fine.is_some() || (rows.hides_kernel() && self.has_missed_samples);
        let cpu = std::mem::take(&mut self.balance);
        self.write_label(rows, row, if is_in_kernel { KERNEL } else { RUNNING }, [cpu, cpu]);
        self.debt = 0;
    }

    fn less_stolen(&mut self, time: Time) -> Time {
        let stolen = (time as f64 * self.stolen_share) as Time;
        self.stolen += stolen;
        time - stolen
    }

    fn write_label(&mut self, rows: &mut Rows, row: ThreadId, label: Label, times: [Time; 2]) {
        if times[1] + self.runnable > 0 {
            let place = rows.label(self.labels, label);
            self.write(rows, row, place, times);
        }
    }

    /// The row takes all runnable time too.
    fn write(&mut self, rows: &mut Rows, row: ThreadId, place: Place, [cpu, wall]: [Time; 2]) {
        let cpu = self.less_stolen(cpu);
        let (samples, wall) =
            (rows.samples_in(place.0, cpu), wall + std::mem::take(&mut self.runnable));
        rows.push_sample(
            row,
            place,
            Weights { samples, cpu, wall, ..Weights::default() },
            Ring::Extra,
        );
    }
}
