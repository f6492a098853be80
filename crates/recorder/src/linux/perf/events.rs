//! The events that can be sampled, and how each stream of records is asked for.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use flamewatch_assemble::Trouble;
use flamewatch_symbols::{Arch, Registers};
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};

use super::ring::Ring;
use crate::plan::Plan;
use crate::{Error, Feature};

/// A task's stack is shallow while it is young.
const FINE_STACK_BYTES: u32 = 16 << 10;
/// Faults come in bursts, and the rest of a deeper stack is copied apart.
const FAULT_STACK_BYTES: u32 = 24 << 10;

#[derive(Debug)]
pub(crate) struct PerfEvent {
    pub name: &'static str,
    kind: u32,
    config: u32,
}

/// Each has a ring of its own, so that a flood of one kind cannot push out another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stream {
    Samples,
    /// From a faster timer, which runs only while many tasks are short-lived. It shares the ring of
    /// the samples.
    Fine,
    /// Some page faults, with their addresses.
    Faults,
    /// Forks, exits, names and mappings. It stays on through a pause.
    Tasks,
    Switches,
}

/// The events of one kind on one CPU: one for each thread that was attached.
pub(super) struct Events {
    pub attributes: perf_event_attr,
    in_use: Vec<OwnedFd>,
    /// A capture needs each sample to wake the sampler, which other programs should not pay for.
    /// The kernel cannot change that for an open event, so each has a twin that does.
    pub twins: Option<Vec<OwnedFd>>,
}

const fn software(name: &'static str, config: u32) -> PerfEvent {
    PerfEvent { name, kind: sys::PERF_TYPE_SOFTWARE, config }
}

const fn hardware(name: &'static str, config: u32) -> PerfEvent {
    PerfEvent { name, kind: sys::PERF_TYPE_HARDWARE, config }
}

const DUMMY: PerfEvent = software("dummy", sys::PERF_COUNT_SW_DUMMY);
pub(super) const BREAKPOINT: PerfEvent =
    PerfEvent { name: "breakpoint", kind: sys::PERF_TYPE_BREAKPOINT, config: 0 };

impl PerfEvent {
    pub const DEFAULT: &Self = &Self::ALL[0];
    pub const ALL: &[Self] = &[
        software("cpu-clock", sys::PERF_COUNT_SW_CPU_CLOCK),
        software("task-clock", sys::PERF_COUNT_SW_TASK_CLOCK),
        software("page-faults", sys::PERF_COUNT_SW_PAGE_FAULTS),
        software("minor-faults", sys::PERF_COUNT_SW_PAGE_FAULTS_MIN),
        software("major-faults", sys::PERF_COUNT_SW_PAGE_FAULTS_MAJ),
        software("context-switches", sys::PERF_COUNT_SW_CONTEXT_SWITCHES),
        software("cpu-migrations", sys::PERF_COUNT_SW_CPU_MIGRATIONS),
        hardware("cycles", sys::PERF_COUNT_HW_CPU_CYCLES),
        hardware("ref-cycles", sys::PERF_COUNT_HW_REF_CPU_CYCLES),
        hardware("instructions", sys::PERF_COUNT_HW_INSTRUCTIONS),
        hardware("cache-references", sys::PERF_COUNT_HW_CACHE_REFERENCES),
        hardware("cache-misses", sys::PERF_COUNT_HW_CACHE_MISSES),
        hardware("branches", sys::PERF_COUNT_HW_BRANCH_INSTRUCTIONS),
        hardware("branch-misses", sys::PERF_COUNT_HW_BRANCH_MISSES),
        hardware("stalled-cycles-frontend", sys::PERF_COUNT_HW_STALLED_CYCLES_FRONTEND),
        hardware("stalled-cycles-backend", sys::PERF_COUNT_HW_STALLED_CYCLES_BACKEND),
    ];

