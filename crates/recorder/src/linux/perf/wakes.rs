//! `--wakers`: reports the threads that wake futexes, by breakpoints where the watcher asks for them.

use std::ops::Range;
use std::os::fd::BorrowedFd;

use flamewatch_assemble::{Event, Kind, Trouble, Wake};
use flamewatch_profile::Time;
use flamewatch_symbols::{Arch, Registers};
use hashbrown::HashMap;

use super::breakpoints::{Breakpoint, Breakpoints, Capture, Hit};
use crate::Error;
use crate::control::Control;
use crate::linux::watcher::WakeSite;
use crate::linux::{MILLISECOND, now, proc};
use crate::plan::Plan;

const STACK_BYTES: u32 = 8 << 10;
const ALL_RINGS: usize = 2 << 20;
const MOST_BREAKPOINTS: usize = 256;
/// Once they cost too much, the breakpoints are off for the first time. It doubles, up to the
/// second, whenever they cost too much again at once.
const REST: (Time, Time) = (1000 * MILLISECOND, 16_000 * MILLISECOND);
/// In DWARF's numbers: the registers of a system call's number, and of the first two arguments.
const REGISTERS: [u16; 3] = if cfg!(target_arch = "aarch64") { [8, 0, 1] } else { [0, 5, 4] };

pub(super) struct Wakes {
    breakpoints: Breakpoints,
    /// By the pid that each was set in. `None` is one that could not be set.
    set: HashMap<(u32, WakeSite), Option<Breakpoint>>,
    is_on: bool,
    rest: Range<Time>,
}

impl Wakes {
    /// `None` unless the plan asks for wakers.
    pub fn new(plan: &Plan, control: &Control) -> Result<Option<Self>, Error> {
        let capture = Capture {
            registers: Registers::kernel_mask(Arch::NATIVE),
            stack_bytes: plan.stack_size().clamp(8, STACK_BYTES),
            ring_bytes: (ALL_RINGS / proc::cpus().len()).next_power_of_two().max(64 << 10),
        };
        let breakpoints =
            plan.settings.wakers.then(|| Breakpoints::new("--wakers", &control.slots, capture));
        let new = |breakpoints| Self { breakpoints, set: HashMap::new(), is_on: true, rest: 0..0 };
        Ok(breakpoints.transpose()?.map(new))
    }

    pub fn alarms(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.breakpoints.alarms()
    }

    /// Adds the wakes so far. The events from `known` on are new.
    pub fn update(&mut self, control: &Control, events: &mut Vec<Event>, known: usize) {
        let pids: Vec<u32> = self.set.values().flatten().flat_map(Breakpoint::pids).collect();
        self.breakpoints.charge_switches(&events[known..], |pid| self.is_on && pids.contains(&pid));
        let lost_since = self.breakpoints.drain(|hit| {
            let site =
                self.set.keys().map(|key| key.1).find(|it| it.address() == hit.user.registers.pc);
            events.extend(site.and_then(|site| wake(site, hit)));
        });
        let mut report = |time, kind| events.push(Event { time, pid: 0, tid: 0, kind });
        if let Some(time) = lost_since {
            report(time, Kind::MissingWakesUntil(now()));
            report(time, Kind::Trouble(Trouble::MissedWakes, 1));
        }
        if self.breakpoints.are_too_costly() {
            let is_again = now() < self.rest.end + REST.0;
            let length = if is_again { 2 * (self.rest.end - self.rest.start) } else { 0 };
            self.rest = now()..now() + length.clamp(REST.0, REST.1);
            report(now(), Kind::Trouble(Trouble::MissedWakes, 1));
        }
        if self.is_on != (!control.is_paused() && now() >= self.rest.end) {
            self.is_on = !self.is_on;
            self.set.values().flatten().for_each(|it| it.set_enabled(self.is_on));
            report(now(), Kind::MissingWakesUntil(now()));
        }
        let wanted = std::mem::take(&mut control.watched().wake_sites);
        for (pid, site) in wanted {
            if !self.set_at(pid, site) {
                report(now(), Kind::Trouble(Trouble::NoBreakpointForWakers, 1));
            }
        }
    }

    /// Says no only the first time that it fails.
    fn set_at(&mut self, pid: u32, site: WakeSite) -> bool {
        let covers = |(key, breakpoint): (&(u32, WakeSite), &Option<Breakpoint>)| {
            key.1 == site && breakpoint.as_ref().map_or(key.0 == pid, |it| it.pids().contains(&pid))
        };
        if self.set.iter().any(covers) {
            return true;
        }
        self.set.retain(|key, breakpoint| match breakpoint {
            Some(breakpoint) => !breakpoint.pids().is_empty(),
            None => proc::stat(key.0).is_some(),
        });
        if self.set.len() >= MOST_BREAKPOINTS {
            return false;
        }
        let breakpoint = self.breakpoints.set(&[pid], site.address()).ok();
        breakpoint.iter().for_each(|it| it.set_enabled(self.is_on));
        self.set.entry((pid, site)).insert(breakpoint).get().is_some()
    }
}

/// `None` for any other system call.
fn wake(site: WakeSite, Hit { time, pid, tid, user }: Hit) -> Option<Event> {
    let [number, first, second] = REGISTERS.map(|it| user.registers.get(Arch::NATIVE, it));
    let size = match site {
        WakeSite::Function(_, size) => size,
        WakeSite::SystemCall(_) => {
            let wakes = [libc::FUTEX_WAKE, libc::FUTEX_WAKE_BITSET];
            let is_wake = wakes.contains(&(second? as i32 & libc::FUTEX_CMD_MASK));
            (number? as i64 == libc::SYS_futex && is_wake).then_some(1)?
        }
    };
    let futexes = first?..first?.checked_add(size)?;
    Some(Event { time, pid, tid, kind: Kind::Wake(Wake { futexes, user }.into()) })
}
