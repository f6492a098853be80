//! Which views a report shows.

use flamewatch_protocol::{Filter, HeaviestWindow, Query, Shape};

use crate::selection::{DEFAULT_TOP, SelectionOptions};

const DEFAULT_LINES: usize = 60;

#[derive(clap::Args, Default)]
pub struct ReportOptions {
    /// How many rows each list has; 0 lists all [default: 20]
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    #[command(flatten)]
    pub calls: CallViews,
    /// With --function, its instructions too
    #[arg(long, requires = "function")]
    pub assembly: bool,
    /// Slices by name: how often, how long, and when the slowest was
    #[arg(long)]
    pub slices: bool,
    /// Each busy thread over time, and the ranges that stand out
    #[arg(long)]
    pub timeline: bool,
    /// What threads waited on, and who kept them waiting
    #[arg(long)]
    pub waits: bool,
    #[command(flatten)]
    pub selection: SelectionOptions,
}

/// The views that `diff` has too.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Views")]
pub struct CallViews {
    /// The call tree, with the runtime's frames folded
    #[arg(long)]
    pub tree: bool,
    /// The tree from where the weight is spent, up to the callers
    #[arg(long)]
    pub invert: bool,
    /// The tree with nothing folded
    #[arg(long)]
    pub all_frames: bool,
    /// At most this many rows of a tree, or of a function's code; 0 shows all [default: 60]
    #[arg(long, value_name = "N")]
    pub lines: Option<usize>,
    /// One function's callers, callees and hot lines; any unambiguous part of its name will do
    #[arg(long, value_name = "NAME")]
    pub function: Option<String>,
}

impl ReportOptions {
    pub fn most_listed(&self) -> usize {
        limit(self.top.unwrap_or(DEFAULT_TOP))
    }

    pub fn has_view(&self) -> bool {
        self.calls.has_view() || self.slices || self.timeline || self.waits
    }
}

impl CallViews {
    pub fn has_view(&self) -> bool {
        self.has_tree() || self.function.is_some()
    }

    pub fn has_tree(&self) -> bool {
        let is_implied = self.lines.is_some() && self.function.is_none();
        self.tree || self.invert || self.all_frames || is_implied
    }

    pub fn most_lines(&self) -> usize {
        limit(self.lines.unwrap_or(DEFAULT_LINES))
    }

    pub fn tree_query(&self, filter: &Filter) -> Query {
        // The root takes a row too.
        let rows = u32::try_from(self.most_lines() - 1).unwrap_or(u32::MAX);
        Query::Heaviest {
            filter: Filter { unfolded: self.all_frames, ..filter.clone() },
            shape: Shape { inverted: self.invert, ..Shape::default() },
            window: HeaviestWindow { rows, depth: u32::MAX },
        }
    }
}

/// 0 stands for no limit.
pub fn limit(count: usize) -> usize {
    if count == 0 { usize::MAX } else { count }
}
