//! What samplers report. Nothing after this point knows which sampler is at work.

use flamewatch_profile::{State, Time};
use flamewatch_symbols::Registers;

use crate::annotation::Annotation;
use crate::trouble::Trouble;

#[derive(Debug)]
pub(crate) struct Event {
    pub time: Time,
    pub pid: u32,
    pub tid: u32,
    pub kind: Kind,
}

#[derive(Debug)]
pub(crate) enum Kind {
    /// A thread that was there before the recording.
    Found(Box<Found>),
    /// A new thread, which is a new process too if its pid is not its parent's.
    Fork {
        parent_pid: u32,
        parent_tid: u32,
    },
    /// With the new program's name.
    Exec(String),
    Rename(String),
    Exit,
    Map(Box<Map>),
    /// Replaces all of a process's mappings.
    Maps(Vec<Map>),
    Switch(State),
    Sample(Box<Sample>),
    Blocked(Box<BlockedStack>),
    Usage {
        cpu_percent: f64,
        resident_bytes: f64,
    },
    Pause,
    Resume,
    Marker(String),
    Annotation(Box<Annotation>),
    Trouble(Trouble, u64),
}

#[derive(Debug)]
pub(crate) struct Found {
    pub name: String,
    pub process_name: String,
    pub state: State,
    /// When its process started.
    pub born: Time,
}

/// An executable mapping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Map {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub path: String,
    pub file: FileId,
}

/// Tells the mapped file from a later one at the same path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum FileId {
    /// Lower-case hex.
    BuildId(String),
    Inode(u64),
}

#[derive(Debug)]
pub(crate) struct Sample {
    /// `None` in a thread that is leaving user space for good.
    pub user: Option<UserStack>,
    /// Leaf first.
    pub kernel: Vec<u64>,
    pub cpu: u16,
    pub weight: Weight,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Weight {
    /// How many of the sampled event it stands for.
    Period(i64),
    CpuTime(Time),
}

#[derive(Debug)]
pub(crate) struct UserStack {
    pub registers: Registers,
    /// From the stack pointer up.
    pub bytes: Vec<u8>,
}

#[derive(Debug)]
pub(crate) struct BlockedStack {
    /// `None` if the thread was awake.
    pub user: Option<UserStack>,
    /// When the read began.
    pub read: Time,
    /// When blocked threads were last looked at. The stack stands for the time since.
    pub previous_read: Time,
}

impl Event {
    /// Roughly the memory that it takes while it waits.
    pub fn bytes(&self) -> usize {
        let stack = match &self.kind {
            Kind::Sample(sample) => sample.user.as_ref().map_or(0, |user| user.bytes.len()),
            _ => 0,
        };
        size_of::<Self>() + stack
    }
}
