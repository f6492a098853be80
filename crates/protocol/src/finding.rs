//! Measured statements about a profile, each with the view that shows it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::NodeLabel;

/// They are about the filter's threads, range and tags, and its metric says what is hot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    /// Few, and the most important first.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// A stable name, such as `hot-function`.
    pub kind: String,
    /// It has no closing full stop. It holds names from the profile as they are.
    pub text: String,
    /// The part of the text that it is about, to make it stand out.
    pub subject: String,
    pub view: FindingView,
}

/// What to change of the asked filter. An empty field changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FindingView {
    pub panel: FindingPanel,
    pub metric: String,
    pub threads: Vec<u32>,
    pub range: Option<Range<i64>>,
    /// The function that the text names.
    pub function: Option<NodeLabel>,
    pub line: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum FindingPanel {
    /// The flame graph, or the call tree.
    #[default]
    Stacks,
    /// The function's callers, callees and lines.
    Function,
    Timeline,
    Warnings,
}
