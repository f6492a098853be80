//! What this machine lets this user record.

use std::fmt;

use crate::{Feature, Sampler};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// The one that is used unless another is asked for. `None` if nothing can be recorded.
    pub sampler: Option<Sampler>,
    pub features: Vec<Feature>,
    /// The names that [`crate::Settings::event`] takes here.
    pub events: Vec<&'static str>,
    /// Whether the user's own running processes can be recorded, and not only launched ones.
    pub attach: bool,
    pub limits: Vec<Limit>,
}

/// Something that cannot be done here. The texts are whole sentences.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    /// What is lost.
    pub effect: String,
    pub cause: String,
    /// A shell command that lifts the limit, if there is one.
    pub command: Option<String>,
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.effect, self.cause)?;
        self.command.iter().try_for_each(|command| write!(formatter, " To allow it: {command}"))
    }
}
