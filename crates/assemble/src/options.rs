//! What an assembler is told before its first event.

use flamewatch_profile::{Meta, Time};

use crate::MemoryOptions;

#[derive(Clone, Debug)]
pub struct Options {
    pub meta: Meta,
    /// How time is shared out among the samples of a recording in progress. `None` for a file,
    /// whose samples carry their own weights.
    pub timing: Option<Timing>,
    /// The pids that were asked for.
    pub roots: Vec<u32>,
    /// The first root is reported while its `exec` still frees the launcher's memory.
    pub starts_in_exec: bool,
    pub follows_children: bool,
    /// Without it, a sample is one function.
    pub walks_stacks: bool,
    /// A thread is recorded while its name holds one of these, in any letter case.
    pub thread_filters: Vec<String>,
    /// The source reports who wakes futexes.
    pub has_wakes: bool,
    pub starts_paused: bool,
    /// It starts paused, and a recorded program may resume it.
    pub awaits_program: bool,
    /// How many of the newest samples to keep.
    pub entries: Option<usize>,
    pub memory_limit: usize,
    pub memory: MemoryOptions,
}

/// What the source of the events can tell about time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    /// The CPU time between two samples.
    pub interval: Time,
    /// The sampled event, if it is no clock.
    pub event: Option<&'static str>,
    /// Threads' states are reported.
    pub states: bool,
    /// A thread that is reported as running really has a CPU.
    pub exact: bool,
    /// Samples fall evenly over CPU time.
    pub timed_samples: bool,
    /// Time in the kernel gets no samples.
    pub kernel_hidden: bool,
}

impl Options {
    /// For a finished recording: every task that it mentions is kept, whole.
    pub fn of_file(format: &str) -> Self {
        Self {
            meta: Meta { format: format.into(), timed: true, ..Meta::default() },
            timing: None,
            roots: Vec::new(),
            starts_in_exec: false,
            follows_children: true,
            walks_stacks: true,
            thread_filters: Vec::new(),
            has_wakes: false,
            starts_paused: false,
            awaits_program: false,
            entries: None,
            memory_limit: usize::MAX,
            memory: MemoryOptions::default(),
        }
    }

    /// The recorded programs still run, so their files may yet vanish and their names may yet come.
    pub(crate) fn is_live(&self) -> bool {
        self.timing.is_some()
    }
}
