//! What the recorder and the tracer say to each other. Both are the same binary.
//!
//! ```text
//! frame: | head's length, u32 | tail's length, u32 | head, in postcard | tail: a copied stack |
//! ```

use std::io::{self, Read};

use flamewatch_assemble::{FileId, Map};
use flamewatch_profile::Time;
use flamewatch_runtimes::Capture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const READ_BYTES: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
pub(super) enum Command {
    Start(Settings),
    Seize {
        pid: u32,
        tid: u32,
    },
    /// Starts or pauses the sampling.
    Sample(bool),
    /// Threads wait for this lock, so each sample should say whether its thread holds it.
    WatchLock {
        pid: u32,
        address: u64,
    },
    Finish,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Settings {
    pub interval: Time,
    pub stack_size: u32,
    pub follows_children: bool,
    pub captures: bool,
    /// The seized process is still a copy of the recorder, and counts only from its `exec`.
    pub is_launch: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Message {
    pub time: Time,
    pub pid: u32,
    pub tid: u32,
    pub report: Report,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Seized {
        errno: Option<i32>,
    },
    /// No later message is from before this one's time.
    Horizon,
    /// The last message.
    Finished,
    Fork {
        parent_pid: u32,
    },
    Exec(String),
    Rename(String),
    Exit,
    Maps(Vec<Mapping>),
    Running {
        cpu: u16,
    },
    Blocked,
    Samples(Box<Samples>),
    Unsampled(Time),
    LetGo(Reason),
    /// How many messages the recorder has missed.
    Lost(u64),
}

/// Several with the same stack, as one long system call gives.
#[derive(Serialize, Deserialize)]
pub(super) struct Samples {
    /// `None` in `exec` and `exit`, which leave no caller to look at.
    pub registers: Option<Registers>,
    /// What following the frame pointer gave.
    pub chain: Vec<u64>,
    pub capture: Option<Capture>,
    pub held_locks: Vec<u64>,
    pub in_kernel: bool,
    pub cpu: u16,
    /// Of all of them together.
    pub weight: Time,
    pub count: i64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Registers {
    pub pc: u64,
    pub sp: u64,
    /// In DWARF's order.
    pub general: Vec<u64>,
}

/// Why a process is no longer traced.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Reason {
    Privileged,
    Not64Bit,
    WantedByAnotherTracer,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Mapping {
    start: u64,
    end: u64,
    offset: u64,
    inode: u64,
    path: String,
}

impl Registers {
    pub fn unpacked(&self) -> flamewatch_symbols::Registers {
        flamewatch_symbols::Registers::with_general(self.pc, self.sp, &self.general)
    }
}

impl From<&Map> for Mapping {
    fn from(map: &Map) -> Self {
        let inode = if let FileId::Inode { number, .. } = map.file { number } else { 0 };
        Self { start: map.start, end: map.end, offset: map.offset, inode, path: map.path.clone() }
    }
}

impl From<Mapping> for Map {
    fn from(Mapping { start, end, offset, inode, path }: Mapping) -> Self {
        Self { start, end, offset, path, file: FileId::Inode { number: inode, generation: 0 } }
    }
}

pub(super) fn write(bytes: &mut Vec<u8>, head: &impl Serialize, tail: &[u8]) {
    let head = postcard::to_stdvec(head).expect("postcard takes every type of this file");
    for part in [&head, tail] {
        bytes.extend_from_slice(&(part.len() as u32).to_ne_bytes());
    }
    bytes.extend_from_slice(&head);
    bytes.extend_from_slice(tail);
}

/// Collects bytes until they make whole frames.
#[derive(Default)]
pub(super) struct Inbox {
    bytes: Vec<u8>,
    unread: std::ops::Range<usize>,
}

impl Inbox {
    /// Reads once. The other end's closing is an error.
    pub fn fill(&mut self, mut socket: impl Read) -> io::Result<()> {
        self.bytes.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        self.bytes.resize(self.bytes.len().max(self.unread.end + READ_BYTES), 0);
        let count = socket.read(&mut self.bytes[self.unread.end..])?;
        self.unread.end += count;
        if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    /// A whole frame's head and tail.
    pub fn next<T: DeserializeOwned>(&mut self) -> Option<(T, Vec<u8>)> {
        let (head_len, rest) = self.bytes[self.unread.clone()].split_first_chunk()?;
        let (tail_len, rest) = rest.split_first_chunk()?;
        let (head, rest) = rest.split_at_checked(u32::from_ne_bytes(*head_len) as usize)?;
        let (tail, rest) = rest.split_at_checked(u32::from_ne_bytes(*tail_len) as usize)?;
        self.unread.start = self.unread.end - rest.len();
        Some((postcard::from_bytes(head).ok()?, tail.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_survive_any_cut() {
        let mut bytes = Vec::new();
        write(&mut bytes, &"first", b"stack");
        write(&mut bytes, &"second", b"");
        for size in 1..=bytes.len() {
            let (mut inbox, mut frames) = (Inbox::default(), Vec::new());
            for piece in bytes.chunks(size) {
                inbox.fill(piece).unwrap();
                frames.extend(std::iter::from_fn(|| inbox.next::<String>()));
            }
            assert_eq!(frames, [("first".into(), b"stack".into()), ("second".into(), vec![])]);
        }
    }
}
