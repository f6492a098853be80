//! The kinds of record: the number that each starts with.

pub const END: u8 = 0;
/// Forgets all that came before.
pub const RESTART: u8 = 1;
pub const SUMMARY: u8 = 2;
pub const STRINGS: u8 = 3;
pub const CATEGORIES: u8 = 4;
pub const LIBRARIES: u8 = 5;
pub const FUNCTIONS: u8 = 6;
pub const FRAMES: u8 = 7;
pub const STACKS: u8 = 8;
pub const TAG_SETS: u8 = 9;
pub const PROCESSES: u8 = 10;
pub const THREADS: u8 = 11;
pub const COUNTERS: u8 = 12;
pub const SAMPLES: u8 = 13;
pub const SLICES: u8 = 14;
pub const STATES: u8 = 15;
pub const MARKERS: u8 = 16;
pub const POINTS: u8 = 17;
pub const FLOWS: u8 = 18;
/// A recorder keeps fewer states than samples, and drops the oldest.
pub const DROPPED_STATES: u8 = 19;
/// The memory that a thread held before its first sample.
pub const EARLIER_MEMORY: u8 = 20;
/// As [`SAMPLES`], with the age of the memory that each gives back.
pub const AGED_SAMPLES: u8 = 21;
/// All of a thread's samples so far, in pages that follow the block. It ends its block.
pub const PAGED_SAMPLES: u8 = 22;
/// As [`PAGED_SAMPLES`], for what those and the samples after them add up to.
pub const TOTALS: u8 = 23;
