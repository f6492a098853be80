//! An event's `perf_event_attr`, which gives the layout of its records. See perf_event_open(2).

use flamewatch_profile::Metric;

use crate::build::perf_events::{EVENTS, OFF_CPU_EVENT};
use crate::input::Fields;

/// The bits of `sample_type`.
pub(super) mod field {
    pub const IP: u64 = 1 << 0;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const IDENTIFIER: u64 = 1 << 16;
}

const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;
const DUMMY: u64 = 9;
const BPF_OUTPUT: u64 = 10;

pub(super) struct Attribute {
    /// Empty if the file does not say.
    pub name: String,
    kind: u32,
    config: u64,
    /// What a sample without a period of its own stands for.
    pub period: u64,
    fields: u64,
    pub read_format: u64,
    /// Whether other records end with the fields that tell samples apart.
    pub has_trailer: bool,
    /// Whether the recording chose its clock, as one must to share it with a jitdump file.
    pub has_chosen_clock: bool,
    /// Whether each thread that inherits the event counts from zero.
    pub is_inherited: bool,
    /// `None` leaves it to the kernel's setting, which the file does not hold.
    pub max_frames: Option<usize>,
    pub branch_format: u64,
    pub user_registers: u64,
}

impl Attribute {
    /// Older kernels' are shorter.
    pub fn parse(bytes: Fields) -> Option<Self> {
        let word = |offset| bytes.at(offset).u64();
        let flag = |bit: u32| word(40).map(|flags| flags >> bit & 1 == 1);
        let is_frequency = flag(10)?;
        Some(Self {
            name: String::new(),
            kind: bytes.at(0).u32()?,
            config: word(8)?,
            period: if is_frequency { 1 } else { word(16)? },
            fields: word(24)?,
            read_format: word(32)?,
            has_trailer: flag(18)?,
            has_chosen_clock: flag(25)?,
            is_inherited: flag(1)?,
            max_frames: bytes.at(108).u16().filter(|&most| most > 0).map(usize::from),
            branch_format: word(72).unwrap_or(0),
            user_registers: word(80).unwrap_or(0),
        })
    }

    pub fn has(&self, field: u64) -> bool {
        self.fields & field != 0
    }

    /// The bytes that these one-word fields take.
    pub fn size_of(&self, fields: u64) -> usize {
        (self.fields & fields).count_ones() as usize * 8
    }

    /// perf adds an event that never fires, to carry mappings and names.
    pub fn is_dummy(&self) -> bool {
        (self.kind, self.config) == (SOFTWARE, DUMMY)
    }

    /// A pipe from an old perf names no events, but nothing else of this kind has call chains.
    pub fn is_off_cpu(&self) -> bool {
        let is_named = self.name.starts_with(OFF_CPU_EVENT);
        (self.kind, self.config) == (SOFTWARE, BPF_OUTPUT)
            && (is_named || self.name.is_empty() && self.has(field::CALLCHAIN))
    }

    pub fn has_call_graphs(&self) -> bool {
        !self.is_dummy() && self.has(field::CALLCHAIN | field::STACK_USER)
    }

    /// Whether both count the same on the same kind of core.
    pub fn repeats(&self, other: &Self) -> bool {
        (self.kind, self.config, &self.name) == (other.kind, other.config, &other.name)
    }

    pub fn label(&self) -> String {
        // On a hybrid CPU, the upper half of a hardware event's number says which kind of core.
        let config = if self.kind == HARDWARE { self.config & 0xffff_ffff } else { self.config };
        match (self.kind, config) {
            _ if !self.name.is_empty() => &self.name,
            (HARDWARE, 0) => "cycles",
            (HARDWARE, 1) => "instructions",
            (SOFTWARE, 0) => "cpu-clock",
            (SOFTWARE, 1) => "task-clock",
            (SOFTWARE, 2) => "page-faults",
            (SOFTWARE, 3) => "context-switches",
            (kind, config) => return format!("event-{kind}-{config:#x}"),
        }
        .into()
    }

    pub fn unit(&self) -> &'static str {
        if self.kind == SOFTWARE && self.config <= 1 { Metric::NANOSECONDS } else { EVENTS }
    }
}
