//! From the kernel's records to events that can wait for their turn. See perf_event_open(2).

use flamewatch_assemble::{self as assemble, FileId, Found, Map, UserStack};
use flamewatch_profile::{State, Time};
use flamewatch_symbols::{Arch, Registers, hex};

use super::attribute::{Attribute, field};
use super::header::Header;
use super::records::Record;
use crate::input::Fields;
use crate::input::time;

mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const THROTTLE: u32 = 5;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const LOST_SAMPLES: u32 = 13;
    pub const SWITCH: u32 = 14;
    pub const SWITCH_CPU_WIDE: u32 = 15;
    pub const DEFERRED_CHAIN: u32 = 22;
}

/// The entries of a call chain from here up say whose addresses follow.
const FIRST_CONTEXT: u64 = -4095i64 as u64;
const KERNEL_CONTEXT: u64 = -128i64 as u64;
const USER_CONTEXT: u64 = -512i64 as u64;
/// A cookie follows.
const DEFERRED_CONTEXT: u64 = -640i64 as u64;
/// `perf record --off-cpu` writes its totals last, with times from here on that no clock reaches.
const NO_TIME: u64 = u64::MAX << 32;

pub(super) struct Event {
    pub time: Time,
    pub pid: i32,
    pub tid: i32,
    pub kind: Kind,
}

pub(super) enum Kind {
    Sample(Sample),
    /// It needs nothing more from the file.
    Task(assemble::Kind),
    /// The user frames of the samples that have this cookie.
    DeferredChain {
        cookie: u64,
        chain: Vec<u64>,
    },
    Throttle,
    LostRecords(u64),
    /// perf's own count at the end, which repeats what the kernel said.
    LostSamples(u64),
    Other,
}

#[derive(Default)]
pub(super) struct Sample {
    /// An index into the header's attributes.
    pub event: usize,
    pub period: u64,
    /// With `-e '{a,b}:S'`: the id and running total of each event in the group.
    pub counts: Vec<(u64, u64)>,
    /// Stands for user frames that come later.
    pub cookie: Option<u64>,
    /// How many frames the kernel followed, its own and the user's together.
    pub depth: usize,
    /// Its weight is not set yet.
    pub stacks: Box<assemble::Sample>,
}

/// `None` if it is damaged. A record without a time gets `now`.
pub(super) fn decode(record: Record, header: &Header, now: Time) -> Option<Event> {
    let index = event_of(record, header)?;
    let (attribute, mut body) = (&header.attributes[index], record.body);
    if record.kind == kind::SAMPLE {
        return sample(record, index, header, now);
    }
    let (mut event, mut cpu) = (Event { time: now, pid: -1, tid: -1, kind: Kind::Other }, None);
    if attribute.has_trailer {
        use field::*;
        let size = attribute.size_of(TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER);
        let mut trailer = body.at(body.0.len().checked_sub(size)?);
        let mut word = |field| attribute.has(field).then(|| trailer.u64()).flatten();
        (event.pid, event.tid) = word(TID).map_or((-1, -1), halves);
        event.time = word(TIME).and_then(time::checked).unwrap_or(now);
        [_, _, cpu] = [ID, STREAM_ID, CPU].map(word);
    }
    // Bits 13 and 14 mean something else in each kind.
    let flag = |bit: u16| record.misc >> bit & 1 == 1;
    event.kind = match record.kind {
        kind::MMAP | kind::MMAP2 => {
            (event.pid, event.tid) = halves(body.u64()?);
            match (flag(13), is_in_kernel(record)) {
                (true, _) => Kind::Other,
                (_, true) => Kind::Task(assemble::Kind::KernelMap(map(record, body)?.into())),
                _ => Kind::Task(assemble::Kind::Map(map(record, body)?.into())),
            }
        }
        kind::COMM => {
            (event.pid, event.tid) = halves(body.u64()?);
            let name = body.text();
            Kind::Task(if flag(13) {
                assemble::Kind::Exec(name)
            } else {
                assemble::Kind::Rename(name)
            })
        }
        kind::FORK | kind::EXIT => {
            let ((pid, parent_pid), (tid, parent_tid)) = (halves(body.u64()?), halves(body.u64()?));
            (event.pid, event.tid) = (pid, tid);
            let (parent_pid, parent_tid) = (parent_pid as u32, parent_tid as u32);
            Kind::Task(match record.kind {
                kind::EXIT => assemble::Kind::Exit,
                // perf describes a task that was already running in this way.
                _ if flag(13) => {
                    let parent_pid = (pid == tid).then_some(parent_pid);
                    assemble::Kind::Found(Found { parent_pid, ..Found::default() }.into())
                }
                _ => assemble::Kind::Fork { parent_pid, parent_tid },
            })
        }
        kind::SWITCH | kind::SWITCH_CPU_WIDE => {
            Kind::Task(assemble::Kind::Switch(match (flag(13), flag(14)) {
                (false, _) => {
                    State::Running { cpu: cpu.map_or(State::UNKNOWN_CPU, |cpu| cpu as u16) }
                }
                (true, true) => State::Runnable,
                (true, false) => State::Blocked,
            }))
        }
        kind::DEFERRED_CHAIN => {
            let (cookie, count) = (body.u64()?, body.u64()?);
            let chain = body.words(count)?.each_u64().filter(|it| (1..FIRST_CONTEXT).contains(it));
            Kind::DeferredChain { cookie, chain: chain.collect() }
        }
        kind::THROTTLE => Kind::Throttle,
        kind::LOST => Kind::LostRecords(body.at(8).u64()?),
        kind::LOST_SAMPLES => Kind::LostSamples(body.u64()?),
        _ => Kind::Other,
    };
    Some(event)
}

