//! How much threads do: their share of the metric, and whether they sleep.

use flamewatch_protocol::{Summary, ThreadInfo};

/// A thread that ran for more than this part of its life works, however short that life was.
const WORKING_PART: f64 = 0.05;
/// A thread that starts, sleeps and ends goes through fewer scheduler states than this.
const STATES_OF_A_WAKING_THREAD: u64 = 16;

pub(super) struct Activity<'a> {
    /// By thread id. Empty until they are known.
    weights: &'a [f64],
    interval: i64,
    all_weight: f64,
    most_weight: f64,
    all_samples: u64,
    most_samples: u64,
    most_events: u64,
}

impl<'a> Activity<'a> {
    pub fn of(summary: &Summary, weights: &'a [f64]) -> Self {
        let threads = || summary.processes.iter().flat_map(|it| &it.threads).filter(|t| !t.per_cpu);
        let each_weight =
            || threads().filter_map(|thread| weights.get(thread.id as usize).copied());
        Self {
            weights,
            interval: summary.interval.unwrap_or(0),
            all_weight: each_weight().sum(),
            most_weight: each_weight().fold(0.0, f64::max),
            all_samples: threads().map(|thread| thread.busy_samples).sum(),
            most_samples: threads().map(|thread| thread.busy_samples).max().unwrap_or(0),
            most_events: threads().map(|thread| thread.events).max().unwrap_or(0),
        }
    }

    /// Their share of the chosen metric, as text.
    pub fn share(&self, threads: &[&ThreadInfo]) -> String {
        match 100.0 * self.weight(threads) / self.all_weight {
            percent if !percent.is_finite() => String::new(),
            percent if percent <= 0.0 => "0%".into(),
            percent if percent < 0.5 => "<1%".into(),
            percent => format!("{percent:.0}%"),
        }
    }

    /// From 0 to 1.
    pub fn part_of_samples(&self, samples: u64) -> f64 {
        samples as f64 / self.all_samples.max(1) as f64
    }

    /// None of them works. Together they have at most 1% of the busiest thread's samples, and of
    /// the heaviest one's weight, and few slices and markers.
    pub fn sleep(&self, threads: &[&ThreadInfo]) -> bool {
        let is_sampled = threads.iter().all(|thread| thread.samples > 0);
        let events: u64 = threads.iter().map(|thread| thread.events).sum();
        (is_sampled || self.most_samples > 0)
            && (events == 0 || is_sampled && events * 20 < self.most_events)
            && samples_of(threads).saturating_mul(100) <= self.most_samples
            && self.weight(threads) * 100.0 <= self.most_weight
            && !threads.iter().any(|thread| thread.per_cpu || self.works(thread))
    }

    /// Only scheduler states tell how long a thread lived. It may just have missed a sample.
    fn works(&self, thread: &ThreadInfo) -> bool {
        let ran = (thread.busy_samples as f64 + 1.0) * self.interval as f64;
        thread.states > 0 && ran > WORKING_PART * crate::axis::length(&thread.bounds) as f64
    }

    fn weight(&self, threads: &[&ThreadInfo]) -> f64 {
        threads.iter().filter_map(|thread| self.weights.get(thread.id as usize)).sum()
    }
}

pub(super) fn samples_of(threads: &[&ThreadInfo]) -> u64 {
    threads.iter().map(|thread| thread.busy_samples).fold(0, u64::saturating_add)
}

/// It wakes again and again. With next to no CPU time, it may still hold a lock that others need.
pub(super) fn keeps_waking(thread: &ThreadInfo) -> bool {
    thread.states >= STATES_OF_A_WAKING_THREAD
}
