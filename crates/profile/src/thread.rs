//! Processes, threads and what lies on a thread's timeline.

use std::ops::Range;

use crate::{Column, FrameId, ProcessId, Samples, StackId, StringId, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Process {
    pub pid: Option<i64>,
    /// The pid of the process that started it.
    pub parent_pid: Option<i64>,
    pub name: String,
    /// The program and its arguments; empty if unknown. Arguments are private text.
    pub command: Vec<String>,
    pub sort_index: i64,
}

#[derive(Clone, Debug, Default)]
pub struct Thread {
    pub process: ProcessId,
    pub tid: Option<i64>,
    pub name: String,
    pub sort_index: i64,
    /// Repeats other threads' samples by CPU, as samply's `--per-cpu-threads` does.
    pub per_cpu: bool,
    pub samples: Samples,
    /// Indexed by [`Lane`], then by row. The slices of one row are in order and never overlap.
    pub lanes: [Vec<Column<Slice>>; 3],
    /// In order, and never overlapping.
    pub states: Column<StateSlice>,
    /// In time order.
    pub markers: Column<Marker>,
}

/// The kinds of slice, each of which has its own rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    User,
    Kernel,
    Async,
}

impl Lane {
    pub const ALL: [Self; 3] = [Self::User, Self::Kernel, Self::Async];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    pub start: Time,
    pub end: Time,
    /// The enclosing slices, and last this one. Its frame gives the name and the category.
    pub stack: StackId,
    /// The text of a JSON object, or empty.
    pub args: StringId,
    /// Its end was never seen, so it ends with the profile.
    pub unfinished: bool,
}

/// An instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    pub time: Time,
    /// Gives the name and the category.
    pub frame: FrameId,
    /// The text of a JSON object, or empty.
    pub args: StringId,
}

/// What the scheduler did with a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateSlice {
    pub start: Time,
    pub end: Time,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running {
        cpu: u16,
    },
    Runnable,
    Blocked,
    /// Blocked and deaf to signals, usually on I/O.
    Uninterruptible,
}

impl State {
    /// Stands for the CPU where a file does not say which.
    pub const UNKNOWN_CPU: u16 = u16::MAX;
}

impl Thread {
    pub fn new(process: ProcessId, tid: Option<i64>, name: &str) -> Self {
        Self { process, tid, name: name.into(), ..Self::default() }
    }

    /// The name, else the tid.
    pub fn label(&self) -> String {
        match self.tid {
            _ if !self.name.is_empty() => self.name.clone(),
            Some(tid) => format!("Thread {tid}"),
            None => "Thread".into(),
        }
    }

    pub fn rows(&self, lane: Lane) -> &[Column<Slice>] {
        &self.lanes[lane as usize]
    }

    pub fn slices(&self, lane: Lane) -> impl Iterator<Item = &Slice> {
        self.rows(lane).iter().flat_map(Column::iter)
    }

    pub fn slice_count(&self, lane: Lane) -> usize {
        self.rows(lane).iter().map(Column::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.bounds().is_none() && self.samples.earlier().is_empty()
    }

    /// From the first event to the end of the last, over every kind of row.
    pub fn bounds(&self) -> Option<Range<Time>> {
        let times = self.samples.times();
        let samples = times.first().zip(times.last()).map(|(first, last)| first..last);
        let markers = extent(&self.markers, |marker| marker.time..marker.time);
        let states = extent(&self.states, |state| state.start..state.end);
        let slices = self.lanes.iter().flatten().map(|row| extent(row, |s| s.start..s.end));
        [samples, markers, states].into_iter().chain(slices).flatten().reduce(hull)
    }
}

pub(crate) fn extent<T>(rows: &Column<T>, span: impl Fn(&T) -> Range<Time>) -> Option<Range<Time>> {
    Some(span(rows.first()?).start..span(rows.last()?).end)
}

pub(crate) fn hull(a: Range<Time>, b: Range<Time>) -> Range<Time> {
    a.start.min(b.start)..a.end.max(b.end)
}
