//! What a recorded program says about itself.

use flamewatch_annotate::channel::USAGE;
use flamewatch_profile::{FunctionKind, PairId, Time};

#[derive(Debug)]
pub enum Annotation {
    /// With the number of labels around it.
    Push(usize, Label),
    /// With the number of labels that are left.
    Pop(usize),
    /// `None` clears the key.
    Tag(String, Option<String>),
    /// All that is in force on the thread. A name that could not be read is empty.
    ThreadState {
        labels: Vec<Label>,
        tags: Vec<(String, String)>,
    },
    Marker(String),
    Counter(String, f64),
    /// With its start.
    AsyncSlice(Label, Time),
    Phase(String, [u64; USAGE.len()]),
    Pause(bool),
    PauseThread(u32, bool),
    /// All pauses that are in force in the process.
    Pauses {
        process: bool,
        threads: Vec<u32>,
    },
    End,
    Load(NamedCode),
    Unload(u64),
    UnloadAll,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub name: String,
    pub category: Option<PairId>,
}

/// A generated function that a program has named.
#[derive(Debug)]
pub struct NamedCode {
    pub addresses: std::ops::Range<u64>,
    pub name: String,
    pub alias: String,
    pub source_file: String,
    /// Offsets in order, each with its line.
    pub lines: Vec<(u32, u32)>,
    pub kind: FunctionKind,
}
