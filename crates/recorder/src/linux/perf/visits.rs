//! Takes the sampler to the CPU of a thread whose frames change faster than they can be read.
//!
//! From another CPU, a read of short calls is often torn, and the reads that come out whole are
//! the shallow ones. That is no fair sample. On the thread's own CPU, the waking sampler takes the
//! thread's turn for the moment of the read, which is then exact. That slows the thread more, so
//! the sampler stays only while many reads tear. If a few do, it comes now and then, since a call
//! that it has once seen exactly is believed from afar too.

use flamewatch_assemble::{Event, Kind};
use flamewatch_runtimes::Lag;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

/// A whole read takes one point away, so long visits start if more than one read in four is torn.
const POINTS_PER_TEAR: u32 = 3;
const POINTS_TO_STAY: u32 = 32;
const TEARS_TO_DROP_IN: u32 = 8;
/// These are all counted in captures.
const LONG_VISIT: u64 = 1000;
const SHORT_VISIT: u64 = 200;
const SHORT_VISITS_EVERY: u64 = 4000;
/// A thread that gives none of this many has stopped.
const PATIENCE: u64 = 64;
const SELF: Pid = Pid::from_raw(0);

pub(super) struct Visits {
    itinerary: Itinerary,
    /// The CPUs that the user lets us run on.
    home: CpuSet,
    cpu: Option<u16>,
}

#[derive(Default)]
struct Itinerary {
    captures: u64,
    points: u32,
    /// Since the last visit.
    tears: u32,
    next_short_visit: u64,
    visit: Option<Visit>,
}

struct Visit {
    tid: u32,
    cpu: u16,
    last_seen: u64,
    end: u64,
}

impl Visits {
    pub fn new() -> Self {
        let home = sched_getaffinity(SELF).unwrap_or_default();
        Self { itinerary: Itinerary::default(), home, cpu: None }
    }

    /// Takes the events since the last call, and says whether a visit is under way.
    pub fn update(&mut self, events: &[Event]) -> bool {
        for event in events {
            if let Kind::Sample(sample) = &event.kind
                && let Some((capture, Lag::Ran)) = &sample.capture
            {
                self.itinerary.note(event.tid, sample.cpu, capture.was_read_again());
            }
        }
        let cpu = self.itinerary.cpu().filter(|&cpu| self.home.is_set(cpu.into()) == Ok(true));
        if std::mem::replace(&mut self.cpu, cpu) != cpu {
            let mut there = CpuSet::new();
            let is_away = cpu.is_some_and(|cpu| there.set(cpu.into()).is_ok());
            sched_setaffinity(SELF, if is_away { &there } else { &self.home }).ok();
        }
        cpu.is_some()
    }
}

impl Itinerary {
    fn cpu(&self) -> Option<u16> {
        self.visit.as_ref().map(|visit| visit.cpu)
    }

    fn note(&mut self, tid: u32, cpu: u16, was_torn: bool) {
        self.captures += 1;
        let now = self.captures;
        if let Some(visit) = &mut self.visit {
            if visit.tid == tid {
                (visit.cpu, visit.last_seen) = (cpu, now);
            }
            self.visit.take_if(|visit| now >= visit.end.min(visit.last_seen + PATIENCE));
            return;
        }
        if !was_torn {
            self.points = self.points.saturating_sub(1);
            return;
        }
        self.points += POINTS_PER_TEAR;
        self.tears += 1;
        let length = if self.points >= POINTS_TO_STAY {
            self.points /= 2;
            LONG_VISIT
        } else if self.tears >= TEARS_TO_DROP_IN && now >= self.next_short_visit {
            SHORT_VISIT
        } else {
            return;
        };
        (self.tears, self.next_short_visit) = (0, now + SHORT_VISITS_EVERY);
        self.visit = Some(Visit { tid, cpu, last_seen: now, end: now + length });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 100,000 captures, the percentage that is taken on a visit.
    fn visited(one_tears_in: usize) -> usize {
        let mut itinerary = Itinerary::default();
        let is_visited = |nth: &usize| {
            itinerary.note(7, 1, itinerary.cpu().is_none() && nth.is_multiple_of(one_tears_in));
            itinerary.cpu() == Some(1)
        };
        (1..=100_000).filter(is_visited).count() / 1000
    }

    #[test]
    fn the_more_reads_tear_the_longer_the_sampler_stays() {
        assert_eq!([visited(1_000_000), visited(10), visited(2)], [0, 5, 98]);
    }

    #[test]
    fn a_visit_follows_its_thread_and_ends_when_that_stops() {
        let mut itinerary = Itinerary::default();
        (0..TEARS_TO_DROP_IN).for_each(|_| itinerary.note(7, 1, true));
        itinerary.note(7, 3, false);
        itinerary.note(8, 0, false);
        assert_eq!(itinerary.cpu(), Some(3));
        (0..PATIENCE).for_each(|_| itinerary.note(8, 0, false));
        assert_eq!(itinerary.cpu(), None);
    }
}
