//! What threads wait on, and who keeps them waiting. Weights are nanoseconds.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The wait that a thread is in at a time, or else begins next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WaitRef {
    pub thread: u32,
    pub time: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WaitDetails {
    /// `None` if there is no such wait.
    pub time: Option<Range<i64>>,
    pub thread: String,
    /// `None` if its stack was not read.
    pub wait: Option<WaitInfo>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Waits {
    /// Of all the selection's waiting, whether its target is known or not.
    pub total: i64,
    pub target_count: u32,
    /// As many as were asked for, longest first.
    pub targets: Vec<WaitInfo>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitInfo {
    /// The value of the tag `waits-on`. Empty if it is not known.
    pub target: String,
    /// The stack shows a wait for a lock, and not for a condition or for anything else.
    pub is_lock: bool,
    pub waiters: Party,
    /// `None` if nobody was found to blame.
    pub holders: Option<Party>,
}

/// The threads on one side of a wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Party {
    /// The time that they waited, or that they made others wait.
    pub weight: i64,
    /// The function of the program that has the most of it, and how much. Empty if none is known.
    pub function: String,
    pub function_weight: i64,
    /// The threads that were there, heaviest first, and a phrase such as `5 worker threads`.
    pub threads: Vec<u32>,
    pub name: String,
    /// The heaviest stack there, from the function's callee up to the root or the 64th frame.
    pub stack: Vec<StackLine>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StackLine {
    pub name: String,
    /// File and line, or else the library.
    pub place: String,
    /// It is a runtime's or a library's.
    pub is_foreign: bool,
}

impl Party {
    /// The stack without the runtime's frames above the function.
    pub fn telling_lines(&self) -> impl Iterator<Item = &StackLine> {
        let has_own = self.stack.iter().any(|line| !line.is_foreign);
        let lines = self.stack.iter().enumerate();
        lines.filter(move |(depth, it)| *depth == 0 || !it.is_foreign || !has_own).map(|it| it.1)
    }
}
