//! The JSON of the HTTP routes and of the socket's text frames.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

pub type ProfileId = u32;

/// The size of the terminal to which a launched program writes.
pub const TERMINAL_COLUMNS: u16 = 120;
pub const TERMINAL_ROWS: u16 = 40;

/// A text frame from a client.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Command {
    Start(Box<Start>),
    /// Repeats the last start that launched a program.
    Again,
    /// Records the last target again with the ptrace sampler, which sees who calls the kernel.
    FindKernelCallers,
    Stop,
    Pause,
    Resume,
    /// With no name, it is numbered.
    Marker {
        #[serde(default)]
        name: String,
    },
    /// From now on, makes each call of these functions a slice, and of no others.
    TimeCalls {
        #[serde(deserialize_with = "one_or_more")]
        names: Vec<String>,
    },
    /// Ends a launched program, which `Stop` never does. With no `pid`, the last start's.
    Terminate {
        pid: Option<u32>,
    },
}

/// What to record: exactly one of `pids`, `command` and `demo`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Start {
    pub pids: Vec<u32>,
    pub command: Vec<String>,
    /// The built-in example program.
    pub demo: bool,
    /// What to call the profile, in place of the program's name.
    pub name: Option<String>,
    pub cwd: Option<String>,
    pub env: BTreeMap<String, String>,
    pub entries: Option<u64>,
    pub interval_ms: Option<f64>,
    /// `None` means all that the machine allows.
    pub features: Option<Vec<String>>,
    pub threads: Vec<String>,
    /// Adds the metrics of the heap and of resident memory.
    pub memory: bool,
    /// Finds who ends each wait, where the lock does not name its holder.
    pub wakers: bool,
    /// Makes each call of these functions a slice.
    #[serde(deserialize_with = "one_or_more")]
    pub time_calls: Vec<String>,
    /// With `entries`, saves the ring when a timed call or a label takes longer.
    pub dump_over_ms: Option<f64>,
}

/// A name, or a list of them.
pub fn one_or_more<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a function's name, or a list of names")]
    enum Names {
        One(String),
        More(Option<Vec<String>>),
    }
    Ok(match Names::deserialize(from)? {
        Names::One(name) => vec![name],
        Names::More(names) => names.unwrap_or_default(),
    })
}

