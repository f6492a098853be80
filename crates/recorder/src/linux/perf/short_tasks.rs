//! Decides when the fine timer runs.
//!
//! The kernel starts a whole period afresh in each new thread, so one that lives less than a period
//! is never sampled. A faster timer sees it, and slows the program. So that timer runs only while
//! such threads hold enough of the CPU time to change a profile.

use std::os::fd::OwnedFd;

use flamewatch_assemble::{Event, Kind, MILLISECOND, Weight};
use flamewatch_profile::Time;
use hashbrown::HashMap;

use super::events::keep_timers_of;

/// A thread that exits with fewer samples is short-lived.
const ENOUGH_SAMPLES: u8 = 2;
/// What happened this long ago counts half.
const HALF_LIFE: Time = 200 * MILLISECOND;
/// A shell that starts a few programs does not start the timer.
const FEWEST_TASKS: f64 = 6.0;
/// The share of short-lived threads that starts the timer. It stops at half of this.
const STARTING_SHARE: f64 = 0.04;
const MOST_FOLLOWED: usize = 1 << 16;
const MOST_SPAWNERS: usize = 64;

#[derive(Default)]
pub(super) struct ShortTasks {
    /// By tid, the samples of each new thread until it has enough.
    young: HashMap<u32, u8>,
    /// Both fade with time.
    short: f64,
    samples: f64,
    updated: Time,
    are_common: bool,
    /// By tid. `None` if the thread has gone.
    spawners: HashMap<u32, Option<OwnedFd>>,
}

impl ShortTasks {
    /// Takes the events since the last call, and says whether the timer should run.
    pub fn update(&mut self, events: &[Event], now: Time) -> bool {
        let kept = 0.5f64
            .powf((now - std::mem::replace(&mut self.updated, now)) as f64 / HALF_LIFE as f64);
        (self.short, self.samples) = (self.short * kept, self.samples * kept);
        // The events come ring by ring, not in time order.
        for event in events.iter().filter(|event| matches!(event.kind, Kind::Fork { .. })) {
            self.young.extend((self.young.len() < MOST_FOLLOWED).then_some((event.tid, 0)));
        }
        for event in events {
            if matches!(&event.kind, Kind::Sample(it) if matches!(it.weight, Weight::Period(_))) {
                self.samples += 1.0;
                if let Some(samples) = self.young.get_mut(&event.tid) {
                    *samples += 1;
                    if *samples == ENOUGH_SAMPLES {
                        self.young.remove(&event.tid);
                    }
                }
            }
        }
        let exits = events.iter().filter(|event| matches!(event.kind, Kind::Exit));
        self.short += exits.filter_map(|event| self.young.remove(&event.tid)).count() as f64;
        // Each of them leaves half a period without a sample, on average.
        let share = self.short / (self.short + 2.0 * self.samples);
        let bar = if self.are_common { 0.5 } else { 1.0 };
        self.are_common = self.short >= FEWEST_TASKS * bar && share >= STARTING_SHARE * bar;
        self.are_common
    }

    /// A spawner would lose its half-run timers to each child, and with them a part of its samples.
    pub fn protect_spawners(&mut self, events: &[Event]) {
        if !self.are_common {
            return self.spawners.clear();
        }
        for event in events {
            match event.kind {
                Kind::Fork { parent_tid, .. } if self.spawners.len() < MOST_SPAWNERS => {
                    self.spawners
                        .entry(parent_tid)
                        .or_insert_with(|| keep_timers_of(parent_tid).ok());
                }
                _ => {}
            }
        }
        let exits = events.iter().filter(|event| matches!(event.kind, Kind::Exit));
        exits.for_each(|event| drop(self.spawners.remove(&event.tid)));
    }
}

#[cfg(test)]
mod tests {
    use flamewatch_assemble::Sample;

    use super::*;

    fn life(tid: u32, samples: usize) -> impl Iterator<Item = Event> {
        let samples = (0..samples).map(|_| Kind::Sample(Sample::default().into()));
        let kinds = [Kind::Exit]
            .into_iter()
            .chain(samples)
            .chain([Kind::Fork { parent_pid: 1, parent_tid: 1 }]);
        kinds.map(move |kind| Event { time: 0, pid: 1, tid, kind })
    }

    #[test]
    fn the_timer_runs_only_while_short_lives_hold_much_of_the_time() {
        let short = || (10..20).flat_map(|tid| life(tid, 0));
        let build: Vec<Event> = short().chain(life(2, 500)).collect();
        assert!(!ShortTasks::default().update(&build, 0));

        let mut tasks = ShortTasks::default();
        assert!(tasks.update(&Vec::from_iter(short()), 0));
        assert!(tasks.update(&[], HALF_LIFE));
        assert!(!tasks.update(&[], 3 * HALF_LIFE));
    }
}
