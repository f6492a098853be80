//! Shares measured CPU time out to samples.
//!
//! A sample weighs what its thread has used since its last one. A thread that lives for less than
//! an interval is seldom caught, so the few that are stand for the many that are not: an exiting
//! thread leaves its remainder in a pool, which tops up the first samples of new threads. What no
//! sample takes is reported as unsampled, so the weights always add up to the CPU time.

use flamewatch_profile::Time;

/// In intervals: the most that a thread or the pool may be owed before it counts as unsampled.
const PATIENCE: Time = 16;
/// Each is a copy of the stack.
const MOST_COPIES: i64 = 256;

pub(super) struct Weights {
    interval: Time,
    pool: Time,
    /// What rounding to whole samples has left, so that counts stay in proportion to time.
    carry: Time,
}

/// One thread's part.
#[derive(Clone, Copy, Default)]
pub(super) struct Account {
    /// Its CPU time up to here is in samples, or has been reported.
    charged: Time,
    has_sample: bool,
}

impl Account {
    pub fn opened_at(cpu_time: Time) -> Self {
        Self { charged: cpu_time, has_sample: false }
    }

    /// Gives what it was owed.
    pub fn settle(&mut self, cpu_time: Time) -> Time {
        let owed = (cpu_time - self.charged).max(0);
        self.charged += owed;
        owed
    }
}

impl Weights {
    pub fn new(interval: Time) -> Self {
        Self { interval, pool: 0, carry: 0 }
    }

    /// For a thread that was caught on a CPU: the weight, and how many samples it makes.
    pub fn sample(&mut self, account: &mut Account, cpu_time: Time) -> Option<(Time, i64)> {
        let own = (cpu_time - account.charged).max(0);
        let wanted = (self.interval - own).max(0) + self.pool / 8;
        let pooled = if account.has_sample { 0 } else { wanted.min(self.pool) };
        let weight = own + pooled;
        let count = (weight + self.carry + self.interval / 2) / self.interval;
        if count <= 0 {
            return None;
        }
        self.carry += weight - count * self.interval;
        self.pool -= pooled;
        *account = Account { charged: account.charged + own, has_sample: true };
        Some((weight, count.min(MOST_COPIES)))
    }

    /// The time that a thread has used so long ago that its next sample should not stand for it.
    pub fn overdue(&self, account: &mut Account, cpu_time: Time) -> Time {
        let is_overdue = cpu_time - account.charged > PATIENCE * self.interval;
        if is_overdue { account.settle(cpu_time - self.interval) } else { 0 }
    }

    /// A new thread may be gone before a visit, and visits may keep missing an old one.
    pub fn can_wait_for_visit(&self, account: &Account, cpu_time: Time) -> bool {
        account.has_sample && cpu_time - account.charged < PATIENCE / 2 * self.interval
    }

    /// For a thread that has exited. Gives the time that is unsampled.
    pub fn close(&mut self, account: &mut Account, cpu_time: Time) -> Time {
        let owed = account.settle(cpu_time);
        let pooled = owed.min(PATIENCE * self.interval - self.pool).min(3 * self.interval);
        self.pool += pooled;
        owed - pooled
    }

    pub fn empty_pool(&mut self) -> Time {
        std::mem::take(&mut self.pool)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_threads_that_are_caught_stand_for_those_that_are_not() {
        let (mut weights, mut sampled, mut count, mut unsampled) = (Weights::new(5000), 0, 0, 0);
        for thread in 0..1000 {
            let mut account = Account::default();
            if thread % 5 == 4 {
                let (weight, copies) = weights.sample(&mut account, 500).unwrap();
                (sampled, count) = (sampled + weight, count + copies);
            }
            unsampled += weights.close(&mut account, 1000);
        }
        assert_eq!((count, unsampled, sampled + weights.empty_pool()), (200, 0, 1_000_000));
    }

    #[test]
    fn a_long_call_counts_as_many_samples_and_an_unseen_stretch_as_none() {
        let (mut weights, mut account) = (Weights::new(5), Account::opened_at(100));
        assert_eq!(weights.sample(&mut account, 101), None);
        assert_eq!(weights.sample(&mut account, 600), Some((500, 100)));
        assert_eq!(weights.overdue(&mut account, 610), 0);
        assert_eq!(weights.overdue(&mut account, 1000), 395);
        assert_eq!(weights.sample(&mut account, 1000), Some((5, 1)));
    }
}
