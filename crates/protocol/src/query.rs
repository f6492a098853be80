//! Questions about one profile. Times are nanoseconds on the profile's own clock.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Query {
    Summary { merge_kernel: bool },
    Totals { filter: Filter },
    Verdict { filter: Filter },
    Code { filter: Filter, function: u32 },
    Flame { filter: Filter, shape: Shape, window: FlameWindow },
    Tree { filter: Filter, shape: Shape, window: TreeWindow },
    Node { filter: Filter, shape: Shape, path: NodePath },
    Match { filter: Filter, shape: Shape, index: i32 },
    Functions { filter: Filter, window: FunctionWindow },
    StackChart { filter: Filter, window: ChartWindow },
    HeatMap { filter: Filter, columns: u32 },
    Tracks { filter: Filter, window: TrackWindow },
    Event { filter: Filter, event: EventRef },
    Markers { filter: Filter, window: MarkerWindow },
}

/// Which part of the profile counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Empty means all, but for per-CPU threads.
    pub threads: Vec<u32>,
    pub range: Option<Range<i64>>,
    /// Empty means the profile's default.
    pub metric: String,
    pub hidden_categories: Vec<u16>,
    /// Count Idle samples and per-CPU threads too.
    pub show_idle: bool,
    /// Nest kernel slices among the user slices.
    pub merge_kernel: bool,
    /// Plain text in any letter case; `|` separates alternatives.
    pub search: String,
    /// The search is a regular expression.
    pub regex: bool,
    /// Keys and values, all of which a sample must have.
    pub tags: Vec<(String, String)>,
    /// Show every frame, instead of one node for a run of unnamed or start-up frames.
    pub unfolded: bool,
    /// Applied in order. Categories are settled before them.
    pub transforms: Vec<Transform>,
    /// What the flame graph, the call tree and the function table are compared with.
    pub compare: Option<crate::Comparison>,
}

/// A change to every stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Transform {
    /// Keeps the stacks that hold it, from its outermost call down.
    FocusFunction(NodeKey),
    /// Keeps the stacks that hold it, down to its outermost call.
    FocusCallers(NodeKey),
    /// Keeps the stacks that start with the path, from its last node down.
    FocusSubtree(NodePath),
    /// Keeps the stacks that end with the path, given leaf first, down to its last node.
    FocusInvertedSubtree(NodePath),
    /// Keeps the stacks that end in it, as that one frame.
    FocusSelf(NodeKey),
    /// Keeps only the frames of this category, and the stacks that have any.
    FocusCategory(u16),
    /// Leaves it out, so that its callers take its self weight and its callees.
    MergeFunction(NodeKey),
    /// The same, at one path only.
    MergeNode(NodePath),
    /// Makes all that it calls its self weight.
    CollapseFunction(NodeKey),
    /// Makes each run of the library's frames one frame.
    CollapseLibrary(u32),
    /// Leaves out everything from below its outermost call to its innermost.
    CollapseRecursion(NodeKey),
    CollapseDirectRecursion(NodeKey),
    /// Drops the stacks that hold it.
    Drop(NodeKey),
    HideNative,
    HideScript,
    HideInlined,
    /// Keeps only the time that a thread spends in slices of this name.
    WithinSlices(String),
}

/// How stacks become a tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shape {
    pub inverted: bool,
    pub roots: Roots,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Roots {
    #[default]
    Merged,
    Threads,
    Processes,
    /// By the value of a [`crate::TagInfo`], given by its position.
    Tag(u32),
}

/// What a node stands for. No two siblings have the same key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum NodeKey {
    /// The whole selection.
    All,
    Function(u32),
    /// A run of unnamed frames in a library.
    Unnamed(Option<u32>),
    /// The frames with which Rust's standard library starts a thread or `main`.
    Startup,
    /// A collapsed library.
    Library(u32),
    Thread(u32),
    Process(u32),
    /// The value of the tag that gives the roots, if the samples have one.
    Tag(Option<u32>),
}

impl NodeKey {
    /// Stands for code, rather than for a group of samples.
    pub fn is_code(self) -> bool {
        !matches!(self, Self::All | Self::Thread(_) | Self::Process(_) | Self::Tag(_))
    }

    /// Stands for a run of frames.
    pub fn is_folded(self) -> bool {
        matches!(self, Self::Unnamed(_) | Self::Startup)
    }
}

/// Names a node by the keys from below the root down to it, since rows shift while recording.
pub type NodePath = Vec<NodeKey>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FlameWindow {
    /// This node fills the width.
    pub zoom: NodePath,
    pub width: u32,
    /// How many rows to lay out, from the root.
    pub depth: u32,
    pub heaviest_first: bool,
    /// Starts from the root's heaviest child, for a tree that has only one.
    pub skips_root: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TreeWindow {
    /// What the user opened and closed, oldest first. Each also opens its ancestors.
    /// The heaviest path starts open.
    pub toggles: Vec<(NodePath, Toggle)>,
    pub rows: Range<u32>,
    pub selected: NodePath,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Toggle {
    Close,
    Open,
    OpenAll,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrackWindow {
    pub range: Range<i64>,
    pub width: u32,
    /// Only those on screen.
    pub tracks: Vec<TrackRef>,
    /// Each graph gets a further band, [`crate::HIGHLIGHT`], for these samples.
    pub highlight: Option<Highlight>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Highlight {
    Node(Shape, NodePath),
    Function(NodeKey),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FunctionWindow {
    pub group: Grouping,
    pub sort: FunctionColumn,
    /// Lightest first, or from Z to A.
    pub reversed: bool,
    pub rows: Range<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grouping {
    #[default]
    Function,
    Library,
    File,
    Category,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum FunctionColumn {
    #[default]
    Own,
    Total,
    Name,
}

/// The filter's range gives the time shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChartWindow {
    pub thread: u32,
    pub width: u32,
    pub depth: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TrackRef {
    /// The summed category graph of some threads.
    Graph(Vec<u32>),
    States(u32),
    Markers(u32),
    Slices {
        thread: u32,
        lane: Lane,
        row: u32,
    },
    Counter(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Lane {
    User,
    Kernel,
    Async,
}

/// A slice or an instant marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EventRef {
    pub thread: u32,
    /// The lane and the row in it; `None` for a marker.
    pub row: Option<(Lane, u32)>,
    /// Counted from the row's first event ever, so that it holds while a ring turns.
    pub index: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MarkerWindow {
    /// One row for each name, instead of one for each event.
    pub by_name: bool,
    /// Async slices are mostly waits, and outlast all the work.
    pub skips_async: bool,
    pub sort: MarkerColumn,
    pub descending: bool,
    pub rows: Range<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum MarkerColumn {
    #[default]
    Start,
    Name,
    Category,
    Thread,
    /// An event's duration, or a name's total.
    Duration,
    SelfTime,
    Count,
    Median,
    P95,
    Max,
}

impl Query {
    pub fn filter(&self) -> Option<&Filter> {
        match self {
            Self::Summary { .. } => None,
            Self::Totals { filter }
            | Self::Verdict { filter }
            | Self::Code { filter, .. }
            | Self::Flame { filter, .. }
            | Self::Tree { filter, .. }
            | Self::Node { filter, .. }
            | Self::Match { filter, .. }
            | Self::Functions { filter, .. }
            | Self::StackChart { filter, .. }
            | Self::HeatMap { filter, .. }
            | Self::Tracks { filter, .. }
            | Self::Event { filter, .. }
            | Self::Markers { filter, .. } => Some(filter),
        }
    }
}
