//! Copies the parts of a stack that a sample's usual copy does not hold.
//!
//! A thread that stands still gives its whole stack at once. A running thread's outer frames are
//! copied every few milliseconds, and the assembler judges which samples each copy fits.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use flamewatch_assemble::{Event, Kind, StackCopy, UserStack};
use flamewatch_profile::Time;
use flamewatch_symbols::{Arch, Memory, Registers};
use hashbrown::HashMap;
use nix::time::ClockId;

use super::{MILLISECOND, jittered, memory, now, proc, read_clock};

/// No more of one stack is copied.
const MOST_BYTES: u64 = 4 << 20;
const SHORTEST_REST: Time = 2 * MILLISECOND;
const REST_WHEN_FULL: Time = 50 * MILLISECOND;
/// The rest between rounds is this many times their CPU time.
const REST_PER_WORK: Time = 15;
/// After a round, the sampler looks for deep stacks this long before it slows down again.
const ALERT_FOR: Time = 60 * MILLISECOND;
const FIRST_ROUNDS: Time = 30 * MILLISECOND;
const REQUESTS_LAST: Time = 1000 * MILLISECOND;
const MOST_REQUESTS: usize = 1024;
/// As many as the kernel follows by default.
const LONGEST_CHAIN: usize = 127;

/// By tid, the memory that the assembler's walks have missed, and when they last did.
#[derive(Debug, Default)]
pub(crate) struct Requests(Mutex<HashMap<u32, (Range<u64>, Time)>>);

pub(super) struct Copier {
    requests: Arc<Requests>,
    /// By tid, where its stack ends, if that can be found.
    tops: HashMap<u32, Option<u64>>,
    /// By tid, where the last copy of a stack without a known top ended at the end of a page.
    cuts: HashMap<u32, u64>,
    /// By tid, the pid and the memory to copy in the next round.
    due: HashMap<u32, (u32, Range<u64>)>,
    next_round: Time,
    alert_until: Time,
    /// When the first round after a quiet time was.
    alerted: Time,
}

