//! Foresees the samples of threads that compute without a break.
//!
//! A capture must follow its sample at once. A sample that wakes the sampler costs its thread about
//! a third more. But while a thread keeps its CPU, its samples come exactly one period apart, so
//! the sampler can set its own timer for the next one.

use flamewatch_assemble::{Event, Kind};
use flamewatch_profile::Time;
use flamewatch_runtimes::Lag;
use hashbrown::HashMap;

/// A sample is on time if it is no further than this from a whole number of periods.
const TOLERANCE: Time = 120_000;
/// A sample shows in its ring about this long after its time.
const MARGIN: Time = 10_000;
const RETRY_AFTER: Time = 30_000;
/// A timer that fires in the kernel may give no sample. After this many, the thread has stopped.
const MOST_MISSED: Time = 10;
/// Each sample on time earns one point, and any other loses many.
const MOST_POINTS: u32 = 200;
const POINTS_LOST: u32 = 20;
const REST_PER_WORK: Time = 500;

pub(super) struct Schedule {
    period: Time,
    /// By CPU, the time of the last sample that was captured.
    last: HashMap<u16, Time>,
    points: u32,
    is_kept: bool,
    rest_until: Time,
}

impl Schedule {
    pub fn new(period: Time) -> Self {
        Self { period, last: HashMap::new(), points: 0, is_kept: false, rest_until: 0 }
    }

    /// Changing how the sampler is woken has taken this long, which grows with threads and CPUs.
    pub fn rest_after(&mut self, work: Time, now: Time) {
        self.rest_until = now + REST_PER_WORK * work;
    }

    /// The samples so far say nothing of the next ones.
    pub fn forget(&mut self) {
        self.points = 0;
    }

    /// Takes the events since the last call, and says whether the next samples can be foreseen.
    pub fn update(&mut self, events: &[Event], now: Time) -> bool {
        for event in events {
            let Kind::Sample(sample) = &event.kind else { continue };
            let Some((_, lag)) = sample.capture else { continue };
            if sample.weight.is_memory() {
                continue;
            }
            let gap = self.last.insert(sample.cpu, event.time).map(|last| event.time - last);
            let is_on_time = gap.is_some_and(|gap| {
                gap > TOLERANCE && (gap + TOLERANCE) % self.period <= 2 * TOLERANCE
            });
            self.points = match lag {
                Lag::Waited => 0,
                _ if is_on_time => MOST_POINTS.min(self.points + 1),
                _ => self.points.saturating_sub(POINTS_LOST),
            };
        }
        self.last.retain(|_, last| now - *last < MOST_MISSED * self.period);
        if self.last.is_empty() || self.period < 4 * TOLERANCE {
            self.points = 0;
        }
        self.is_kept = match self.is_kept {
            true => self.points >= MOST_POINTS / 2,
            false => self.points == MOST_POINTS && now >= self.rest_until,
        };
        self.is_kept
    }

    /// When to look for the next sample.
    pub fn next_look(&self, now: Time) -> Time {
        let look = |&last: &Time| match (now - last) % self.period {
            late if now - last >= self.period && late < TOLERANCE => now + RETRY_AFTER,
            late => now - late + self.period + MARGIN,
        };
        self.last.values().filter(|_| self.is_kept).map(look).min().unwrap_or(Time::MAX)
    }
}

#[cfg(test)]
mod tests {
    use flamewatch_assemble::{MILLISECOND, Sample};

    use super::*;

    fn after(schedule: &mut Schedule, times: impl Iterator<Item = Time>, lag: Lag) -> bool {
        times.fold(false, |_, time| {
            let sample = Sample { capture: Some((Default::default(), lag)), ..Sample::default() };
            schedule
                .update(&[Event { time, pid: 1, tid: 1, kind: Kind::Sample(sample.into()) }], time)
        })
    }

    #[test]
    fn only_a_thread_that_keeps_its_cpu_is_foreseen() {
        let steady = || (0..=300).map(|nth| nth * MILLISECOND);
        let schedule = &mut Schedule::new(MILLISECOND);
        assert!(!after(schedule, steady().map(|time| time * 3 / 2), Lag::Ran));
        assert_eq!(schedule.next_look(450 * MILLISECOND), Time::MAX);

        let schedule = &mut Schedule::new(MILLISECOND);
        assert!(after(schedule, steady(), Lag::Ran));
        assert_eq!(schedule.next_look(300 * MILLISECOND + 50_000), 301 * MILLISECOND + MARGIN);
        assert!(!schedule.update(&[], 320 * MILLISECOND), "it has stopped");

        let schedule = &mut Schedule::new(MILLISECOND);
        assert!(after(schedule, steady(), Lag::Ran));
        assert!(!after(schedule, [301 * MILLISECOND].into_iter(), Lag::Waited));
    }
}
