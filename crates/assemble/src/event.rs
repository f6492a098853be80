//! What samplers and recordings report. Nothing after this point knows which sampler ran.

use std::sync::Arc;

use flamewatch_profile::{MetricId, State, TagsId, Time};
use flamewatch_runtimes::{Capture, Lag};
use flamewatch_symbols::{FileId, Registers};

use crate::{Annotation, BlockedStack, Trouble, Wake};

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
    /// Of a sampled block. A mapping can go in parts.
    Free {
        id: u32,
        share_left: f64,
    },
    /// The program has an allocator whose blocks are not sampled.
    OwnAllocator,
    /// Its time may be earlier than the read, so that it comes before the samples that it serves.
    StackCopy(Box<StackCopy>),
    /// CPU time that no sample stands for, from a source that reads the thread's CPU clock.
    Unsampled {
        cpu: Time,
    },
    Blocked(Box<BlockedStack>),
    /// A read that began at this time found no stack, since the thread was not asleep.
    Awake(Time),
    Wake(Box<Wake>),
    /// Wakes up to this time may not be reported.
    MissingWakesUntil(Time),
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
    Call(Box<crate::Call>),
    Trouble(Trouble, u64),
    /// A debug file can now be found for the binary with this build id.
    NewDebugFile(String),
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
    /// The frames that a runtime keeps off the native stack.
    pub capture: Option<(Arc<Capture>, Lag)>,
    /// The addresses of the contended locks that the thread was seen to hold.
    pub held_locks: Vec<u64>,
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
    /// An allocation, and the chance that it had of being sampled.
    Block {
        id: u32,
        size: u64,
        chance: f64,
    },
    /// A page fault.
    Fault {
        address: u64,
    },
    /// As a file gives them, in metrics and tags of [`crate::Assembler::builder`].
    Given(Vec<(MetricId, i64)>, TagsId),
    /// The same for a free, with the age of its block.
    GivenBack(Vec<(MetricId, i64)>, Time),
}

impl Weight {
    pub fn is_memory(&self) -> bool {
        matches!(self, Self::Block { .. } | Self::Fault { .. })
    }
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
            Kind::Wake(wake) => wake.user.bytes.len(),
            Kind::StackCopy(copy) => copy.bytes.len(),
            _ => 0,
        };
        let capture = match &self.kind {
            Kind::Sample(sample) => sample.capture.as_ref().map(|(capture, _)| capture.bytes()),
            Kind::Blocked(stack) => stack.capture.as_ref().map(Capture::bytes),
            _ => None,
        };
        size_of::<Self>() + stack + capture.unwrap_or(0)
    }
}
