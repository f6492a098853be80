//! Hardware breakpoints: they report each run of an instruction, and write nothing into the program.
//!
//! A thread has four slots. New threads and forked children inherit its breakpoints, and `exec`
//! removes them. Each user, such as `--time-calls` or `--wakers`, has [`Breakpoints`] with rings of
//! its own, and all share the recording's [`Slots`].

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, Weak};

use flamewatch_assemble::{Event, Kind, UserStack};
use flamewatch_profile::Time;
use hashbrown::HashSet;
use linux_perf_event_reader::{EventRecord, RawEventRecord, RecordParseInfo, RecordType};
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};

use super::hit_cost::HitCost;
use super::ring::Ring;
use super::{decode, events};
use crate::Error;
use crate::control::lock;
use crate::linux::{now, proc};

const SLOTS: usize = 4;
const SMALLEST_RING: usize = 16 << 10;
/// More than a record takes beside its copy of the stack.
const RECORD_BYTES: usize = 512;
/// How often a breakpoint is set again because a thread started meanwhile.
const MOST_TRIES: usize = 6;

/// Which processes' slots are in use, and for what.
#[derive(Debug, Default)]
pub(crate) struct Slots(Mutex<Vec<Weak<Claim>>>);

#[derive(Debug)]
struct Claim {
    user: &'static str,
    since: Time,
    pids: Mutex<HashSet<u32>>,
}

/// What each hit copies.
#[derive(Clone, Copy)]
pub(crate) struct Capture {
    /// As in `Registers::kernel_mask`. It must hold the pc and the stack pointer.
    pub registers: u64,
    /// A multiple of eight, and at least eight.
    pub stack_bytes: u32,
    /// The ring of each CPU, a power of two. It is smaller where less memory may be locked.
    pub ring_bytes: usize,
}

pub(crate) struct Breakpoints {
    /// The option that they serve.
    user: &'static str,
    slots: Arc<Slots>,
    attributes: perf_event_attr,
    layout: RecordParseInfo,
    /// Each with its CPU, and the time up to which it is known to be whole.
    rings: Vec<(u16, Ring, Time)>,
    clock_offset: Time,
    cost: HitCost,
}

/// One address, in every thread of some processes. Dropping it frees its slot.
pub(crate) struct Breakpoint {
    events: Vec<OwnedFd>,
    claim: Arc<Claim>,
    /// Threads kept starting while it was set, and some of those may lack it.
    pub may_miss_threads: bool,
}

/// A thread is about to run the instruction at `user.registers.pc`.
pub(crate) struct Hit {
    pub time: Time,
    pub pid: u32,
    pub tid: u32,
    pub user: UserStack,
}

impl Slots {
    /// How many more breakpoints all these processes can take. A debugger may hold some of those.
    pub fn free(&self, pids: &[u32]) -> usize {
        let fullest = pids.iter().map(|&pid| self.users(pid).len()).max();
        SLOTS.saturating_sub(fullest.unwrap_or(0))
    }

    /// Follows forks, execs and exits. It must see each event once, in time order.
    pub fn notice(&self, events: &[Event]) {
        for claim in self.claims() {
            let mut pids = lock(&claim.pids);
            for Event { pid, tid, kind, .. } in events.iter().filter(|it| it.time > claim.since) {
                match kind {
                    Kind::Fork { parent_pid, .. } if pids.contains(parent_pid) => pids.insert(*pid),
                    Kind::Exec(_) => pids.remove(pid),
                    Kind::Exit if pid == tid => pids.remove(pid),
                    _ => false,
                };
            }
        }
    }

    /// Says who holds the slots of these processes, and the cure.
    pub fn none_free(&self, pids: &[u32]) -> Error {
        let mut users: Vec<_> = pids.iter().flat_map(|&pid| self.users(pid)).collect();
        users.sort_unstable();
        users.dedup();
        let cure = match users[..] {
            [] => "A debugger or another recording holds them. End that first.".into(),
            _ => format!("They are in use for {}. Ask for less at once.", users.join(" and ")),
        };
        Error::NotAllowed(format!(
            "Too few of each thread's {SLOTS} hardware breakpoints are free. {cure}"
        ))
    }

