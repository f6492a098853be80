//! A function's source and machine code, and the weight of each line and instruction.
//!
//! Weights change with the filter and come over the socket. The text does not, and comes as JSON
//! from the routes under `/api/profiles/ID/functions/FUNCTION`.

use serde::{Deserialize, Serialize};

use crate::NodeLabel;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CodeWeights {
    /// `None` if the profile has no such function.
    pub label: Option<NodeLabel>,
    /// Of the whole selection.
    pub all: f64,
    pub function: Cost,
    /// In order. Line 0 stands for frames that have none.
    pub lines: Vec<(u32, Cost)>,
    /// In order. An instruction's self weight includes what was inlined there.
    pub addresses: Vec<(u64, Cost)>,
}

/// Recursion counts once in `total`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub total: f64,
    pub own: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Source {
    Found {
        path: String,
        text: String,
        /// Why its lines may not be those that ran.
        warning: Option<String>,
    },
    /// It is read once the user has agreed to this path.
    NeedsConsent {
        path: String,
    },
    /// Consent let a source map rename the function, which now has this id.
    Renamed {
        function: u32,
    },
    Unavailable {
        reason: String,
    },
}

/// The body that agrees to [`Source::NeedsConsent`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Consent {
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Assembly {
    Found {
        /// The function itself, or one that it was inlined into.
        symbol: String,
        instructions: Vec<Instruction>,
    },
    Unavailable {
        reason: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Instruction {
    /// Relative to the library.
    pub address: u64,
    pub size: u8,
    pub text: String,
    /// In the function that was asked for; 0 if unknown, or if this is other code of its host.
    pub line: u32,
    /// The innermost function and its place, where that is another; else empty.
    pub origin: String,
}

/// The body that asks for a library's debug file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FetchRequest {
    pub build_id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DebugFetches {
    /// The hosts of `DEBUGINFOD_URLS`.
    pub servers: Vec<String>,
    /// In the order of asking.
    pub fetches: Vec<DebugFetch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DebugFetch {
    pub name: String,
    pub build_id: String,
    #[serde(flatten)]
    pub state: FetchState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum FetchState {
    Waiting,
    /// In bytes.
    Fetching {
        received: u64,
        size: Option<u64>,
    },
    Fetched,
    /// This machine had the debug info already.
    Present,
    Failed {
        reason: String,
    },
}

impl FetchState {
    pub fn is_over(&self) -> bool {
        !matches!(self, Self::Waiting | Self::Fetching { .. })
    }

    pub fn label(&self) -> String {
        let megabytes = |bytes: &u64| format!("{:.1}", *bytes as f64 / 1e6);
        match self {
            Self::Waiting => "Waiting for a server…".into(),
            Self::Fetching { received, size: None } => format!("{} MB…", megabytes(received)),
            Self::Fetching { received, size: Some(size) } => {
                format!("{} of {} MB…", megabytes(received), megabytes(size))
            }
            Self::Fetched => "Fetched".into(),
            Self::Present => "Already on this machine".into(),
            Self::Failed { reason } => reason.clone(),
        }
    }
}
