//! What the pump and the thread that sets breakpoints share: the timers, and the hits on their way.

use std::sync::Arc;

use flamewatch_assemble::{Event, Kind};
use flamewatch_profile::{Time, Warning};
use flamewatch_symbols::Arch;
use hashbrown::HashSet;

use super::pairing::{Pairing, Stop};
use super::timer::Timer;
use crate::Error;
use crate::linux::now;
use crate::linux::perf::breakpoints::{Breakpoints, Capture, Hit};

/// `bx`, `bp`, `sp`, `ip` and `r12` to `r15`, by the kernel's numbers.
const REGISTERS: u64 = 0xf0_01c2;
/// `bx`, `bp` and `r12` to `r15`, by DWARF's.
const PRESERVED: [u16; 6] = [3, 6, 12, 13, 14, 15];
pub(super) const CAPTURE: Capture =
    Capture { registers: REGISTERS, stack_bytes: 8, ring_bytes: 256 << 10 };
/// Past this many, the pump is so far behind that hits are dropped.
const MOST_STOPS: usize = 1 << 19;

pub(super) const NOT_TIMED: &str = "calls_not_timed";

#[derive(Default)]
pub(super) struct Timers {
    /// `None` until a function is first asked for.
    pub breakpoints: Option<Breakpoints>,
    /// The functions that are to be timed.
    pub names: Vec<Arc<str>>,
    pub all: Vec<Timer>,
    /// The processes that have loaded code since they were last searched.
    pub unsearched: HashSet<u32>,
    /// Each holds until its function is found.
    pub missing: Vec<(Arc<str>, Error)>,
    /// The functions that have had breakpoints.
    pub timed: Vec<Arc<str>>,
    pub warnings: Vec<Warning>,
    paused_since: Option<Time>,
    stops: Vec<Stop>,
    pairing: Pairing,
}

impl Timers {
    /// Empties the rings, and switches off if that shows too many hits.
    pub fn drain(&mut self) {
        let Some(breakpoints) = &mut self.breakpoints else { return };
        let mut dropped_since = None;
        let lost_since = breakpoints.drain(|hit| match self.stops.len() < MOST_STOPS {
            true => self.stops.push(stop_of(&hit)),
            false => dropped_since = Some(hit.time.min(dropped_since.unwrap_or(Time::MAX))),
        });
        let (is_too_costly, hit_time) = (breakpoints.are_too_costly(), breakpoints.hit_time());
        if let Some(since) = lost_since.into_iter().chain(dropped_since).min() {
            self.pairing.add_gap(since..now());
            let message = "At times, timed calls came faster than they could be read, so some are \
                           not counted. Time a function that is called less often.";
            self.warn("lost_calls", message.into());
        }
        if is_too_costly && !self.names.is_empty() {
            let names = Vec::from_iter(self.names.iter().map(|name| format!("{name:?}")));
            self.keep_only(&[]);
            let message = format!(
                "The timing of {} was switched off, since it would have cost the program over 10%: \
                 each call takes {:.1} µs more. Time a caller that is called less often.",
                names.join(" and "),
                2.0 * hit_time as f64 / 1e3,
            );
            self.warn(NOT_TIMED, message);
        }
    }

    pub fn keep_only(&mut self, names: &[Arc<str>]) {
        self.all.iter_mut().filter(|timer| !names.contains(&timer.name)).for_each(Timer::end);
        self.missing.retain(|(name, _)| names.contains(name));
        self.names.retain(|name| names.contains(name));
    }

    pub fn has_timer(&self, name: &str, pid: u32) -> bool {
        self.all.iter().any(|it| *it.name == *name && it.ended.is_none() && it.pids.contains(&pid))
    }

