//! Answers, each bounded by what fits on a screen. Weights are in the metric's unit.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{
    Changes, CodeWeights, Durations, EventRef, Findings, NodeKey, NodePath, Swapped, Verdict,
};
use crate::{WaitDetails, Waits};

macro_rules! answers {
    ($($name:ident),* $(,)?) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Answer { $($name(Box<$name>)),* }

        $(
            impl From<$name> for Answer {
                fn from(answer: $name) -> Self {
                    Self::$name(Box::new(answer))
                }
            }

            impl TryFrom<Answer> for $name {
                type Error = Answer;

                fn try_from(answer: Answer) -> Result<Self, Answer> {
                    match answer {
                        Answer::$name(inner) => Ok(*inner),
                        other => Err(other),
                    }
                }
            }
        )*
    };
}

answers!(
    Summary,
    CodeWeights,
    Totals,
    Findings,
    MetricTotals,
    Verdict,
    Swapped,
    Flame,
    Tree,
    Heaviest,
    NodeDetails,
    Match,
    Functions,
    HeatMap,
    Tracks,
    ThreadWeights,
    EventDetails,
    WaitDetails,
    Waits,
    Markers,
    Durations
);

/// What a profile holds, whatever is selected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub facts: Vec<(String, String)>,
    /// `None` with no time axis.
    pub bounds: Option<Range<i64>>,
    pub origin: i64,
    pub interval: Option<i64>,
    pub paused: Vec<Range<i64>>,
    /// The default comes first.
    pub metrics: Vec<MetricInfo>,
    /// A category's id is its position here.
    pub categories: Vec<CategoryInfo>,
    /// In display order, as are their threads.
    pub processes: Vec<ProcessInfo>,
    /// Some thread has both kernel and user slices.
    pub can_merge_kernel: bool,
    /// It was saved from a view that counted Idle samples, and opens so.
    pub shows_idle: bool,
    pub warnings: Vec<crate::WarningInfo>,
    /// If the source has no stacks: how they were estimated.
    pub estimate: Option<String>,
    pub tags: Vec<TagInfo>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TagInfo {
    pub key: String,
    /// The first hundred, sorted.
    pub values: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MetricInfo {
    pub name: String,
    pub unit: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CategoryInfo {
    pub label: String,
    /// For the light and the dark theme; `None` if transparent.
    pub rgb: Option<[[u8; 3]; 2]>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProcessInfo {
    pub id: u32,
    pub pid: Option<i64>,
    pub name: String,
    /// The id of the process that started it, which is lower than its own.
    pub parent: Option<u32>,
    /// The program and what it works on, such as `cc1 slow.c`.
    pub title: String,
    /// The start of its command line, if that is known.
    pub command: String,
    pub threads: Vec<ThreadInfo>,
    pub counters: Vec<CounterInfo>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ThreadInfo {
    pub id: u32,
    pub tid: Option<i64>,
    /// The name, else the tid.
    pub label: String,
    pub samples: u64,
    /// The samples that count and are not Idle.
    pub busy_samples: u64,
    pub per_cpu: bool,
    /// Rows of user, kernel and async slices.
    pub rows: [u32; 3],
    /// Slices and markers.
    pub events: u64,
    pub has_markers: bool,
    /// How many scheduler states it went through lately. 0 if none are known.
    pub states: u64,
    /// From its first event to the end of its last.
    pub bounds: Range<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CounterInfo {
    pub id: u32,
    pub name: String,
    pub unit: String,
    pub last_value: f64,
}

/// The selection by category, for the legend.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    /// Of the categories shown.
    pub weight: f64,
    /// Left out because it is Idle.
    pub idle: f64,
    /// Heaviest first, hidden ones too. Those that only slices or markers use weigh 0.
    pub categories: Vec<(u16, f64)>,
    /// Why the search is being ignored.
    pub search_fault: Option<String>,
}

/// The selection's weight in each of the asked metrics, before any transform drops a stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MetricTotals {
    pub totals: Vec<f64>,
}

/// What a node is called and where its code lives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeLabel {
    pub key: NodeKey,
    pub name: String,
    pub library: String,
    pub library_id: Option<u32>,
    /// File and line.
    pub source: String,
    /// It is in a language such as Python, JavaScript or Java.
    pub is_script: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Flame {
    /// Parents come first. The first is the root, and those down to the zoomed node fill the width.
    pub boxes: Vec<FlameBox>,
    pub labels: Vec<NodeLabel>,
    /// The index of the zoomed box: the last node of the asked path that exists.
    pub zoomed: u32,
    /// There are more rows than were asked for.
    pub deeper: bool,
    /// The weight of the stacks that the search matches, if there is one.
    pub matched: Option<f64>,
    /// In a stack chart, whose weights are nanoseconds: the boxes that are slices.
    pub events: Vec<(u32, EventRef)>,
    /// In a comparison, for each box.
    pub changes: Vec<Changes>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FlameBox {
    /// An index into `labels`; `None` stands for siblings that are each under a pixel wide.
    pub label: Option<u32>,
    pub parent: u32,
    pub depth: u32,
    /// As shares of the width.
    pub x: f32,
    pub width: f32,
    pub total: f64,
    pub own: f64,
    pub category: u16,
    pub inlined: bool,
    pub matches: bool,
    /// As [`TreeRow::folded`].
    pub folded: u8,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tree {
    pub total: f64,
    pub row_count: u32,
    pub first_row: u32,
    /// The path of the first row's parent. With the depths, it gives every row's path.
    pub above: NodePath,
    pub rows: Vec<TreeRow>,
    pub selected_row: Option<u32>,
    /// In a comparison, for each row.
    pub changes: Vec<Changes>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TreeRow {
    pub label: NodeLabel,
    /// 0 for the top rows.
    pub depth: u32,
    pub total: f64,
    pub own: f64,
    pub category: u16,
    pub inlined: bool,
    pub matches: bool,
    /// How many frames a [`NodeKey::Folded`] node holds, or how many are left out above any other.
    /// 255 stands for more too.
    pub folded: u8,
    /// `None` for a leaf.
    pub open: Option<bool>,
}

/// The heaviest nodes of a tree, wherever they are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Heaviest {
    pub tree: Tree,
    /// The root's self weight, from samples with no stack.
    pub own: f64,
    /// For the root and then for each row: how many of its children have no row.
    pub left_out: Vec<u32>,
    pub heaviest_left_out: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeDetails {
    pub path: NodePath,
    /// `None` if the selection holds no such node.
    pub label: Option<NodeLabel>,
    pub category: u16,
    pub inlined: bool,
    pub total: f64,
    pub own: f64,
    /// The weight of the whole selection.
    pub all: f64,
    /// Of `total`, heaviest first.
    pub categories: Vec<CategoryShare>,
    /// In a comparison.
    pub changes: Option<Changes>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CategoryShare {
    pub category: u16,
    pub weight: f64,
    /// Empty if only the default is in use.
    pub subcategories: Vec<(String, f64)>,
}

/// One of the nodes that the search matches, heaviest first. The asked index wraps around.
/// [`crate::Query::Locate`] gets a function's heaviest node in the same way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Match {
    pub index: u32,
    pub count: u32,
    pub path: NodePath,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Functions {
    pub total: f64,
    pub row_count: u32,
    pub first_row: u32,
    pub rows: Vec<FunctionRow>,
    /// With its place in the table, which may be outside the asked rows.
    pub selected: Option<(u32, FunctionRow)>,
    /// In a comparison, for each row. Rows are then sorted by change instead of by weight.
    pub changes: Vec<Changes>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FunctionRow {
    /// Its key is [`NodeKey::All`] unless it is one function.
    pub label: NodeLabel,
    pub category: u16,
    pub own: f64,
    pub total: f64,
}

/// Time in columns, each read from top to bottom.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HeatMap {
    pub start: i64,
    /// Nanoseconds in a cell. A column is a whole number of seconds.
    pub cell: i64,
    pub cells: Vec<f64>,
}

impl HeatMap {
    pub const ROWS: usize = 50;
}

/// In place of a category: the band of the samples that were asked to be highlighted.
pub const HIGHLIGHT: u16 = u16::MAX;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tracks {
    pub range: Range<i64>,
    pub tracks: Vec<(crate::TrackRef, TrackData)>,
    /// Indexed by [`Run::name`].
    pub names: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TrackData {
    /// For each category in use, a value for each pixel. One busy thread adds up to 1.
    Graph(Vec<(u16, Vec<f32>)>),
    Runs(Vec<Run>),
    Counter(CounterGraph),
}

/// The weight of each thread over the whole profile, in the filter's metric and categories.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ThreadWeights {
    pub by_id: Vec<f64>,
}

/// One slice, marker or scheduler state, or several that share a pixel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub time: Range<i64>,
    pub count: u32,
    /// The rest describes one of them: a match if there is one, and a long one.
    pub index: u32,
    pub name: u32,
    /// For a scheduler state: 0 running, 1 runnable, 2 blocked, 3 uninterruptible.
    pub category: u16,
    pub unfinished: bool,
    pub matches: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CounterGraph {
    /// The least and greatest value in each pixel; `None` before the first point.
    pub pixels: Vec<Option<(f64, f64)>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventRow {
    pub event: EventRef,
    pub name: String,
    pub category: u16,
    pub thread: String,
    pub time: Range<i64>,
    pub self_time: i64,
    pub unfinished: bool,
    /// The text of a JSON object, or empty. In a table, only its start.
    pub args: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EventDetails {
    /// `None` if there is no such event, or a ring has dropped it.
    pub row: Option<EventRow>,
    pub flows: Vec<FlowArrow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlowArrow {
    pub name: String,
    /// It leaves the asked slice, rather than arriving at it.
    pub outgoing: bool,
    pub from_time: i64,
    pub to_time: i64,
    pub other_thread: u32,
    /// The slice at the other end, if one covers that time.
    pub other: Option<EventRow>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Markers {
    pub row_count: u32,
    pub first_row: u32,
    pub rows: Vec<MarkerRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MarkerRow {
    /// In a summary by name, the slowest.
    pub event: EventRow,
    pub summary: Option<NameSummary>,
}

/// Durations of the events of one name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NameSummary {
    pub count: u32,
    pub total: i64,
    pub self_time: i64,
    pub median: i64,
    pub p95: i64,
    pub max: i64,
}