    pub fn named(name: Option<&str>) -> Result<&'static Self, Error> {
        let Some(name) = name else { return Ok(Self::DEFAULT) };
        Self::ALL.iter().find(|event| event.name == name).ok_or_else(|| {
            let known = Self::ALL.iter().map(|event| event.name).collect::<Vec<_>>().join(", ");
            Error::Setting(format!("There is no event {name:?}. Choose from {known}."))
        })
    }

    pub fn is_clock(&self) -> bool {
        self.name.ends_with("clock")
    }

    pub fn follows_cpu_time(&self) -> bool {
        self.is_clock() || self.name.ends_with("cycles")
    }

    /// It never happens while user code runs.
    pub fn is_in_kernel(&self) -> bool {
        matches!(self.name, "context-switches" | "cpu-migrations")
    }

    /// Tries to sample it in this thread.
    pub fn probe(&self, in_kernel: bool) -> io::Result<()> {
        let mut attributes = self.attributes();
        attributes.sample_period = 1_000_000;
        attributes.set_exclude_kernel((!in_kernel).into());
        open(&mut attributes, 0, None).map(drop)
    }

    /// Disabled, in user space only, and with the fields that every record carries.
    pub(super) fn attributes(&self) -> perf_event_attr {
        let mut attributes = perf_event_attr {
            size: size_of::<perf_event_attr>() as u32,
            type_: self.kind,
            config: self.config.into(),
            sample_type: (sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME).into(),
            clockid: libc::CLOCK_MONOTONIC,
            ..perf_event_attr::default()
        };
        attributes.set_use_clockid(1);
        attributes.set_sample_id_all(1);
        attributes.set_disabled(1);
        attributes.set_exclude_kernel(1);
        attributes
    }
}

impl Stream {
    pub fn attributes(self, plan: &Plan) -> perf_event_attr {
        let mut attributes = match self {
            Self::Samples => sample_attributes(plan),
            Self::Fine => {
                let mut attributes = sample_attributes(plan);
                attributes.sample_period = plan.fine_period().unwrap_or_default() as u64;
                attributes.sample_stack_user = attributes.sample_stack_user.min(FINE_STACK_BYTES);
                attributes
            }
            Self::Faults => fault_attributes(plan),
            Self::Tasks | Self::Switches => DUMMY.attributes(),
        };
        if self == Self::Tasks {
            attributes.set_task(1);
            attributes.set_comm(1);
            attributes.set_comm_exec(1);
            attributes.set_mmap(1);
            attributes.set_mmap2(1);
            attributes.set_build_id(1);
            // Kernels before 5.12 know no build ids.
            let is_known = open(&mut attributes, 0, None).is_ok();
            attributes.set_build_id(is_known.into());
        }
        attributes.set_context_switch((self == Self::Switches).into());
        attributes.set_inherit(1);
        let waits_for_resume = self.pauses() && plan.starts_paused() && !plan.awaits_program();
        attributes
            .set_enable_on_exec((plan.launched && !waits_for_resume && self != Self::Fine).into());
        attributes
    }

    /// Whether it is turned off during a pause.
    pub fn pauses(self) -> bool {
        matches!(self, Self::Samples | Self::Faults)
    }

    pub fn loss(self) -> Trouble {
        match self {
            Self::Samples | Self::Fine => Trouble::LostSamples,
            Self::Faults => Trouble::LostFaults,
            Self::Tasks => Trouble::LostTaskRecords,
            Self::Switches => Trouble::LostSwitches,
        }
    }
}

impl Events {
    pub fn new(attributes: perf_event_attr, has_twins: bool) -> Self {
        Self { attributes, in_use: Vec::new(), twins: has_twins.then(Vec::new) }
    }

    /// Gives the thread's event.
    pub fn follow(&mut self, tid: u32, cpu: u16, ring: &Ring) -> io::Result<&OwnedFd> {
        let open = |mut attributes| {
            let event = open(&mut attributes, tid, Some(cpu))?;
            send_to(&event, &ring.owner).map(|()| event)
        };
        if let Some(twins) = &mut self.twins {
            let mut attributes = self.attributes;
            attributes.wakeup_events = 1;
            attributes.set_enable_on_exec(0);
            twins.push(open(attributes)?);
        }
        Ok(self.in_use.push_mut(open(self.attributes)?))
    }

    pub fn set_enabled(&self, is_on: bool) {
        self.in_use.iter().for_each(|event| set_enabled(event, is_on));
    }

    /// Turns the events off, and puts their twins in their place.
    pub fn swap(&mut self) {
        self.set_enabled(false);
        self.twins.iter_mut().for_each(|twins| std::mem::swap(twins, &mut self.in_use));
    }
}

