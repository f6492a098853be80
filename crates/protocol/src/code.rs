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
