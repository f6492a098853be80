//! What to record, and how.

use std::ffi::OsString;
use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::Error;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// Running processes, with their threads and children.
    Attach(Vec<u32>),
    Launch(Launch),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The program, looked up in `PATH`, and its arguments.
    pub command: Vec<OsString>,
    pub cwd: Option<PathBuf>,
    /// Added to flamewatch's own environment.
    pub env: Vec<(OsString, OsString)>,
    /// Only root can name another user.
    pub run_as: Option<User>,
    pub stdio: Stdio,
    /// Preload the C library of annotations even if the program does not import from it.
    pub preload: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stdio {
    /// The program shares flamewatch's terminal and process group, so Ctrl+C reaches it.
    #[default]
    Inherit,
    /// The program gets no input, one terminal for both outputs, and a session of its own.
    Capture(TerminalSize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TerminalSize {
    pub columns: u16,
    pub rows: u16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// `None` is the sampler's default: 1 ms, or 5 ms under ptrace.
    pub interval: Option<Duration>,
    /// How many bytes of stack each sample copies.
    pub stack_size: u32,
    /// Keep only this many of the newest samples.
    pub entries: Option<usize>,
    /// Record only threads whose name holds one of these, in any letter case. Empty means all.
    pub threads: Vec<String>,
    /// Exactly these, each of which must be allowed. `None` means all that are allowed.
    pub features: Option<Vec<Feature>>,
    /// Turned off, whatever `features` says.
    pub no_features: Vec<Feature>,
    /// A perf event such as `page-faults` or `cycles`. `None` is `cpu-clock`.
    pub event: Option<String>,
    /// `None` is perf where it is allowed, and else ptrace.
    pub sampler: Option<Sampler>,
    /// Sample the heap and the resident pages too.
    pub memory: bool,
    /// Find who ends each wait on a futex that names no holder.
    pub wakers: bool,
    /// Make each call of these functions a slice.
    pub time_calls: Vec<String>,
    pub paused: bool,
    /// Start paused, and resume after this long.
    pub delay: Option<Duration>,
    /// End this long after the delay.
    pub duration: Option<Duration>,
    /// More folders to search for debug files.
    pub symbol_dirs: Vec<PathBuf>,
    /// Reads JavaScript and its source maps. Without it, functions keep their bundled names.
    pub script_reader: Option<flamewatch_source_maps::Reader>,
    /// In bytes. A profile that reaches it becomes a ring.
    pub memory_limit: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            interval: None,
            stack_size: 48 << 10,
            entries: None,
            threads: Vec::new(),
            features: None,
            no_features: Vec::new(),
            event: None,
            sampler: None,
            memory: false,
            wakers: false,
            time_calls: Vec::new(),
            paused: false,
            delay: None,
            duration: None,
            symbol_dirs: Vec::new(),
            script_reader: None,
            memory_limit: 1 << 30,
        }
    }
}

impl Settings {
    /// The kernel's timer goes no faster.
    pub const INTERVALS: RangeInclusive<Duration> =
        Duration::from_micros(10)..=Duration::from_secs(60);
    /// A perf record's length must fit in 16 bits.
    pub const STACK_SIZES: RangeInclusive<u32> = 256..=65528;

    /// Refuses values that no machine takes. [`crate::Recording::start`] calls it too.
    pub fn check(&self) -> Result<(), Error> {
        let problem = if self.interval.is_some_and(|given| !Self::INTERVALS.contains(&given)) {
            "The interval must be between 0.01 ms and 60 s (a rate of at most 100,000 Hz)."
        } else if !Self::STACK_SIZES.contains(&self.stack_size) {
            "The stack size must be between 256 and 65528 bytes."
        } else if self.entries == Some(0) {
            "The buffer needs at least one entry. Leave the setting out to keep every sample."
        } else if self.duration.is_some_and(|duration| duration.is_zero()) {
            "The duration must be above zero. Leave it out to record until stopped."
        } else {
            return Ok(());
        };
        Err(Error::Setting(problem.into()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Feature {
    Stackwalk,
    Children,
    OffCpu,
    WaitsOn,
    Kernel,
    Jit,
    Annotations,
    Counters,
}

impl Feature {
    pub const ALL: [Self; 8] = [
        Self::Stackwalk,
        Self::Children,
        Self::OffCpu,
        Self::WaitsOn,
        Self::Kernel,
        Self::Jit,
        Self::Annotations,
        Self::Counters,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Stackwalk => "stackwalk",
            Self::Children => "children",
            Self::OffCpu => "off-cpu",
            Self::WaitsOn => "waits-on",
            Self::Kernel => "kernel",
            Self::Jit => "jit",
            Self::Annotations => "annotations",
            Self::Counters => "counters",
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Stackwalk => "Whole call stacks, not just the running function",
            Self::Children => "Child processes too",
            Self::OffCpu => "When threads ran, waited for a CPU or blocked, and where they blocked",
            Self::WaitsOn => "What blocked threads wait on, and who holds their locks",
            Self::Kernel => "Stacks inside the kernel",
            Self::Jit => "Names for Node.js, Python and JVM code",
            Self::Annotations => "The labels, markers, tags and pauses that programs ask for",
            Self::Counters => "CPU and memory use of each process",
        }
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Feature {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|feature| feature.name() == name).ok_or_else(|| {
            let known = Self::ALL.map(Self::name).join(", ");
            Error::Setting(format!("There is no feature {name:?}. Choose from {known}."))
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampler {
    Perf,
    Ptrace,
}

impl Sampler {
    pub fn name(self) -> &'static str {
        match self {
            Self::Perf => "perf",
            Self::Ptrace => "ptrace",
        }
    }
}
