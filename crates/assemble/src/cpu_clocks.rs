//! Holds the time that threads were seen running against the kernel's own accounts.
//!
//! Switch records miss the switch itself, and they stop before an exiting process has freed its
//! memory. A program that switches or exits all the time spends a third of its CPU time there.
//!
//! In a virtual machine they also include the time that the hypervisor takes, which the kernel does
//! not charge. What was counted too much is taken off the process's next samples, evenly.

use flamewatch_profile::{FunctionKind, ThreadId, Time};

use crate::ledger::{KERNEL, RUNNING};
use crate::rows::{Label, Ring, Weights};
use crate::{Assembler, Host, MILLISECOND, Timing, Trouble};

const BETWEEN: Label = ("[kernel, switches and exits]", FunctionKind::Kernel);
/// A smaller difference is not worth a row, and waits until it has grown.
const TOLERANCE: Time = 2 * MILLISECOND;
/// The clock of a running thread moves only at the kernel's ticks.
const LONGEST_TICK: Time = 10 * MILLISECOND;
const MOST_STOLEN_SHARE: f64 = 0.6;

/// Of one process, or of the target with all its descendants.
#[derive(Debug, Default)]
pub(crate) struct Account {
    /// Time that is known and is in no live thread's ledger.
    pub settled: Time,
    /// What the clock showed before we looked. `None` until the first reading.
    pub baseline: Option<Time>,
    /// The clock at the last reading.
    last: Time,
}

impl Account {
    pub fn from_birth() -> Self {
        Self { baseline: Some(0), ..Self::default() }
    }

    /// The share of the next stretch of running time that would make up for counting too much.
    /// `clock` may lag by `lag`. With `forgives`, the excess is written off instead.
    fn stolen_share(&mut self, clock: Time, in_threads: Time, lag: Time, forgives: bool) -> f64 {
        let charged = clock - std::mem::replace(&mut self.last, clock);
        let excess = self.settled + in_threads - (clock + lag - self.baseline.unwrap_or(0));
        if excess <= 0 || forgives {
            self.settled -= excess.max(0);
            return 0.0;
        }
        (excess as f64 / (charged.max(0) + excess) as f64).min(MOST_STOLEN_SHARE)
    }

    /// The part of `clock` that is not known yet. A reading is never ahead of the truth.
    fn missing(&mut self, clock: Time, in_threads: Time) -> Option<Time> {
        let known = self.settled + in_threads;
        let missing = clock - known - *self.baseline.get_or_insert(clock + LONGEST_TICK - known);
        (missing > TOLERANCE).then(|| {
            self.settled += missing;
            missing
        })
    }
}

impl<H: Host> Assembler<H> {
    pub(crate) fn read_process_clock(&mut self, pid: u32, clock: Time) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let (mut in_threads, mut running, mut shares) = (0, 0, Vec::new());
        let Timing { states, timed_samples, .. } = self.rows.timing;
        let mut has_all_samples = states && timed_samples && !self.rows.is_paused();
        for tid in &process.tids {
            let Some(thread) = self.threads.get_mut(tid) else { continue };
            in_threads += thread.ledger.cpu_time(&self.rows);
            running += Time::from(thread.ledger.is_running());
            has_all_samples &= thread.ledger.is_recorded();
            let switches = std::mem::take(&mut thread.ledger.switches);
            let row = thread.row.filter(|_| thread.ledger.is_recorded());
            shares.extend((switches > 0 || shares.is_empty()).then_some((row, switches.max(1))));
        }
        // Without states, the samples of a paused or filtered thread would count as missing.
        let is_blind = self.has_skipped_time && !self.rows.timing.states;
        let missing = process.account.missing(clock, in_threads);
        let lag = LONGEST_TICK * running.max(1);
        let stolen_share = process.account.stolen_share(clock, in_threads, lag, !has_all_samples);
        for tid in &process.tids {
            if let Some(thread) = self.threads.get_mut(tid) {
                thread.ledger.set_stolen_share(stolen_share);
            }
        }
        if let Some(missing) = missing.filter(|_| !is_blind) {
            self.share_out(missing, shares);
        }
    }

    /// Threads take the missing time by how often they switched.
    fn share_out(&mut self, mut missing: Time, shares: Vec<(Option<ThreadId>, i64)>) {
        self.family.settled += missing;
        let mut switches: i64 = shares.iter().map(|(_, switches)| switches).sum();
        for (row, own) in shares {
            let share = (i128::from(missing) * i128::from(own) / i128::from(switches)) as Time;
            (missing, switches) = (missing - share, switches - own);
            row.inspect(|&row| self.write_missing(row, share));
        }
    }

    /// `clock` holds the target's own time and that of all the children that it has waited for.
    pub(crate) fn read_family_clock(&mut self, clock: Time) {
        let ledgers = self.threads.values_mut().map(|thread| &mut thread.ledger);
        let in_threads = ledgers.map(|ledger| ledger.cpu_time(&self.rows)).sum();
        let missing = self.family.missing(clock, in_threads);
        if let Some((row, missing)) = self.target_row.zip(missing)
            && self.options.follows_children
            && !self.has_skipped_time
            && !self.has_older_processes
        {
            self.write_missing(row, missing);
        }
    }

    fn write_missing(&mut self, row: ThreadId, cpu: Time) {
        let rows = &mut self.rows;
        if rows.is_paused() || cpu == 0 {
            return;
        }
        let unseen = [Trouble::LostSwitches, Trouble::LostTaskRecords, Trouble::PrivilegedProgram];
        let label = match rows.timing.states {
            _ if unseen.iter().any(|trouble| trouble.is_reported(&rows.builder)) => RUNNING,
            true => BETWEEN,
            false if rows.hides_kernel() => KERNEL,
            false => RUNNING,
        };
        // The timeline shows this time as runnable or blocked, so `wall` has it already.
        let place = rows.label(Default::default(), label);
        let samples = rows.samples_in(place.0, cpu);
        rows.push_sample(row, place, Weights { samples, cpu, ..Weights::default() }, Ring::Extra);
    }
}