    fn users(&self, pid: u32) -> Vec<&'static str> {
        let own = self.claims().into_iter().filter(|claim| lock(&claim.pids).contains(&pid));
        own.map(|claim| claim.user).collect()
    }

    fn claims(&self) -> Vec<Arc<Claim>> {
        let mut claims = lock(&self.0);
        claims.retain(|claim| claim.strong_count() > 0);
        claims.iter().filter_map(Weak::upgrade).collect()
    }
}

impl Breakpoints {
    /// The rings belong to the calling thread, and poll as hung up once that has exited.
    pub fn new(user: &'static str, slots: &Arc<Slots>, capture: Capture) -> Result<Self, Error> {
        let cost = HitCost::measure(attributes).map_err(|cause| {
            Error::NotAllowed(format!(
                "This machine gives no hardware breakpoints: {cause}. They take perf events \
                 (see `flamewatch doctor`), Linux 5.13 or later, and a hypervisor that passes \
                 them on."
            ))
        })?;
        let mut attributes = attributes(0);
        attributes.sample_type |=
            u64::from(sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER);
        attributes.sample_regs_user = capture.registers;
        attributes.sample_stack_user = capture.stack_bytes;
        attributes.set_inherit(1);
        Ok(Self {
            user,
            slots: slots.clone(),
            attributes,
            layout: decode::layout(&attributes),
            rings: open_rings(capture)?,
            clock_offset: proc::monotonic_offset(),
            cost,
        })
    }

    /// The processes must have the same code at `address`, as those that forked from one another do.
    /// A thread that starts meanwhile has a breakpoint only if it has all that were set before.
    pub fn set(&self, pids: &[u32], address: u64) -> Result<Breakpoint, Error> {
        if self.slots.free(pids) == 0 {
            return Err(self.slots.none_free(pids));
        }
        let threads = || pids.iter().flat_map(|&pid| proc::tids(pid)).collect::<HashSet<u32>>();
        let (since, mut events, mut may_miss_threads) = (now(), Vec::new(), true);
        // A new thread may have inherited it or not, and one that had it twice would lose a slot.
        for _ in 0..MOST_TRIES {
            events.clear();
            let tids = threads();
            for &tid in &tids {
                match self.open(tid, address) {
                    Ok(opened) => events.extend(opened),
                    Err(cause) => match cause.raw_os_error() {
                        // It has exited, or has become a program that we may not watch.
                        Some(libc::ESRCH | libc::EACCES) => {}
                        Some(libc::ENOSPC) => return Err(self.slots.none_free(pids)),
                        _ => return Err(Error::system("set a hardware breakpoint", cause)),
                    },
                }
            }
            may_miss_threads = !threads().is_subset(&tids);
            if !may_miss_threads {
                break;
            }
        }
        let pids = Mutex::new(pids.iter().copied().collect());
        let claim = Arc::new(Claim { user: self.user, since, pids });
        lock(&self.slots.0).push(Arc::downgrade(&claim));
        Ok(Breakpoint { events, claim, may_miss_threads })
    }

    /// Each polls as readable when its ring is a quarter full.
    pub fn alarms(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.rings.iter().map(|(_, ring, _)| ring.owner.as_fd())
    }

