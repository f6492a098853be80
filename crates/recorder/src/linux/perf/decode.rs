//! From perf records to events.

use flamewatch_assemble::{Event, FileId, Kind, Map, Sample, Trouble, UserStack, Weight};
use flamewatch_profile::{State, Time};
use flamewatch_symbols::{Arch, Registers};
use linux_perf_event_reader::constants::{
    PERF_CONTEXT_MAX, PERF_CONTEXT_USER, PERF_RECORD_MISC_SWITCH_OUT,
    PERF_RECORD_MISC_SWITCH_OUT_PREEMPT,
};
use linux_perf_event_reader::{
    BranchSampleFormat, Endianness, EventRecord, Mmap2FileId, RawData, RawEventRecord, ReadFormat,
    RecordIdParseInfo, RecordParseInfo, RecordType, SampleFormat, SampleRecord,
};
use perf_event_open_sys::bindings::perf_event_attr;

/// Every record that is not a sample ends with its pid and tid, its time, and perhaps its id.
pub(super) fn layout(attributes: &perf_event_attr) -> RecordParseInfo {
    let sample_format = SampleFormat::from_bits_truncate(attributes.sample_type);
    let has_id = sample_format.contains(SampleFormat::ID);
    let id_bytes = if has_id { 8 } else { 0 };
    let address_bytes = if sample_format.contains(SampleFormat::ADDR) { 8 } else { 0 };
    RecordParseInfo {
        endian: Endianness::NATIVE,
        sample_format,
        branch_sample_format: BranchSampleFormat::empty(),
        read_format: ReadFormat::empty(),
        sample_regs_user: attributes.sample_regs_user,
        user_regs_count: attributes.sample_regs_user.count_ones() as u8,
        sample_regs_intr: 0,
        intr_regs_count: 0,
        common_data_offset_from_end: Some(16 + id_bytes),
        nonsample_record_time_offset_from_end: Some(8 + id_bytes),
        sample_record_time_offset_from_start: Some(8),
        id_parse_info: RecordIdParseInfo {
            nonsample_record_id_offset_from_end: has_id.then_some(8),
            sample_record_id_offset_from_start: has_id.then_some(16 + address_bytes),
        },
    }
}

/// `cpu` is the ring's, and `loss` is what a lost record in it means.
pub(super) fn decode(record: &RawEventRecord<'_>, cpu: u16, loss: Trouble) -> Option<Event> {
    if record.record_type == RecordType::SWITCH {
        return decode_switch(record, cpu);
    }
    let common = record.common_data().ok()?;
    let (mut pid, mut tid) = (common.pid?, common.tid?);
    let kind = match record.parse().ok()? {
        EventRecord::Sample(sample) => {
            let (user, (kernel, chain)) = (user_stack(&sample), call_chains(&sample));
            let chain = if user.is_some() { chain } else { Vec::new() };
            let weight = match sample.addr {
                Some(address) => Weight::Fault { address },
                None => Weight::Period(sample.period.unwrap_or(0) as i64),
            };
            Kind::Sample(Box::new(Sample { user, chain, kernel, cpu, weight, ..Sample::default() }))
        }
        // The common fields are those of the thread that acted, which here may be another.
        EventRecord::Fork(fork) => {
            (pid, tid) = (fork.pid, fork.tid);
            Kind::Fork { parent_pid: fork.ppid as u32, parent_tid: fork.ptid as u32 }
        }
        EventRecord::Comm(comm) => {
            (pid, tid) = (comm.pid, comm.tid);
            if comm.is_execve { Kind::Exec(text(comm.name)) } else { Kind::Rename(text(comm.name)) }
        }
        EventRecord::Exit(exit) => {
            (pid, tid) = (exit.pid, exit.tid);
            Kind::Exit
        }
        EventRecord::Mmap2(map) => Kind::Map(Box::new(Map {
            start: map.address,
            end: map.address.checked_add(map.length)?,
            offset: map.page_offset,
            path: text(map.path),
            file: match map.file_id {
                Mmap2FileId::InodeAndVersion(file) => {
                    FileId::Inode { number: file.inode, generation: 0 }
                }
                Mmap2FileId::BuildId(id) => FileId::BuildId(flamewatch_symbols::hex(&id)),
            },
        })),
        EventRecord::Lost(lost) => Kind::Trouble(loss, lost.count),
        EventRecord::Throttle(_) => Kind::Trouble(Trouble::Throttled, 1),
        _ => return None,
    };
    Some(Event { time: common.timestamp? as Time, pid: pid as u32, tid: tid as u32, kind })
}

/// These can come a million times a second. They hold only the common fields.
fn decode_switch(record: &RawEventRecord<'_>, cpu: u16) -> Option<Event> {
    let body = record.data.as_slice();
    let (pid, rest) = body.split_first_chunk()?;
    let (tid, time) = rest.split_first_chunk()?;
    let state = match record.misc {
        flags if flags & PERF_RECORD_MISC_SWITCH_OUT == 0 => State::Running { cpu },
        flags if flags & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0 => State::Runnable,
        _ => State::Blocked,
    };
    Some(Event {
        time: Time::from_ne_bytes(*time.first_chunk()?),
        pid: u32::from_ne_bytes(*pid),
        tid: u32::from_ne_bytes(*tid),
        kind: Kind::Switch(state),
    })
}

pub(super) fn user_stack(sample: &SampleRecord<'_>) -> Option<UserStack> {
    let registers = sample.user_regs.as_ref()?;
    let registers = Registers::from_kernel(Arch::NATIVE, |number| registers.get(number.into()))?;
    let (copy, valid) = sample.user_stack?;
    let bytes = copy.get(0..valid as usize).map(|valid| valid.as_slice().into_owned());
    Some(UserStack { registers, bytes: bytes.unwrap_or_default() })
}

/// The kernel's, and the one that the user's frame pointer gave.
fn call_chains(sample: &SampleRecord<'_>) -> (Vec<u64>, Vec<u64>) {
    let Some(chain) = sample.callchain else { return Default::default() };
    let mut entries = (0..chain.len()).filter_map(|index| chain.get(index));
    let kernel = entries.by_ref().take_while(|&entry| entry != PERF_CONTEXT_USER);
    (kernel.filter(|&address| address < PERF_CONTEXT_MAX).collect(), entries.collect())
}

fn text(bytes: RawData<'_>) -> String {
    String::from_utf8_lossy(&bytes.as_slice()).into()
}