fn sample_attributes(plan: &Plan) -> perf_event_attr {
    let mut attributes = plan.event.attributes();
    attributes.sample_type |=
        u64::from(sys::PERF_SAMPLE_ID | sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER);
    attributes.sample_type |= u64::from(sys::PERF_SAMPLE_PERIOD);
    attributes.sample_regs_user = Registers::kernel_mask(Arch::NATIVE);
    attributes.sample_stack_user = plan.stack_size();
    if plan.event.is_clock() {
        attributes.sample_period = plan.period() as u64;
    } else {
        // The kernel tunes the period until samples come at this rate.
        let most = crate::linux::proc::sysctl("kernel/perf_event_max_sample_rate");
        attributes.sample_freq =
            (1_000_000_000 / plan.period()).min(most.unwrap_or(1000)).max(1) as u64;
        attributes.set_freq(1);
    }
    if plan.has(Feature::Kernel) || plan.has(Feature::Stackwalk) {
        attributes.sample_type |= u64::from(sys::PERF_SAMPLE_CALLCHAIN);
        attributes.set_exclude_callchain_kernel((!plan.has(Feature::Kernel)).into());
        // Frame pointers can lead to another stack than the one that is copied.
        attributes.set_exclude_callchain_user((!plan.has(Feature::Stackwalk)).into());
    }
    attributes
        .set_exclude_kernel((!plan.has(Feature::Kernel) && !plan.event.is_in_kernel()).into());
    attributes
}

/// Asking for the period too would make the kernel sample every fault.
fn fault_attributes(plan: &Plan) -> perf_event_attr {
    let mut attributes = software("page-faults", sys::PERF_COUNT_SW_PAGE_FAULTS).attributes();
    let user =
        sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER | sys::PERF_SAMPLE_CALLCHAIN;
    attributes.sample_type |= u64::from(sys::PERF_SAMPLE_ID | sys::PERF_SAMPLE_ADDR | user);
    attributes.sample_regs_user = Registers::kernel_mask(Arch::NATIVE);
    attributes.sample_stack_user = plan.stack_size().min(FAULT_STACK_BYTES);
    attributes.sample_period = plan.fault_period().unwrap_or_default().into();
    attributes.set_exclude_callchain_kernel(1);
    attributes.set_exclude_kernel((!plan.has(Feature::Kernel)).into());
    attributes
}

/// An event of the calling thread that only owns a ring. A target's own event would make the ring
/// poll as hung up once that target had exited.
pub(super) fn open_ring_owner(cpu: u16, wake_at_bytes: u32) -> io::Result<OwnedFd> {
    let mut attributes = DUMMY.attributes();
    attributes.set_watermark(1);
    attributes.wakeup_watermark = wake_at_bytes;
    open(&mut attributes, 0, Some(cpu))
}

/// An event that is not inherited. When a thread and its exact copy take turns on a CPU, the kernel
/// swaps their events to save time. While this is open, the thread's new children are no such copies.
pub(super) fn keep_timers_of(tid: u32) -> io::Result<OwnedFd> {
    open(&mut DUMMY.attributes(), tid, None)
}

/// `tid` 0 is the calling thread.
pub(super) fn open(
    attributes: &mut perf_event_attr,
    tid: u32,
    cpu: Option<u16>,
) -> io::Result<OwnedFd> {
    let (cpu, flags) = (cpu.map_or(-1, i32::from), sys::PERF_FLAG_FD_CLOEXEC.into());
    // SAFETY: the attributes are whole, and carry their own size.
    let fd = checked(unsafe { perf_event_open(attributes, tid as i32, cpu, -1, flags) })?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

pub(super) fn send_to(event: &OwnedFd, ring_owner: &OwnedFd) -> io::Result<()> {
    // SAFETY: this request takes a descriptor and no pointer.
    checked(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), ring_owner.as_raw_fd()) }).map(drop)
}

/// Reaches the copies that threads and children have inherited too.
pub(super) fn set_enabled(event: &OwnedFd, enabled: bool) {
    let request = if enabled { ioctls::ENABLE } else { ioctls::DISABLE };
    // SAFETY: these requests take no pointer.
    unsafe { request(event.as_raw_fd(), 0) };
}

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
