//! The profile itself.

use std::ops::{Index, Range};
use std::sync::Arc;

use crate::thread::{extent, hull};
use crate::*;

/// Every id in it names a row of its own tables: code that fills the fields by hand must see to that.
#[derive(Clone, Debug)]
pub struct Profile {
    pub meta: Meta,
    pub strings: Strings,
    pub libraries: Column<Arc<Library>>,
    pub functions: Column<Function>,
    pub frames: Column<Frame>,
    pub stacks: Column<Stack>,
    /// Each set is sorted.
    pub tag_sets: Column<Arc<[Tag]>>,
    pub categories: Arc<Categories>,
    pub metrics: Vec<Metric>,
    pub processes: Vec<Arc<Process>>,
    /// In order of creation, empty ones too. People see [`Profile::listed_threads`].
    pub threads: Vec<Arc<Thread>>,
    pub counters: Vec<Arc<Counter>>,
    pub flows: Column<Flow>,
    pub paused: Vec<Range<Time>>,
    pub warnings: Vec<Warning>,
    /// Between snapshots of one recording, rows are only appended or dropped from the front.
    /// Anything else, such as naming a frame or compacting the tables, raises this number.
    pub revision: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Meta {
    /// The format that it was read from, such as `perf-script`.
    pub format: String,
    /// What was profiled, if the source says.
    pub product: String,
    /// False where the source has no time axis.
    pub timed: bool,
    /// Shown as time zero.
    pub origin: Time,
    /// When recording ended, or has got to, if that is later than the last event.
    pub end: Option<Time>,
    /// Added to a time of this profile, it gives nanoseconds since the Unix epoch.
    pub wall_clock_offset: Option<Time>,
    /// How the stacks were estimated, if the source has none. Their rows are then not samples.
    pub estimate: Option<String>,
    /// The usual time between a busy thread's samples.
    pub interval: Option<Time>,
    pub default_metric: MetricId,
    /// Facts to show as they are: command, machine, settings.
    pub facts: Vec<(String, String)>,
}

impl Meta {
    /// The label of a fact for each function whose calls are slices.
    pub const TIMED_FUNCTION: &str = "Timed function";
    /// Sampling rates closer than this are taken as one, since a measured rate is never exact.
    pub const SAME_RATE_RATIO: f64 = 1.25;
    /// The fact that says how a launched program failed, such as `exit status 1`.
    pub const ENDED_WITH: &str = "Ended with";
    /// The fact that a view was saved with its Idle samples shown.
    pub const IDLE_SHOWN: (&str, &str) = ("Idle samples", "shown when saved");

    pub fn fact(&self, label: &str) -> Option<&str> {
        self.facts.iter().find(|(known, _)| known == label).map(|(_, value)| value.as_str())
    }

    /// Time zero, in nanoseconds since the Unix epoch.
    pub fn wall_clock_start(&self) -> Option<Time> {
        self.origin.checked_add(self.wall_clock_offset?)
    }
}

/// A way to weigh stacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metric {
    pub name: String,
    /// Plural and in lower case. Times are always [`Metric::NANOSECONDS`], sizes [`Metric::BYTES`].
    pub unit: String,
    /// A stored weight of 1 is `10^-decimals` units, so that fractional counts add up exactly.
    pub decimals: u8,
    pub source: MetricSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetricSource {
    Samples,
    SliceSelfTime,
    /// Samples that take memory, and later ones that give it back.
    Memory(Holding),
}

impl Metric {
    /// The name and unit of the metric that counts samples.
    pub const SAMPLES: &str = "samples";
    pub const SLICES: &str = "slices";
    pub const NANOSECONDS: &str = "nanoseconds";
    pub const BYTES: &str = "bytes";
    pub const MAX_DECIMALS: u8 = 9;

