//! Questions about one profile. Times are nanoseconds on the profile's own clock.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Query {
    Summary { merge_kernel: bool },
    Totals { filter: Filter },
    Verdict { filter: Filter },
    Findings { filter: Filter },
    MetricTotals { filter: Filter, metrics: Vec<String> },
    Code { filter: Filter, function: u32 },
    Flame { filter: Filter, shape: Shape, window: FlameWindow },
    Tree { filter: Filter, shape: Shape, window: TreeWindow },
    Heaviest { filter: Filter, shape: Shape, window: HeaviestWindow },
    Node { filter: Filter, shape: Shape, path: NodePath },
    Match { filter: Filter, shape: Shape, index: i32 },
    Locate { filter: Filter, shape: Shape, key: NodeKey },
    Swapped { filter: Filter, paths: Vec<NodePath> },
    Functions { filter: Filter, window: FunctionWindow },
    StackChart { filter: Filter, window: ChartWindow },
    HeatMap { filter: Filter, columns: u32 },
    Tracks { filter: Filter, window: TrackWindow },
    ThreadWeights { filter: Filter },
    Event { filter: Filter, event: EventRef },
    Wait { filter: Filter, wait: crate::WaitRef },
    Waits { filter: Filter, most: u32 },
    Markers { filter: Filter, window: MarkerWindow },
    Durations { filter: Filter, name: String },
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
    /// A node weighs all its stacks whatever the search, as a box of the flame graph does.
    pub only_marks: bool,
    /// A sample must have each of these keys, with any of the values given for it.
    pub tags: Vec<(String, String)>,
    /// Show every frame, instead of one node for a run of unnamed or runtime frames.
    pub unfolded: bool,
    /// The [`NodeKey::Folded`] boxes whose frames are shown all the same.
    pub opened: Vec<NodeKey>,
    /// Applied in order. Categories are settled before them.
    pub transforms: Vec<Transform>,
    /// What the flame graph, the call tree and the function table are compared with.
    pub compare: Option<crate::Comparison>,
    /// Above 1, only every so many of a thread's samples are read, and each counts that many times.
    /// It gives a quick draft while a range is being dragged.
    pub step: u32,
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
    /// The same, for the finished ones whose duration is in this range.
    WithinSlicesLasting(String, Range<i64>),
    /// Leaves out the native frames through which an interpreter makes a call.
    HideInterpreter,
}

impl Transform {
    /// Keeps only the time in the slices of this name that took longer than `limit`.
    pub fn within_slower(name: String, limit: i64) -> Self {
        Self::WithinSlicesLasting(name, limit.saturating_add(1)..i64::MAX)
    }

    /// The name of the slices whose time it keeps, if it selects time and changes no stack.
    pub fn slice_name(&self) -> Option<&String> {
        match self {
            Self::WithinSlices(name) | Self::WithinSlicesLasting(name, _) => Some(name),
            _ => None,
        }
    }

    pub fn slice_name_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::WithinSlices(name) | Self::WithinSlicesLasting(name, _) => Some(name),
            _ => None,
        }
    }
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
    /// A run of runtime frames, by the rule that names it and the function that stays above it.
    Folded {
        rule: u8,
        caller: Option<u32>,
    },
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

    /// Stands for a run of runtime frames, which can be opened.
    pub fn is_box(self) -> bool {
        matches!(self, Self::Folded { .. })
    }

    /// Stands for a run of frames.
    pub fn is_folded(self) -> bool {
        matches!(self, Self::Unnamed(_) | Self::Folded { .. })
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

/// As much of a tree as a terminal has room for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeaviestWindow {
    pub rows: u32,
    /// How many levels count, below the root.
    pub depth: u32,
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
    pub selected: Option<NodeKey>,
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
            | Self::Findings { filter }
            | Self::MetricTotals { filter, .. }
            | Self::Code { filter, .. }
            | Self::Flame { filter, .. }
            | Self::Tree { filter, .. }
            | Self::Heaviest { filter, .. }
            | Self::Node { filter, .. }
            | Self::Match { filter, .. }
            | Self::Locate { filter, .. }
            | Self::Swapped { filter, .. }
            | Self::Functions { filter, .. }
            | Self::StackChart { filter, .. }
            | Self::HeatMap { filter, .. }
            | Self::Tracks { filter, .. }
            | Self::ThreadWeights { filter }
            | Self::Event { filter, .. }
            | Self::Wait { filter, .. }
            | Self::Waits { filter, .. }
            | Self::Durations { filter, .. }
            | Self::Markers { filter, .. } => Some(filter),
        }
    }
}