impl Requests {
    /// A thread has one request. It grows if the new memory is next to it, and else moves.
    pub fn add(&self, tid: u32, new: Range<u64>) {
        let (mut requests, time) = (self.lock(), now());
        if requests.len() >= MOST_REQUESTS {
            requests.retain(|_, (_, asked)| *asked > time - REQUESTS_LAST);
        }
        let range = match requests.get(&tid) {
            Some((old, _)) if old.start <= new.end && new.start <= old.end => union(old, &new),
            None if requests.len() >= MOST_REQUESTS => return,
            _ => new,
        };
        requests.insert(tid, (range, time));
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<u32, (Range<u64>, Time)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Copier {
    pub fn new(requests: Arc<Requests>) -> Self {
        Self {
            requests,
            tops: HashMap::new(),
            cuts: HashMap::new(),
            due: HashMap::new(),
            next_round: 0,
            alert_until: 0,
            alerted: 0,
        }
    }

    /// Notes which threads need a copy. It must see each event once.
    pub fn notice(&mut self, events: &[Event]) {
        let (requests, time) = (self.requests.clone(), now());
        for &Event { pid, tid, ref kind, .. } in events {
            let user = match kind {
                Kind::Sample(sample) => sample.user.as_ref().filter(|it| !it.bytes.is_empty()),
                Kind::Exec(_) | Kind::Exit => {
                    self.tops.remove(&tid);
                    self.cuts.remove(&tid);
                    requests.lock().remove(&tid);
                    None
                }
                _ => None,
            };
            let Some(UserStack { registers: Registers { sp, .. }, bytes }) = user else { continue };
            let top = *self.tops.entry(tid).or_insert_with(|| top_of_stack(pid, tid));
            if top.is_none() {
                self.map_untouched_pages(tid, sp.wrapping_add(bytes.len() as u64));
            }
            let own = rest_of_stack(*sp, bytes.len(), top).map(|rest| *sp..rest.end);
            let asked = || {
                let requests = requests.lock();
                Some(requests.get(&tid).filter(|it| it.1 > time - REQUESTS_LAST)?.0.clone())
            };
            if let Some(range) = own.or_else(asked) {
                let due = &mut self.due.entry(tid).or_insert((pid, range.clone())).1;
                *due = if due.end == range.end { union(due, &range) } else { range };
            }
        }
    }

    /// The kernel's copy ends at a page that was never touched, as in a large buffer that is partly
    /// used. Reading such pages maps the shared page of zeros there, so later copies go on.
    fn map_untouched_pages(&mut self, tid: u32, end_of_copy: u64) {
        const SMALLEST_PAGE: u64 = 4 << 10;
        const LARGE_FRAME: u32 = 32 << 10;
        if end_of_copy.is_multiple_of(SMALLEST_PAGE)
            && self.cuts.insert(tid, end_of_copy) != Some(end_of_copy)
        {
            memory::read(tid, end_of_copy, LARGE_FRAME);
        }
    }

    /// Makes the copies that are due. Their events get `horizon` for their time, so that they reach
    /// the assembler before the samples that were taken shortly before them. `backlog` is the share
    /// of the queue that is full: samples matter more than their roots, so copies make way.
    pub fn copy(&mut self, horizon: Time, backlog: f64, events: &mut Vec<Event>) {
        if self.due.is_empty() || now() < self.next_round || backlog > 0.75 {
            return;
        }
        let cpu_time = || read_clock(ClockId::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0);
        let before = cpu_time();
        if now() > self.alert_until {
            self.alerted = now();
        }
        for (tid, (pid, range)) in self.due.drain() {
            let (read, start, mut bytes) = (now(), range.start, Vec::new());
            append(tid, range, &mut bytes);
            let kind = Kind::StackCopy(Box::new(StackCopy { read, start, bytes }));
            events.push(Event { time: horizon, pid, tid, kind });
        }
        let least = SHORTEST_REST.max((backlog * REST_WHEN_FULL as f64) as Time);
        let rest = jittered(least.max(REST_PER_WORK * (cpu_time() - before)));
        (self.next_round, self.alert_until) = (now() + rest, now() + rest + ALERT_FOR);
    }

    /// The first deep samples should wait for more copies, since one alone cannot show that their
    /// callers keep changing.
    pub fn has_just_begun(&self) -> bool {
        now() < self.alerted + FIRST_ROUNDS
    }

    /// When to look for samples again, if that is sooner than usual.
    pub fn next_look(&self) -> Time {
        let time = now();
        match self.next_round {
            _ if time > self.alert_until => Time::MAX,
            round if round > time => round,
            _ => time + SHORTEST_REST / 2,
        }
    }
}

/// The stack of a thread that is stopped or blocked: `len` bytes, and all the rest if it has more.
pub(super) fn whole_stack(pid: u32, tid: u32, sp: u64, len: u32) -> Vec<u8> {
    // What lies above another thread's stack can be read too, so the copy would run on into it.
    let thread_top = (pid != tid).then(|| top_of_stack(pid, tid)).flatten();
    let to_top = thread_top.and_then(|top| u32::try_from(top.checked_sub(sp)?).ok());
    let mut bytes = memory::read(tid, sp, to_top.map_or(len, |to_top| to_top.min(len)));
    let top = || thread_top.or_else(|| top_of_stack(pid, tid));
    if len > 0
        && bytes.len() == len as usize
        && let Some(rest) = rest_of_stack(sp, bytes.len(), top())
    {
        append(tid, rest, &mut bytes);
    }
    bytes
}

/// Follows a stopped thread's frame pointer, as the kernel does for a perf sample: the pc, and then
/// return addresses. That leads from one stack to another, as from Go's runtime to a goroutine.
pub(super) fn frame_chain(tid: u32, registers: &Registers, stack: &[u8]) -> Vec<u64> {
    const PIECE: u32 = 4096;
    let (own, mut other) = (Memory { start: registers.sp, bytes: stack }, (0, Vec::new()));
    let (mut chain, mut record) = (vec![registers.pc], registers.frame_pointer(Arch::NATIVE));
    while let Some(at) = record.filter(|&at| at != 0 && at % 8 == 0 && !stack.is_empty())
        && chain.len() < LONGEST_CHAIN
    {
        let words = |copy: Memory<'_>| copy.word(at).zip(copy.word(at.checked_add(8)?));
        let known = words(own).or_else(|| words(Memory { start: other.0, bytes: &other.1 }));
        let Some((next, return_address)) = known.or_else(|| {
            other = (at, memory::read(tid, at, PIECE));
            words(Memory { start: at, bytes: &other.1 })
        }) else {
            break;
        };
        chain.push(return_address);
        // A register that is no frame pointer may lead round a linked list.
        record = Some(next).filter(|&next| next > at || own.word(at).is_some());
    }
    chain
}

/// `None` if a copy of `len` bytes reaches the top, or is of another stack.
fn rest_of_stack(sp: u64, len: usize, top: Option<u64>) -> Option<Range<u64>> {
    let rest = sp.checked_add(len as u64)?..top?;
    (!rest.is_empty() && rest.end - sp <= MOST_BYTES).then_some(rest)
}

/// The kernel knows where a main thread's stack starts. glibc keeps each other thread's descriptor
/// just above its stack, and tells the kernel of the list of robust mutexes in it.
#[allow(unsafe_code)]
pub(super) fn top_of_stack(pid: u32, tid: u32) -> Option<u64> {
    if pid == tid {
        return proc::thread_stat(pid, tid).map(|stat| stat.start_of_stack);
    }
    let (mut head, mut len) = (0usize, 0usize);
    // SAFETY: the kernel writes one pointer and one size.
    let result =
        unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut head, &raw mut len) };
    (result == 0 && head != 0).then_some(head as u64)
}

/// Adds as much of `range` as can be read.
fn append(tid: u32, range: Range<u64>, bytes: &mut Vec<u8>) {
    memory::append(tid, range.start, (range.end - range.start).min(MOST_BYTES) as u32, bytes);
    bytes.shrink_to_fit();
}

fn union(own: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    own.start.min(other.start)..own.end.max(other.end)
}