    /// A stored weight, in units.
    pub fn value(&self, weight: i64) -> f64 {
        weight as f64 / 10f64.powi(self.decimals.into())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counter {
    pub process: ProcessId,
    pub name: String,
    /// As a metric's, or `percent`, or empty.
    pub unit: String,
    /// In time order. Each value is absolute, and holds until the next.
    pub points: Column<Point>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub time: Time,
    pub value: f64,
}

/// An arrow between two slices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flow {
    pub name: StringId,
    pub from: FlowEnd,
    pub to: FlowEnd,
}

/// Stands for the innermost user slice that covers this time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlowEnd {
    pub thread: ThreadId,
    pub time: Time,
}

/// Trouble met while recording or importing, counted by kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    /// A stable name in snake case, such as `truncated_stacks`.
    pub kind: String,
    pub count: u64,
    /// The cause and, if there is one, the cure. It does not repeat the count.
    pub message: String,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            meta: Meta::default(),
            strings: Strings::default(),
            libraries: Column::default(),
            functions: Column::default(),
            frames: Column::default(),
            stacks: [Stack::default()].into_iter().collect(),
            tag_sets: [Arc::from([])].into_iter().collect(),
            categories: Arc::default(),
            metrics: Vec::new(),
            processes: Vec::new(),
            threads: Vec::new(),
            counters: Vec::new(),
            flows: Column::default(),
            paused: Vec::new(),
            warnings: Vec::new(),
            revision: 0,
        }
    }
}

impl Profile {
    /// From the first event to the end of the last. `None` with no time axis or no events.
    pub fn bounds(&self) -> Option<Range<Time>> {
        let threads = self.threads.iter().filter_map(|thread| thread.bounds());
        let counters = self.counters.iter().filter_map(|c| extent(&c.points, |p| p.time..p.time));
        let rest = self.paused.iter().cloned().chain(self.meta.end.map(|end| end..end));
        threads.chain(counters).chain(rest).reduce(hull).filter(|_| self.meta.timed)
    }

    /// The threads that hold anything, by process, then sort index, name and tid.
    pub fn listed_threads(&self) -> Vec<ThreadId> {
        let mut ids: Vec<ThreadId> =
            (0..self.threads.len()).map(ThreadId::new).filter(|&id| !self[id].is_empty()).collect();
        ids.sort_by_key(|&id| {
            let thread = &self[id];
            let process = &self[thread.process];
            let process_key = (process.sort_index, process.pid, thread.process);
            (process_key, thread.sort_index, thread.name.is_empty(), &thread.name, thread.tid)
        });
        ids
    }

    pub fn metric_named(&self, name: &str) -> Option<MetricId> {
        self.metrics.iter().position(|metric| metric.name == name).map(MetricId::new)
    }

    pub fn frame_name(&self, frame: FrameId) -> &str {
        &self[self[self[frame].function].name]
    }

    /// A frame and those it was inlined into, innermost first.
    pub fn inline_chain(&self, frame: FrameId) -> impl Iterator<Item = FrameId> {
        std::iter::successors(Some(frame), |&frame| self[frame].outer)
    }

    /// Every frame of a stack, inline frames too, leaf first.
    pub fn frames_of(&self, stack: StackId) -> impl Iterator<Item = FrameId> {
        std::iter::successors(Some(stack), |&stack| Some(self[stack].parent))
            .take_while(|&stack| stack != StackId::ROOT)
            .flat_map(|stack| self.inline_chain(self[stack].frame))
    }
}

macro_rules! index_by {
    ($($id:ty => $table:ident: $row:ty),* $(,)?) => {$(
        impl Index<$id> for Profile {
            type Output = $row;

            #[inline]
            fn index(&self, id: $id) -> &$row {
                &self.$table[id.index()]
            }
        }
    )*};
}

index_by!(
    LibraryId => libraries: Library,
    FunctionId => functions: Function,
    FrameId => frames: Frame,
    StackId => stacks: Stack,
    TagsId => tag_sets: [Tag],
    MetricId => metrics: Metric,
    ProcessId => processes: Process,
    ThreadId => threads: Thread,
    CounterId => counters: Counter,
);

impl Index<StringId> for Profile {
    type Output = str;

    #[inline]
    fn index(&self, id: StringId) -> &str {
        &self.strings[id]
    }
}