    /// Hands on the hits so far, in order for each CPU. If any may have been lost, it gives the time
    /// of the first. The kernel itself tells of a loss only with that CPU's next hit.
    pub fn drain(&mut self, mut take: impl FnMut(Hit)) -> Option<Time> {
        let mut lost_since: Option<Time> = None;
        let record_bytes = self.attributes.sample_stack_user as usize + RECORD_BYTES;
        for (cpu, ring, whole_until) in &mut self.rings {
            let (read, earlier) = (ring.read_so_far(), *whole_until);
            let mut is_throttled = false;
            ring.drain(|kind, flags, body| {
                let record = RawEventRecord::new(RecordType(kind), flags, body, self.layout);
                match record.parse() {
                    Ok(EventRecord::Sample(sample)) => {
                        let time = sample.timestamp.unwrap_or(0) as Time + self.clock_offset;
                        let [pid, tid] = [sample.pid, sample.tid].map(|id| id.unwrap_or(0) as u32);
                        *whole_until = time;
                        self.cost.charge(*cpu, Some(tid), 1);
                        if let Some(user) = decode::user_stack(&sample) {
                            take(Hit { time, pid, tid, user });
                        }
                    }
                    Ok(EventRecord::Lost(lost)) => {
                        let tid = record.common_data().ok().and_then(|it| it.tid);
                        self.cost.charge(*cpu, tid.map(|tid| tid as u32), lost.count);
                    }
                    Ok(EventRecord::Throttle(_)) => is_throttled = true,
                    _ => {}
                }
            });
            // It may also have filled up while it was read.
            let was_full = (ring.written_so_far() - read) as usize + record_bytes > ring.size();
            let since = if is_throttled { Some(earlier) } else { was_full.then_some(*whole_until) };
            lost_since = lost_since.into_iter().chain(since).min();
        }
        lost_since
    }

    /// Switches cost time too, and say how long a thread had no CPU.
    pub fn charge_switches(&mut self, events: &[Event], has_breakpoints: impl Fn(u32) -> bool) {
        for event in events {
            if let Kind::Switch(state) = event.kind
                && has_breakpoints(event.pid)
            {
                self.cost.switch(event.tid, state, event.time);
            }
        }
    }

    /// Whether hits take over a tenth of some thread's or CPU's time. Ask after each drain.
    pub fn are_too_costly(&mut self) -> bool {
        self.cost.is_too_high(now())
    }

    /// What one hit costs the program on this machine.
    pub fn hit_time(&self) -> Time {
        self.cost.hit_time
    }

    fn open(&self, tid: u32, address: u64) -> io::Result<Vec<OwnedFd>> {
        let open = |(cpu, ring, _): &(u16, Ring, Time)| {
            let mut attributes = self.attributes;
            attributes.bp_addr = address;
            let event = events::open(&mut attributes, tid, Some(*cpu))?;
            events::send_to(&event, &ring.owner).map(|()| event)
        };
        self.rings.iter().map(open).collect()
    }
}

impl Breakpoint {
    /// It starts enabled. A disabled one costs nothing, and keeps its slot.
    pub fn set_enabled(&self, is_on: bool) {
        self.events.iter().for_each(|event| events::set_enabled(event, is_on));
    }

    /// The processes that have it now, as far as [`Slots::notice`] has been told.
    pub fn pids(&self) -> Vec<u32> {
        lock(&self.claim.pids).iter().copied().collect()
    }
}

fn attributes(address: u64) -> perf_event_attr {
    let mut attributes = events::BREAKPOINT.attributes();
    attributes.bp_type = sys::HW_BREAKPOINT_X;
    attributes.bp_addr = address;
    attributes.bp_len = if cfg!(target_arch = "aarch64") { 4 } else { 8 };
    attributes.sample_period = 1;
    attributes.set_disabled(0);
    // The next program would have other code there.
    attributes.set_remove_on_exec(1);
    attributes
}

/// Halves the rings until they fit in what the sampler has left of the lockable memory.
fn open_rings(capture: Capture) -> Result<Vec<(u16, Ring, Time)>, Error> {
    let smallest = SMALLEST_RING.max(4 * capture.stack_bytes as usize);
    let mut size = capture.ring_bytes;
    loop {
        let open = |cpu| Ok((cpu, Ring::new(cpu, size, size / 4)?, now()));
        match proc::cpus().into_iter().map(open).collect::<io::Result<_>>() {
            Ok(rings) => return Ok(rings),
            Err(error) if !matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => {
                return Err(Error::system("open perf events", error));
            }
            Err(_) if size / 2 >= smallest => size /= 2,
            Err(_) => {
                return Err(Error::NotAllowed(
                    "There is too little lockable memory for breakpoints. End other recordings, or \
                     raise the limit (ulimit -l)."
                        .into(),
                ));
            }
        }
    }
}
