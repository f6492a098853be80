//! An event's `perf_event_attr`, which gives the layout of its records. See perf_event_open(2).

use flamewatch_profile::Metric;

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

    pub fn label(&self) -> String {
        match (self.kind, self.config) {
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
        if self.kind == SOFTWARE && self.config <= 1 { Metric::NANOSECONDS } else { "events" }
    }
}
