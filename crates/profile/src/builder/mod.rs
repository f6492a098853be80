//! Builds a profile, keeping one row for each distinct string, function, frame and stack.

mod finish;
mod index;
mod resume;

use std::sync::Arc;

use hashbrown::HashMap;

use self::index::{KeyedIndex, RowIndex, StackIndex};
use crate::growth::{self, Growth};
use crate::nesting::Pending;
use crate::*;

/// Importers add rows in any order and call [`Builder::finish`], which sorts and nests them.
/// A recorder adds rows in time order and takes a [`Builder::snapshot`] now and then.
#[derive(Debug, Default)]
pub struct Builder {
    profile: Profile,
    strings: RowIndex,
    libraries: HashMap<Library, LibraryId>,
    functions: KeyedIndex,
    frames: KeyedIndex,
    stacks: StackIndex,
    tag_sets: HashMap<Arc<[Tag]>, TagsId>,
    /// By thread, then by lane.
    pending: Vec<[Pending; 3]>,
}

impl Builder {
    /// `timed` says whether the source has a time axis.
    pub fn new(format: &str, timed: bool) -> Self {
        let mut builder = Self::default();
        builder.profile.meta = Meta { format: format.into(), timed, ..Meta::default() };
        builder
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// The profile so far, without the slices that only [`Self::finish`] puts in rows.
    pub fn snapshot(&self) -> Profile {
        self.profile.clone()
    }

    pub fn meta(&mut self) -> &mut Meta {
        &mut self.profile.meta
    }

    pub fn string(&mut self, text: &str) -> StringId {
        if text.is_empty() {
            return StringId::EMPTY;
        }
        let (strings, hash) = (&mut self.profile.strings, self.strings.hash(text));
        if let Some(id) = self.strings.find(hash, |id| &strings[StringId(id)] == text) {
            return StringId(id);
        }
        let id = strings.push(text);
        self.strings.insert(hash, id.0);
        id
    }

    pub fn library(&mut self, library: Library) -> LibraryId {
        let libraries = &mut self.profile.libraries;
        *self.libraries.entry(library).or_insert_with_key(|library| {
            libraries.push(Arc::new(library.clone()));
            LibraryId::new(libraries.len() - 1)
        })
    }

    pub fn function(&mut self, function: Function) -> FunctionId {
        let known = self.profile.functions.len();
        let (rows, key) = (&mut self.profile.functions, function.name.index());
        let id = FunctionId(self.functions.intern(rows, key, function));
        if id.index() == known {
            let bytes = self.profile[function.name].len() + self.profile[function.file].len();
            growth::count(Growth::NameBytes, bytes);
        }
        id
    }

    pub fn frame(&mut self, frame: Frame) -> FrameId {
        FrameId(self.frames.intern(&mut self.profile.frames, frame.function.index(), frame))
    }

    /// A frame that has only a name, and perhaps a category.
    pub fn named_frame(
        &mut self,
        name: &str,
        kind: FunctionKind,
        category: Option<PairId>,
    ) -> FrameId {
        let name = self.string(name);
        let function = self.function(Function { name, kind, ..Function::default() });
        self.frame(Frame { category, ..Frame::of(function) })
    }

    /// Names a frame late, in every stack that holds it. Readers of snapshots then start afresh,
    /// so rename in batches. `frame.outer` must have a smaller inline depth, and keep it.
    pub fn rename_frame(&mut self, id: FrameId, frame: Frame) {
        self.replace_new_frame(id, frame);
        self.profile.revision += 1;
    }

    /// As [`Self::rename_frame`], for a frame that no snapshot holds yet.
    pub fn replace_new_frame(&mut self, id: FrameId, frame: Frame) {
        self.frames.remove(self.profile[id], id.0);
        self.profile.frames.set(id.index(), frame);
    }

    #[inline]
    pub fn stack(&mut self, parent: StackId, frame: FrameId) -> StackId {
        self.stacks.intern(&mut self.profile.stacks, Stack { parent, frame })
    }

    /// Interns a whole stack, given root first.
    pub fn stack_of(&mut self, frames: impl IntoIterator<Item = FrameId>) -> StackId {
        frames.into_iter().fold(StackId::ROOT, |parent, frame| self.stack(parent, frame))
    }

    pub fn tags(&mut self, mut tags: Vec<Tag>) -> TagsId {
        if tags.is_empty() {
            return TagsId::NONE;
        }
        tags.sort_unstable();
        let sets = &mut self.profile.tag_sets;
        *self.tag_sets.entry(tags.into()).or_insert_with_key(|tags| {
            sets.push(tags.clone());
            TagsId::new(sets.len() - 1)
        })
    }

    /// See [`Categories::pair`]. Not for every row: keep the id.
    pub fn category(&mut self, category: &str, color: &str, subcategory: &str) -> PairId {
        Arc::make_mut(&mut self.profile.categories).pair(category, color, subcategory)
    }

    /// Finds the metric of this name, or adds it. The first is the default.
    pub fn metric(&mut self, name: &str, unit: &str) -> MetricId {
        self.profile.metric_named(name).unwrap_or_else(|| {
            let (name, unit) = (name.into(), unit.into());
            self.profile.metrics.push(Metric {
                name,
                unit,
                decimals: 0,
                source: MetricSource::Samples,
            });
            MetricId::new(self.profile.metrics.len() - 1)
        })
    }

    /// A metric in bytes, of memory that is held for a while.
    pub fn memory_metric(&mut self, name: &str, holding: Holding) -> MetricId {
        let id = self.metric(name, Metric::BYTES);
        self.profile.metrics[id.index()].source = MetricSource::Memory(holding);
        id
    }

    /// The metric that counts samples.
    pub fn sample_count_metric(&mut self) -> MetricId {
        self.metric(Metric::SAMPLES, Metric::SAMPLES)
    }

    /// Gives a metric at least this many decimals, and rescales the weights so far to match.
    pub fn widen_metric(&mut self, metric: MetricId, decimals: u8) {
        let present = &mut self.profile.metrics[metric.index()].decimals;
        let extra = decimals.min(Metric::MAX_DECIMALS).saturating_sub(*present);
        *present += extra;
        for thread in self.profile.threads.iter_mut().filter(|_| extra > 0) {
            Arc::make_mut(thread).samples.multiply(metric, 10i64.pow(extra.into()));
        }
    }

    pub fn add_process(&mut self, pid: Option<i64>, name: &str) -> ProcessId {
        growth::count(Growth::Tracks, 1);
        self.profile.processes.push(Arc::new(Process {
            pid,
            name: name.into(),
            ..Process::default()
        }));
        ProcessId::new(self.profile.processes.len() - 1)
    }

    pub fn process(&mut self, id: ProcessId) -> &mut Process {
        Arc::make_mut(&mut self.profile.processes[id.index()])
    }

    pub fn add_thread(&mut self, process: ProcessId, tid: Option<i64>, name: &str) -> ThreadId {
        growth::count(Growth::Tracks, 1);
        self.profile.threads.push(Arc::new(Thread::new(process, tid, name)));
        ThreadId::new(self.profile.threads.len() - 1)
    }

    /// For renaming, and for pushing samples, states and markers.
    #[inline]
    pub fn thread(&mut self, id: ThreadId) -> &mut Thread {
        Arc::make_mut(&mut self.profile.threads[id.index()])
    }

    pub fn add_counter(&mut self, process: ProcessId, name: &str, unit: &str) -> CounterId {
        growth::count(Growth::Tracks, 1);
        let counter =
            Counter { process, name: name.into(), unit: unit.into(), ..Counter::default() };
        self.profile.counters.push(Arc::new(counter));
        CounterId::new(self.profile.counters.len() - 1)
    }

    pub fn counter(&mut self, id: CounterId) -> &mut Counter {
        Arc::make_mut(&mut self.profile.counters[id.index()])
    }

    pub fn add_flow(&mut self, flow: Flow) {
        self.profile.flows.push(flow);
    }

    pub fn paused(&mut self) -> &mut Vec<std::ops::Range<Time>> {
        &mut self.profile.paused
    }

    /// Of two slices with the same times, the one added first is the parent.
    #[inline]
    pub fn add_slice(&mut self, thread: ThreadId, lane: Lane, span: Span) {
        self.pending(thread, lane).add(span, 0);
    }

    /// Async slices nest only within a `group`, and groups may overlap freely.
    pub fn add_async_slice(&mut self, thread: ThreadId, group: u32, span: Span) {
        self.pending(thread, Lane::Async).add(span, group);
    }

    pub fn begin_slice(
        &mut self,
        thread: ThreadId,
        lane: Lane,
        time: Time,
        frame: FrameId,
        args: StringId,
    ) {
        self.pending(thread, lane).edge(time, Some(frame), args);
    }

    /// Ends the slice that is innermost at `time`. Its arguments join the begin's.
    pub fn end_slice(&mut self, thread: ThreadId, lane: Lane, time: Time, args: StringId) {
        self.pending(thread, lane).edge(time, None, args);
    }

    /// One JSON object with the members of both.
    pub fn join_args(&mut self, first: StringId, second: StringId) -> StringId {
        let members = |id: StringId| {
            let object = self.profile[id].trim().strip_prefix('{')?.strip_suffix('}')?;
            Some(object).filter(|members| !members.trim().is_empty())
        };
        match (members(first), members(second)) {
            (Some(a), Some(b)) if first != second => self.string(&format!("{{{a},{b}}}")),
            (None, Some(_)) => second,
            _ => first,
        }
    }

    /// Adds to the count of a kind of trouble. The first message of each kind is kept.
    pub fn warn(&mut self, kind: &str, count: u64, message: impl FnOnce() -> String) {
        let warnings = &mut self.profile.warnings;
        match warnings.iter_mut().find(|warning| warning.kind == kind) {
            Some(warning) => warning.count = warning.count.saturating_add(count),
            None if count > 0 => {
                warnings.push(Warning { kind: kind.into(), count, message: message() })
            }
            None => {}
        }
    }

    pub fn warnings(&mut self) -> &mut Vec<Warning> {
        &mut self.profile.warnings
    }

    /// Makes this builder's snapshots the successors of `earlier`, whose ids they do not share.
    pub fn supersede(&mut self, earlier: &Profile) {
        self.profile.revision = self.profile.revision.max(earlier.revision) + 1;
    }

    #[inline]
    fn pending(&mut self, thread: ThreadId, lane: Lane) -> &mut Pending {
        if self.pending.len() <= thread.index() {
            self.pending.resize_with(thread.index() + 1, Default::default);
        }
        &mut self.pending[thread.index()][lane as usize]
    }
}
