//! The memory that a program shares with its recorder. Not for use by programs.
//!
//! It is one sparse memory file for each process. Each thread writes records to a ring of its own,
//! and generated code goes to one log. What is in force (labels, tags, pauses) is also kept in
//! tables, for a recorder that attaches later or has missed records. Either side may write
//! anything at any time, so every field is atomic and no index is trusted.
//!
//! ```text
//! word 0    tid (32 bits) | kind (8) | words (12) | bytes of text (12)
//! word 1    CLOCK_MONOTONIC, in nanoseconds
//! word 2    a number, whose meaning the kind gives
//! then      the words, and the text, padded to whole words
//! ```

use std::ffi::CStr;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

pub const FILE_NAME: &CStr = c"flamewatch-annotations";
/// Holds the id of the recorder that launched the program, in decimal.
pub const VARIABLE: &CStr = c"FLAMEWATCH_RECORDER";
/// Changes with the layout. The C header writes `Slot::depth` and `Slot::labels` too.
pub const MAGIC: u64 = u64::from_le_bytes(*b"fwannot1");
pub const NO_CATEGORY: u32 = u32::MAX;

pub const THREADS: usize = 512;
pub const LABELS: usize = 64;
pub const TAGS: usize = 16;
pub const LONGEST_TEXT: usize = 255;
pub const MOST_WORDS: usize = 0xfff;
pub const HEADER_WORDS: usize = 3;
pub const RING_WORDS: usize = 1 << 16;
pub const LOG_WORDS: usize = 1 << 21;

/// In the abstract namespace. A recorder that attaches also listens under its targets' pids.
pub fn socket_name(recorder: u64) -> String {
    format!("flamewatch-{recorder}")
}

#[repr(C)]
pub struct Channel {
    pub magic: AtomicU64,
    /// The id of whoever reads, or 0.
    pub recorder: AtomicU64,
    pub created: AtomicU64,
    /// The id of a recorder that the program has told to stop.
    pub ended_for: AtomicU64,
    /// By [`Full`], the calls that were refused.
    pub refused: [AtomicU64; 3],
    /// How often the log has started afresh (32 bits), and its length in words (32).
    pub log_end: AtomicU64,
    /// As the process sees it, like every tid here.
    pub pid: AtomicU32,
    /// Later slots have never been used.
    pub slots_used: AtomicU32,
    pub paused: AtomicU32,
    /// Tids, or 0.
    pub paused_threads: [AtomicU32; 1024],
    pub slots: [Slot; THREADS],
    pub log: [AtomicU64; LOG_WORDS],
}

/// What had no room for a call.
#[derive(Clone, Copy)]
pub enum Full {
    Slots,
    Tags,
    Log,
}

impl Channel {
    pub fn refuse(&self, full: Full) {
        self.refused[full as usize].fetch_add(1, AcqRel);
    }
}

#[repr(C, align(64))]
pub struct Slot {
    /// 0 while it is free.
    pub tid: AtomicU32,
    /// Goes on counting past the table's end.
    pub depth: AtomicU32,
    /// Words written, and as `tail`, words read. Both only grow, from thread to thread too.
    pub head: AtomicU64,
    /// Records that the ring had no room for.
    pub dropped: AtomicU64,
    /// The name's address in the program; then its greatest length (32 bits) and the category (32).
    pub labels: [[AtomicU64; 2]; LABELS],
    /// Key and value. An empty key is a free row.
    pub tags: [[Text; 2]; TAGS],
    pub tail: AtomicU64,
    pub ring: [AtomicU64; RING_WORDS],
}

#[repr(C)]
pub struct Text {
    len: AtomicU8,
    bytes: [AtomicU8; LONGEST_TEXT],
}

impl Text {
    pub fn bytes(&self) -> impl Iterator<Item = u8> {
        self.bytes.iter().take(self.len.load(Relaxed).into()).map(|byte| byte.load(Relaxed))
    }

    pub fn set(&self, text: &[u8]) {
        self.bytes.iter().zip(text).for_each(|(place, &byte)| place.store(byte, Relaxed));
        self.len.store(cut(text).len() as u8, Relaxed);
    }

    pub fn is(&self, text: &[u8]) -> bool {
        self.bytes().eq(cut(text).iter().copied())
    }
}

pub fn cut(text: &[u8]) -> &[u8] {
    &text[..text.len().min(LONGEST_TEXT)]
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident = $number:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind {
            $($(#[$doc])* $name = $number,)*
        }

        impl Kind {
            pub fn from_number(number: u8) -> Option<Self> {
                match number {
                    $($number => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    /// The number is the depth (32 bits) and the category (32).
    Push = 1,
    /// The number is the depth that is left.
    Pop = 2,
    /// The text is the key and the value; the number is the key's length.
    Tag = 3,
    ClearTag = 4,
    Marker = 5,
    /// The number is the bits of an `f64`.
    Counter = 6,
    /// The number is the category, and the one word is the start.
    AsyncSlice = 7,
    /// The words are those of [`USAGE`].
    Phase = 8,
    /// The number is 1 to pause and 0 to resume.
    Pause = 9,
    /// The number is as for `Pause`, and the one word is the tid.
    PauseThread = 10,
    End = 11,
    /// The number is the address. The first word is the size, and each other an offset (32 bits)
    /// and a line (32). The text is the name, the alias and the source file, each ended by a NUL.
    Load = 12,
    Unload = 13,
    UnloadAll = 14,
}

pub const USAGE: [&str; 6] = [
    "user_cpu_us",
    "system_cpu_us",
    "resident_bytes",
    "peak_resident_bytes",
    "minor_faults",
    "major_faults",
];

/// At most [`MOST_WORDS`] words, and as many bytes of text.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub kind: Kind,
    pub number: u64,
    pub words: &'a [u64],
    pub text: &'a [u8],
}

impl Record<'_> {
    #[inline]
    pub fn word_count(&self) -> usize {
        HEADER_WORDS + self.words.len() + self.text.len().div_ceil(8)
    }

    #[inline]
    pub fn encode(&self, tid: u32, time: u64, mut put: impl FnMut(u64)) {
        let lengths = (self.words.len() << 12 | self.text.len()) as u64;
        put(u64::from(tid) << 32 | (self.kind as u64) << 24 | lengths);
        put(time);
        put(self.number);
        self.words.iter().for_each(|&word| put(word));
        let (whole, rest) = self.text.as_chunks();
        whole.iter().for_each(|&bytes| put(u64::from_le_bytes(bytes)));
        if !rest.is_empty() {
            put(rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
    }
}
