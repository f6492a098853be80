//! What samplers and recordings report. Nothing after this point knows which sampler ran.

use flamewatch_profile::{MetricId, State, TagsId, Time};
use flamewatch_symbols::{FileId, Registers};

use crate::{Annotation, Trouble};

/// The pid or tid of a task that has lost it, or of a file that does not say.
pub const UNKNOWN_ID: u32 = u32::MAX;

#[derive(Debug)]
pub struct Event {
    pub time: Time,
    pub pid: u32,
    pub tid: u32,
    pub kind: Kind,
}

#[derive(Debug)]
pub enum Kind {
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
    /// The kernel's own code, or one of its modules.
    KernelMap(Box<Map>),
    Switch(State),
    Sample(Box<Sample>),
    /// Its time may be earlier than the read, so that it comes before the samples that it serves.
    StackCopy(Box<StackCopy>),
    /// CPU time that no sample stands for, from a source that reads the thread's CPU clock.
    Unsampled {
        cpu: Time,
    },
    Blocked(Box<BlockedStack>),
    /// A read that began at this time found no stack, since the thread was not asleep.
    Awake(Time),
    /// From now on, fine samples come with this period. `None` ends them.
    FineSampling(Option<Time>),
    /// Samples are lost from now up to this time.
    LosingSamplesUntil(Time),
    /// What the kernel has charged to the process, since its start.
    ProcessClock(Time),
    /// The same for the first target, with the children that it has waited for.
    FamilyClock(Time),
    Usage {
        /// The CPU figure is the mean since this time.
        since: Time,
        cpu_percent: f64,
        resident_bytes: f64,
    },
    Pause,
    Resume,
    Marker(String),
    Annotation(Box<Annotation>),
    Trouble(Trouble, u64),
}

#[derive(Clone, Debug, Default)]
pub struct Found {
    pub name: String,
    pub process_name: String,
    /// `None` if it is not known.
    pub state: Option<State>,
    /// When its process started.
    pub born: Time,
    pub parent_pid: Option<u32>,
    pub command: Vec<String>,
}

/// An executable mapping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Map {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub path: String,
    pub file: FileId,
}

#[derive(Debug, Default)]
pub struct Sample {
    /// A copy to unwind. `None` in a thread that is leaving user space for good.
    pub user: Option<UserStack>,
    /// The user stack, if somebody else has walked it. Leaf first, then return addresses.
    /// Beside `user`, it is what following the frame pointer gave, whether that was one or not.
    pub chain: Vec<u64>,
    /// The chain stops short of its root.
    pub is_chain_cut: bool,
    /// Leaf first, then return addresses.
    pub kernel: Vec<u64>,
    /// The thread was in the kernel, whose frames are hidden.
    pub in_kernel: bool,
    pub cpu: u16,
    pub weight: Weight,
}

#[derive(Clone, Debug)]
pub enum Weight {
    /// How many of the sampled event it stands for.
    Period(i64),
    /// From a faster timer, which gives tasks that live under one period their share.
    Fine,
    CpuTime(Time),
    /// As a file gives them, in metrics and tags of [`crate::Assembler::builder`].
    Given(Vec<(MetricId, i64)>, TagsId),
}

impl Default for Weight {
    fn default() -> Self {
        Self::Period(0)
    }
}

#[derive(Debug)]
pub struct UserStack {
    pub registers: Registers,
    /// From the stack pointer up.
    pub bytes: Vec<u8>,
}

/// Memory that was copied while its thread ran on, for samples whose own copy is too short.
#[derive(Debug)]
pub struct StackCopy {
    pub read: Time,
    pub start: u64,
    pub bytes: Vec<u8>,
}

#[derive(Debug)]
pub struct BlockedStack {
    pub user: UserStack,
    /// When the read began.
    pub read: Time,
}

impl Map {
    /// Without the kernel's mark for a deleted file.
    pub fn file_path(&self) -> &str {
        self.path.strip_suffix(" (deleted)").unwrap_or(&self.path)
    }
}

impl Event {
    /// Roughly the memory that it takes while it waits.
    pub fn bytes(&self) -> usize {
        let stack = match &self.kind {
            Kind::Sample(sample) => sample.user.as_ref().map_or(0, |user| user.bytes.len()),
            Kind::Blocked(stack) => stack.user.bytes.len(),
            Kind::StackCopy(copy) => copy.bytes.len(),
            _ => 0,
        };
        size_of::<Self>() + stack
    }
}