fn halves(word: u64) -> (i32, i32) {
    (word as i32, (word >> 32) as i32)
}

fn is_in_kernel(record: Record) -> bool {
    record.misc & 7 == 1
}

/// perf sees to it that all events have their id in the same place.
fn event_of(Record { kind, body, .. }: Record, header: &Header) -> Option<usize> {
    use field::*;
    let (first, others) = header.attributes.split_first()?;
    let is_sample = kind == kind::SAMPLE;
    if others.is_empty() || !first.has(ID | IDENTIFIER) || !(is_sample || first.has_trailer) {
        return Some(0);
    }
    let offset = match (is_sample, first.has(IDENTIFIER)) {
        (true, true) => 0,
        (true, false) => first.size_of(IP | TID | TIME | ADDR),
        (false, true) => body.0.len().checked_sub(8)?,
        (false, false) => body.0.len().checked_sub(first.size_of(ID | STREAM_ID | CPU))?,
    };
    // The records that perf makes up for what already runs have no id.
    header.events.get(&body.at(offset).u64()?).copied().or((!is_sample).then_some(0))
}

fn map(record: Record, mut body: Fields) -> Option<Map> {
    let (start, size, offset) = (body.u64()?, body.u64()?, body.u64()?);
    let mut file = FileId::Unknown;
    if record.kind == kind::MMAP2 {
        let id = body.words(4)?;
        file = match record.misc >> 14 & 1 {
            1 => FileId::BuildId(hex(id.at(4).bytes(id.0[0].min(20).into())?)),
            _ => FileId::Inode { number: id.at(8).u64()?, generation: id.at(16).u64()? },
        };
    }
    Some(Map { start, end: start.saturating_add(size), offset, path: body.text(), file })
}