/// A text frame from the server. A new client first gets `Profiles`, `Status` and the output so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Push {
    /// On every change of state.
    Status(Box<Status>),
    /// When a profile is opened or closed, and for each snapshot of a recording.
    Profiles { profiles: Vec<OpenProfile> },
    /// What the launched program wrote. With `reset`, it replaces the earlier output.
    Output {
        text: String,
        reset: bool,
        /// The recording that launched it.
        #[serde(skip_serializing_if = "Option::is_none")]
        profile: Option<ProfileId>,
    },
    /// To the client whose command failed, or to all if a recording or its file did.
    Error { error: String },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// True while paused too.
    pub active: bool,
    pub paused: bool,
    /// Since the server started.
    pub elapsed_ms: f64,
    /// What this machine allows.
    pub features: Vec<String>,
    /// Of the active recording, else of the last.
    pub settings: Option<Settings>,
    pub buffer: Buffer,
    /// The active recording, else the last if it is still open.
    pub profile: Option<ProfileId>,
    /// The program that the last start launched.
    pub launched: Option<Launched>,
    /// Every launched program that still runs, or whose recording was open at the last start.
    pub programs: Vec<Launched>,
    /// The recording that the last start repeated, if it did.
    pub previous: Option<ProfileId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub entries: Option<u64>,
    pub interval_ms: f64,
    pub features: Vec<String>,
    pub threads: Vec<String>,
    /// `perf` or `ptrace`.
    pub sampler: String,
    /// The functions whose calls are being timed.
    #[serde(default)]
    pub time_calls: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Buffer {
    pub position: u64,
    pub size: u64,
    /// How often the ring has wrapped.
    pub generation: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Launched {
    /// The recording that launched it, which may be closed.
    pub profile: ProfileId,
    pub pid: u32,
    pub command: Vec<String>,
    pub running: bool,
    pub exit_code: Option<i32>,
    /// The name of the signal that ended it, such as `SIGTERM`.
    pub signal: Option<String>,
    /// False when its output goes to the terminal instead of the page.
    pub captured: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OpenProfile {
    pub id: ProfileId,
    pub name: String,
    /// Still being recorded.
    pub live: bool,
    /// Rises with each snapshot.
    pub generation: u64,
}

/// An item of `GET /api/processes`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunningProcess {
    pub pid: u32,
    pub name: String,
    pub command: String,
    pub user: String,
    /// Of one core, just now.
    pub cpu_percent: f64,
    /// Why it cannot be recorded.
    pub refusal: Option<String>,
}

/// `GET /api/capabilities`, checked afresh on each call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Capabilities {
    /// `perf` or `ptrace`; `None` where nothing can be recorded.
    pub sampler: Option<String>,
    pub features: Vec<String>,
    /// The name and the description of every feature, allowed here or not.
    pub all_features: Vec<(String, String)>,
    pub limits: Vec<Limit>,
    /// The labels of the formats that open, the common ones first.
    pub imports: Vec<String>,
    pub exports: Vec<Export>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    /// What is missing, and why.
    pub cause: String,
    /// A command that lifts the limit.
    pub command: Option<String>,
    /// Recording is impossible or much worse, rather than just short of a feature.
    pub severe: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Export {
    /// The value of `to=`.
    pub name: String,
    pub label: String,
    /// What the format is for, or cannot hold.
    pub note: String,
}

/// The body of `POST /api/profiles/merge`, which answers with [`Opened`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Merge {
    pub profiles: Vec<ProfileId>,
    /// One for each profile; a missing one is 0.
    #[serde(default)]
    pub offsets_ms: Vec<f64>,
    /// Start them all together before the offsets apply, instead of trusting their clocks.
    #[serde(default)]
    pub align_starts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opened {
    pub id: ProfileId,
}

/// `GET /api/recent`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RecentList {
    pub folder: String,
    pub limit_bytes: u64,
    /// Newest first.
    pub recordings: Vec<RecentRecording>,
    /// Why the last recording was not kept whole.
    pub trouble: Option<String>,
    /// Set while new recordings will soon delete older ones.
    pub warning: Option<String>,
    /// The open recordings that have no whole copy on the disk, and are lost when closed.
    pub only_in_memory: Vec<ProfileId>,
}

/// A recording that is kept in the user's data folder. Its times are Unix times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RecentRecording {
    pub id: String,
    pub name: String,
    pub started_ms: u64,
    pub ended_ms: u64,
    pub bytes: u64,
}

/// An archive can hold several profiles. `id` is the first of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Uploaded {
    pub id: ProfileId,
    pub ids: Vec<ProfileId>,
}

/// The body of `POST /api/login`, which trades a single-use code for the token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Login {
    pub code: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoggedIn {
    pub token: String,
}

/// The body of every refusal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub error: String,
}

/// An item of `GET /api/profiles/ID/libraries`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LibraryStatus {
    pub name: String,
    pub path: String,
    pub build_id: String,
    pub status: SymbolStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SymbolStatus {
    Lines,
    Names,
    /// The binary is here, but names none of the frames.
    Stripped,
    NotFound,
    Mismatch,
    /// A file of that name is here, but the profile has no build id to check it by.
    Unverified,
}

impl SymbolStatus {
    pub fn label(self) -> &'static str {
        match self {
            Self::Lines => "Names and lines",
            Self::Names => "Names, no lines",
            Self::Stripped => "No symbols",
            Self::NotFound => "Not found",
            Self::Mismatch => "Build id mismatch",
            Self::Unverified => "No build id",
        }
    }
}
