//! Takes the tracer to the CPUs on which threads run, so that a timer stops them there.
//!
//! An interrupt from another CPU takes microseconds to arrive, and a thread that enters the kernel
//! meanwhile stops there. That adds a tenth to the kernel's share of a program with many short
//! calls. A timer on the thread's own CPU stops it at a truly random instruction. A visit costs the
//! thread more, so there are none while samples seldom fall in the kernel.
//!
//! The tracer inherits the sampler's short time slices, with which it takes a CPU as it wakes.

use flamewatch_profile::Time;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::linux::{MILLISECOND, jittered, now, proc};

/// From arriving until the timer fires. The thread has got over our arrival by then.
const STAY: Time = 120_000;
/// The error cannot be larger than the kernel's share itself.
const LEAST_KERNEL_SHARE: f32 = 0.025;
/// About how many samples that share is taken over.
const MEMORY: f32 = 64.0;
/// A visit that takes longer has found us outranked, as by a cgroup with more weight.
const SLOW_VISIT: Time = 10 * MILLISECOND;
/// There are then none for this many times its length.
const REST_PER_DELAY: Time = 20;
const SELF: Pid = Pid::from_raw(0);

pub(super) struct Visits {
    /// The CPUs that the user lets us run on.
    home: CpuSet,
    priority: i64,
    kernel_share: f32,
    /// Each CPU that has yet to be visited after this tick, with the threads that were last on it.
    planned: Vec<(u16, Vec<u32>)>,
    /// The CPUs whose visit after the last tick did not come about.
    missed: Vec<u16>,
    /// The CPU that we are bound to, and its threads.
    present: Option<(u16, Vec<u32>)>,
    /// When we left for it.
    left: Time,
    rest_until: Time,
}

impl Visits {
    pub fn new() -> Self {
        Self {
            home: sched_getaffinity(SELF).unwrap_or_default(),
            priority: proc::stat(std::process::id()).map_or(i64::MAX, |stat| stat.priority),
            kernel_share: 0.0,
            planned: Vec::new(),
            missed: Vec::new(),
            present: None,
            left: 0,
            rest_until: 0,
        }
    }

    pub fn note_sample(&mut self, in_kernel: bool) {
        self.kernel_share += (f32::from(in_kernel) - self.kernel_share) / MEMORY;
    }

    /// At a tick, before any [`Self::plan`], and when sampling stops.
    pub fn start_afresh(&mut self) {
        let unfinished = self.end();
        self.missed = self.planned.drain(..).chain(unfinished).map(|(cpu, _)| cpu).collect();
    }

    /// Says whether the thread will be visited. If not, it must be interrupted from here.
    pub fn plan(&mut self, tid: u32, stat: &proc::Stat) -> bool {
        // Behind a thread that outranks us, we would keep every stopped thread waiting.
        let will_visit = self.kernel_share > LEAST_KERNEL_SHARE
            && now() >= self.rest_until
            && stat.priority >= self.priority
            && self.home.is_set(stat.cpu.into()) == Ok(true)
            && !self.missed.contains(&stat.cpu);
        if will_visit {
            match self.planned.iter_mut().find(|(cpu, _)| *cpu == stat.cpu) {
                Some((_, tids)) => tids.push(tid),
                None => self.planned.push((stat.cpu, vec![tid])),
            }
        }
        will_visit
    }

    /// Moves to the next CPU unless a visit is under way, and gives the time until which to sleep.
    /// A sleep that was disturbed starts afresh, since the thread has had to make way again.
    pub fn travel(&mut self) -> Option<Time> {
        if self.present.is_none() {
            let mut there = CpuSet::new();
            there.set(self.planned.last()?.0.into()).ok()?;
            self.left = now();
            sched_setaffinity(SELF, &there).ok()?;
            self.present = self.planned.pop();
        }
        Some(now() + jittered(STAY))
    }

    pub fn is_under_way(&self) -> bool {
        self.present.is_some()
    }

    /// Gives the CPU of the visit that was under way, and its threads.
    pub fn end(&mut self) -> Option<(u16, Vec<u32>)> {
        let (visit, length) = (self.present.take()?, now() - self.left);
        if length > SLOW_VISIT {
            self.rest_until = now() + REST_PER_DELAY * length;
        }
        sched_setaffinity(SELF, &self.home).ok();
        Some(visit)
    }
}