    /// Sets the breakpoints of a timer that is not among the others.
    pub fn arm(&self, timer: &mut Timer) -> Result<(), Error> {
        let Some(breakpoints) = &self.breakpoints else { return Ok(()) };
        // Two breakpoints at one entry would count each call twice.
        let others =
            self.all.iter().filter(|it| it.ended.is_none() && !it.pids.is_disjoint(&timer.pids));
        let taken: Vec<u64> = others.flat_map(Timer::entries).copied().collect();
        if timer.entries().iter().any(|entry| taken.contains(entry)) {
            return Err(super::finder::refusal(&timer.name, "it is timed under another name"));
        }
        timer.arm(breakpoints, &taken)?;
        if self.paused_since.is_some() {
            timer.set_enabled(false);
        }
        Ok(())
    }

    /// A paused recording costs the program nothing.
    pub fn set_paused(&mut self, is_paused: bool) {
        if is_paused == self.paused_since.is_some() {
            return;
        }
        let began = now();
        self.all.iter().for_each(|timer| timer.set_enabled(!is_paused));
        self.pairing.add_gap(self.paused_since.unwrap_or(began)..now());
        self.paused_since = is_paused.then_some(began);
    }

    /// The calls that have ended up to `horizon`. `events` are all others up to then, in time order.
    pub fn calls_until(&mut self, horizon: Time, events: &[Event]) -> Vec<Event> {
        let running = || self.all.iter().filter(|timer| timer.ended.is_none());
        if let Some(breakpoints) = self.breakpoints.as_mut().filter(|_| self.paused_since.is_none())
        {
            breakpoints.charge_switches(events, |pid| running().any(|it| it.pids.contains(&pid)));
        }
        self.drain();
        let mut stops: Vec<Stop> = self.stops.extract_if(.., |stop| stop.time <= horizon).collect();
        stops.sort_by_key(|stop| stop.time);
        let mut stops = stops.into_iter().peekable();
        let is_about_tasks = |event: &&Event| {
            matches!(event.kind, Kind::Fork { .. } | Kind::Exec(_) | Kind::Exit | Kind::Map(_))
        };
        for event in events.iter().filter(is_about_tasks) {
            std::iter::from_fn(|| stops.next_if(|it| it.time < event.time))
                .for_each(|it| self.take(it));
            self.notice(event);
        }
        stops.for_each(|stop| self.take(stop));
        self.pairing.forget_gaps_before(horizon);
        self.all.retain(|timer| timer.ended.is_none_or(|end| end > horizon));
        if self.all.is_empty() {
            self.pairing.end_all(horizon);
        }
        std::mem::take(&mut self.pairing.events)
    }

    /// The calls that are still running.
    pub fn finish(&mut self, time: Time) -> Vec<Event> {
        self.pairing.end_all(time);
        std::mem::take(&mut self.pairing.events)
    }

    pub fn warn(&mut self, kind: &str, message: String) {
        if self.warnings.iter().all(|warning| warning.message != message) {
            self.warnings.push(Warning { kind: kind.into(), count: 1, message });
        }
    }

    fn take(&mut self, stop: Stop) {
        self.all.iter_mut().for_each(|timer| timer.take(stop, &mut self.pairing));
        self.pairing.pass(stop);
    }

    fn notice(&mut self, event: &Event) {
        self.all.iter_mut().for_each(|timer| timer.notice(event));
        let has_new_code = match &event.kind {
            Kind::Map(map) => map.path.starts_with('/') && !map.path.starts_with("//"),
            Kind::Fork { parent_pid, .. } => *parent_pid != event.pid,
            _ => {
                // Its thread must still be there to count them.
                self.pairing.end_thread(event.tid, event.time - 1);
                false
            }
        };
        if has_new_code && !self.names.is_empty() {
            self.unsearched.insert(event.pid);
        }
    }
}

fn stop_of(Hit { time, pid, tid, user }: &Hit) -> Stop {
    Stop {
        time: *time,
        pid: *pid,
        tid: *tid,
        pc: user.registers.pc,
        sp: user.registers.sp,
        word: user.bytes.first_chunk().map_or(0, |bytes| u64::from_ne_bytes(*bytes)),
        preserved: PRESERVED.map(|number| user.registers.get(Arch::X86_64, number).unwrap_or(0)),
    }
}
