//! What breakpoints cost the program.
//!
//! Each thread and each CPU may spend a tenth of the time on hits. What it spends beyond that adds
//! up, so a short burst is let through and a steady excess is not. Time in which a thread waits for a
//! CPU earns it nothing, or a busy machine would hide any cost.

use std::fs::File;
use std::hint::black_box;
use std::io::{self, Read};

use flamewatch_profile::{State, Time};
use hashbrown::HashMap;
use perf_event_open_sys::bindings::perf_event_attr;

use super::events;
use crate::linux::{MILLISECOND, now};

const LONGEST_BURST: Time = 30 * MILLISECOND;
const LONGEST_DELAY: Time = 1000 * MILLISECOND;
const ROUNDS: u64 = 9;
const HITS_IN_A_ROUND: u64 = 8;

pub(super) struct HitCost {
    pub hit_time: Time,
    /// The time that each has spent beyond its tenth.
    excess: HashMap<Payer, Time>,
    /// By tid, since when it has waited for a CPU.
    preempted: HashMap<u32, Time>,
    /// By tid, such waits that have not yet been taken from its tenth.
    delays: HashMap<u32, Time>,
    checked: Time,
}

#[derive(PartialEq, Eq, Hash)]
enum Payer {
    Cpu(u16),
    Thread(u32),
}

impl HitCost {
    /// Tries a breakpoint on this thread. A hit costs several times more in a virtual machine.
    pub fn measure(breakpoint_at: fn(u64) -> perf_event_attr) -> io::Result<Self> {
        extern "C" fn probe() -> Time {
            black_box(LONGEST_BURST)
        }
        let probe = black_box(probe as extern "C" fn() -> Time);
        let mut event =
            File::from(events::open(&mut breakpoint_at(probe as usize as u64), 0, None)?);
        let round = |_| {
            let start = now();
            for _ in 0..HITS_IN_A_ROUND {
                black_box(probe)();
            }
            (now() - start) / HITS_IN_A_ROUND as Time
        };
        let (mut times, mut count) = (Vec::from_iter((0..ROUNDS).map(round)), [0; 8]);
        event.read_exact(&mut count)?;
        if u64::from_ne_bytes(count) != ROUNDS * HITS_IN_A_ROUND {
            return Err(io::Error::other("one that was tried did not count its hits"));
        }
        times.sort_unstable();
        Ok(Self::new(times[times.len() / 2], now()))
    }

    fn new(hit_time: Time, checked: Time) -> Self {
        let (excess, preempted, delays) = Default::default();
        Self { hit_time, excess, preempted, delays, checked }
    }

    pub fn charge(&mut self, cpu: u16, tid: Option<u32>, hits: u64) {
        for payer in tid.map(Payer::Thread).into_iter().chain([Payer::Cpu(cpu)]) {
            *self.excess.entry(payer).or_default() += hits as Time * self.hit_time;
        }
    }

    /// A thread takes about as long as a hit to get its breakpoints back.
    pub fn switch(&mut self, tid: u32, state: State, time: Time) {
        if state == State::Runnable {
            self.preempted.insert(tid, time);
        } else if let State::Running { cpu } = state {
            self.charge(cpu, Some(tid), 1);
            if let Some(since) = self.preempted.remove(&tid) {
                let delay = self.delays.entry(tid).or_default();
                *delay = (*delay + time - since).min(LONGEST_DELAY);
            }
        }
    }

    /// After a yes, the accounts start afresh.
    pub fn is_too_high(&mut self, time: Time) -> bool {
        let elapsed = time - std::mem::replace(&mut self.checked, time);
        for (payer, excess) in &mut self.excess {
            let delay = match payer {
                Payer::Thread(tid) => self.delays.get(tid).copied().unwrap_or(0),
                Payer::Cpu(_) => 0,
            };
            *excess -= (elapsed - delay).max(0) / 10;
        }
        self.delays.values_mut().for_each(|delay| *delay -= elapsed);
        self.delays.retain(|_, delay| *delay > 0);
        let is_too_high = self.excess.values().any(|&excess| excess > LONGEST_BURST);
        self.excess.retain(|_, excess| *excess > 0 && !is_too_high);
        is_too_high
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first of 1,000 checks, 10 ms apart, at which hits of 5 µs are too many.
    fn switched_off_at(charge: impl Fn(&mut HitCost, Time)) -> Option<Time> {
        let mut cost = HitCost::new(5000, 0);
        (1..=1000).find(|&check| {
            charge(&mut cost, check);
            cost.is_too_high(check * 10 * MILLISECOND)
        })
    }

    #[test]
    fn a_steady_share_is_allowed_up_to_a_tenth() {
        assert_eq!(switched_off_at(|cost, _| cost.charge(0, Some(7), 190)), None);
        assert_eq!(switched_off_at(|cost, _| cost.charge(0, Some(7), 400)), Some(31));
    }

    #[test]
    fn a_busy_machine_does_not_hide_the_cost() {
        let after_waiting = |hits| {
            move |cost: &mut HitCost, check: Time| {
                cost.switch(7, State::Runnable, (check * 10 - 10) * MILLISECOND);
                cost.switch(7, State::Running { cpu: 0 }, (check * 10 - 2) * MILLISECOND);
                cost.charge(0, Some(7), hits);
            }
        };
        assert!(switched_off_at(after_waiting(100)).is_some());
        assert_eq!(switched_off_at(after_waiting(30)), None);
    }

    #[test]
    fn short_bursts_are_let_through() {
        let bursts =
            |cost: &mut HitCost, check| cost.charge(0, Some(7), (check % 50 / 49) as u64 * 5000);
        assert_eq!(switched_off_at(bursts), None);
    }

    #[test]
    fn neither_many_threads_nor_many_cpus_hide_the_cost() {
        assert!(switched_off_at(|cost, check| cost.charge(0, Some(check as u32), 400)).is_some());
        assert!(switched_off_at(|cost, check| cost.charge(check as u16, Some(7), 400)).is_some());
    }
}