fn sample(record: Record, event: usize, header: &Header, now: Time) -> Option<Event> {
    use field::*;
    let (attribute, mut body) = (&header.attributes[event], record.body);
    let mut word = |field| if attribute.has(field) { body.u64().map(Some) } else { Some(None) };
    let (_, ip, mut task, time) = (word(IDENTIFIER)?, word(IP)?, word(TID)?, word(TIME)?);
    let (.., period) = (word(ADDR)?, word(ID)?, word(STREAM_ID)?, word(CPU)?, word(PERIOD)?);
    let mut sample =
        Sample { event, period: period.unwrap_or(attribute.period), ..Sample::default() };
    if attribute.has(READ) {
        sample.counts = counts(&mut body, attribute)?;
    }
    if attribute.has(CALLCHAIN) {
        add_chain(&mut body, &mut sample)?;
    }
    if attribute.has(RAW) {
        let size = body.u32()?;
        let mut raw = Fields(body.bytes(size.into())?);
        // Since perf 6.16, the record's own fields are those of the thread that wrote it.
        if attribute.is_off_cpu() {
            (task, sample.period, sample.stacks) = (Some(raw.u64()?), raw.u64()?, Box::default());
            add_chain(&mut raw, &mut sample)?;
        }
    }
    let (stacks, mut user_registers) = (&mut *sample.stacks, None);
    if stacks.kernel.is_empty() && stacks.chain.is_empty() {
        if is_in_kernel(record) { &mut stacks.kernel } else { &mut stacks.chain }.extend(ip);
    }
    if attribute.has(BRANCH_STACK) {
        add_branches(&mut body, attribute, stacks)?;
    }
    if attribute.has(REGS_USER) {
        let abi = body.u64()?;
        let mask = if abi == 0 { 0 } else { attribute.user_registers };
        let values = body.words(mask.count_ones().into())?;
        let arch = header.arch().filter(|_| abi == 2);
        user_registers = arch.and_then(|arch| registers(arch, mask, values));
    }
    if attribute.has(STACK_USER)
        && let size @ 1.. = body.u64()?
    {
        let (copy, valid) = (body.bytes(size)?, body.u64()?);
        let bytes = copy[..valid.min(size) as usize].to_vec();
        let registers = user_registers.filter(|_| !bytes.is_empty());
        stacks.user = registers.map(|registers| UserStack { registers, bytes });
    }
    let (pid, tid) = task.map_or((-1, -1), halves);
    let time = match time.unwrap_or(0) {
        NO_TIME.. => now,
        time => time::checked(time)?,
    };
    Some(Event { time, pid, tid, kind: Kind::Sample(sample) })
}

fn add_chain(body: &mut Fields, sample: &mut Sample) -> Option<()> {
    let (mut context, count) = (USER_CONTEXT, body.u64()?);
    for entry in body.words(count)?.each_u64() {
        match (entry, context) {
            (_, DEFERRED_CONTEXT) => sample.cookie = Some(entry),
            (FIRST_CONTEXT.., _) => context = entry,
            (1.., KERNEL_CONTEXT) => sample.stacks.kernel.push(entry),
            (1.., USER_CONTEXT) => sample.stacks.chain.push(entry),
            _ => {}
        }
        sample.depth += usize::from(entry < FIRST_CONTEXT);
    }
    Some(())
}

fn counts(body: &mut Fields, attribute: &Attribute) -> Option<Vec<(u64, u64)>> {
    let [enabled, running, id, group, lost] =
        [0, 1, 2, 3, 4].map(|bit| attribute.read_format >> bit & 1);
    let first = body.u64()?;
    body.words(enabled + running)?;
    let mut counts = Vec::new();
    for _ in 0..if group == 1 { first } else { 1 } {
        let total = if group == 1 { body.u64()? } else { first };
        counts.extend(body.words(id)?.u64().map(|id| (id, total)));
        body.words(lost)?;
    }
    Some(counts)
}

/// With `--call-graph lbr` the branches are the calls that have not returned, newest first.
fn add_branches(
    body: &mut Fields,
    attribute: &Attribute,
    stacks: &mut assemble::Sample,
) -> Option<()> {
    let [are_calls, has_index, has_counters] =
        [11, 17, 19].map(|bit| attribute.branch_format >> bit & 1);
    let count = body.u64()?;
    body.words(has_index)?;
    let branches = body.words(count.checked_mul(3)?)?;
    body.words(count * has_counters)?;
    if are_calls == 1 && !stacks.chain.is_empty() {
        stacks.chain.truncate(1);
        stacks.chain.extend(branches.each_u64().step_by(3).map(|call| call.wrapping_add(1)));
    }
    Some(())
}

fn registers(arch: Arch, mask: u64, values: Fields) -> Option<Registers> {
    let get = |number: u32| {
        let before = (mask & ((1 << number) - 1)).count_ones() as usize;
        values.at(before * 8).u64().filter(|_| mask >> number & 1 == 1)
    };
    Registers::from_kernel(arch, get)
}
