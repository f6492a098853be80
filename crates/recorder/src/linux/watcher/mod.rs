//! The thread that acts by the clock: blocked stacks, counters, the delay, the duration, and
//! noticing that the targets are gone.

mod blocked;
mod holders;
mod targets;
mod usage;
mod wake_sites;

use std::sync::Arc;
use std::time::Duration;

use flamewatch_profile::Time;

use self::blocked::BlockedStacks;
use self::usage::Usage;
pub(crate) use self::wake_sites::WakeSite;
use super::{MILLISECOND, jittered, now, proc, spawn};
use crate::control::Control;
use crate::plan::{Plan, nanoseconds};
use crate::{Ending, Error, Feature};

const TICK: Time = 20 * MILLISECOND;
/// For waits of one length in several places, which only reads can tell apart.
const HURRIED_TICK: Time = 3 * MILLISECOND;
const COUNTERS_EVERY: Time = 100 * MILLISECOND;
/// Each read puts the next round off by this much, which holds the cost to about 1% of a CPU.
const REST_PER_READ: Time = 3 * MILLISECOND;
const LONGEST_REST: Time = 250 * MILLISECOND;

pub(crate) struct Watcher {
    plan: Arc<Plan>,
    control: Arc<Control>,
    /// Each attached pid with its start time, which tells it from a later process.
    attached: Vec<(u32, Time)>,
}

impl Watcher {
    pub fn start(plan: &Arc<Plan>, control: &Arc<Control>, origin: Time) -> Result<(), Error> {
        let started = |&pid: &u32| Some((pid, proc::stat(pid)?.started));
        let watcher = Self {
            attached: plan.roots.iter().filter_map(started).collect(),
            plan: plan.clone(),
            control: control.clone(),
        };
        spawn("watcher", move || watcher.run(origin)).map(drop)
    }

    fn run(&self, origin: Time) {
        // With slack, a read would often come just as the program's own timer wakes it.
        nix::sys::prctl::set_timerslack(1).ok();
        let settings = &self.plan.settings;
        let delay = settings.delay.filter(|delay| !delay.is_zero());
        let mut delay_end = delay.map(|delay| origin + nanoseconds(delay));
        let end = settings.duration.map(|length| delay_end.unwrap_or(origin) + nanoseconds(length));
        let (mut stacks_due, mut check_due) = (origin, origin);
        let mut counters_due = origin;
        let mut stacks = BlockedStacks::new(&self.plan, &self.control);
        let mut usage = Usage::default();
        while self.control.ended().is_none() {
            let time = now();
            if delay_end.take_if(|end| time >= *end).is_some() {
                self.control.end_delay();
            }
            if end.is_some_and(|end| time >= end) {
                return self.control.end(Ending::DurationOver);
            }
            if !self.plan.launched && time >= check_due {
                check_due = time + COUNTERS_EVERY;
                if self.targets_are_gone() {
                    return self.control.end(Ending::TargetsGone);
                }
            }
            if self.plan.has(Feature::OffCpu) && !self.control.is_paused() && time >= stacks_due {
                let rest = (REST_PER_READ * stacks.read()).min(LONGEST_REST);
                stacks_due = time + jittered(rest);
            }
            if time >= counters_due {
                let reads = usage.read(&self.plan, &self.control);
                counters_due =
                    time + (REST_PER_READ * reads).max(COUNTERS_EVERY.min(reads * COUNTERS_EVERY));
            }
            let rest_until = |wake: Time| {
                let wake = [delay_end, end].into_iter().flatten().fold(wake, Time::min);
                Duration::from_nanos((wake - now()).max(0) as u64)
            };
            if !self.control.watched().blocked.is_empty() {
                let is_hurried = time < self.control.watched().hurry_until;
                let tick = jittered(if is_hurried { HURRIED_TICK } else { TICK });
                std::thread::sleep(rest_until((time + tick).max(stacks_due.min(time + TICK))));
                continue;
            }
            self.control.wait_for_blocked(rest_until(
                counters_due.clamp(time + TICK, time + COUNTERS_EVERY),
            ));
        }
    }

    fn targets_are_gone(&self) -> bool {
        let lives = |&(pid, started): &(u32, Time)| {
            proc::stat(pid).is_some_and(|stat| stat.started == started && !stat.process_is_gone())
        };
        !self.attached.iter().any(lives)
    }
}
