//! What Chrome's JSON, ftrace and Perfetto have in common. One file can hold several of them.

mod async_slices;
mod flows;
mod scheduler;

use flamewatch_profile::{
    Builder, CounterId, FrameId, FunctionKind, Marker, MetricId, PairId, Point, ProcessId, Profile,
    StackId, StringId, TagsId, ThreadId, Time,
};
use hashbrown::HashMap;

pub(crate) use self::async_slices::{AsyncEdge, AsyncSlices};
pub(crate) use self::flows::{FlowStep, Flows};
pub(crate) use self::scheduler::{Scheduler, Switch};
use crate::build::cut_off::{keep_if_cut_off, unless_empty};
use crate::build::tasks::Tasks;
use crate::build::v8::EmbeddedProfiles;
use crate::error::Result;
use crate::input::text_map::TextMap;

/// Takes events in any order.
#[derive(Default)]
pub(crate) struct Trace {
    pub builder: Builder,
    pub tasks: Tasks,
    pub async_slices: AsyncSlices,
    pub flows: Flows,
    pub scheduler: Scheduler,
    pub v8: EmbeddedProfiles,
    /// By category, then by name.
    labels: HashMap<String, (Option<PairId>, TextMap<FrameId>)>,
    counters: HashMap<ProcessId, HashMap<String, CounterId>>,
    keys: HashMap<String, Key>,
    has_events: bool,
}

/// Stands for an id that ties events together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(u32);

impl Trace {
    pub fn new(format: &str) -> Self {
        Self { builder: Builder::new(format, true), ..Self::default() }
    }

    /// The frame for a slice or a marker.
    pub fn label(&mut self, name: &str, category: &str) -> FrameId {
        self.has_events = true;
        let builder = &mut self.builder;
        let (pair, frames) = self.labels.entry_ref(category).or_insert_with(|| {
            ((!category.is_empty()).then(|| builder.category(category, "", "")), TextMap::default())
        });
        frames.get_or_insert_with(name, || builder.named_frame(name, FunctionKind::Label, *pair))
    }

    pub fn kernel_label(&mut self, name: &str) -> FrameId {
        self.has_events = true;
        self.builder.named_frame(name, FunctionKind::Kernel, None)
    }

    pub fn key(&mut self, id: std::fmt::Arguments) -> Key {
        let next = Key(self.keys.len() as u32);
        *self.keys.entry(id.to_string()).or_insert(next)
    }

    pub fn mark(&mut self, thread: ThreadId, time: Time, frame: FrameId, args: StringId) {
        self.builder.thread(thread).markers.push(Marker { time, frame, args });
    }

    pub fn add_sample(
        &mut self,
        thread: ThreadId,
        time: Time,
        stack: StackId,
        weights: &[(MetricId, i64)],
    ) {
        self.has_events = true;
        self.builder.thread(thread).samples.push(time, stack, weights, TagsId::NONE);
    }

    pub fn count(&mut self, process: ProcessId, name: &str, unit: &str, point: Point) {
        if !point.value.is_finite() {
            return self.skip_event();
        }
        self.has_events = true;
        let (builder, counters) = (&mut self.builder, self.counters.entry(process).or_default());
        let id =
            *counters.entry_ref(name).or_insert_with(|| builder.add_counter(process, name, unit));
        builder.counter(id).points.push(point);
    }

    pub fn skip_event(&mut self) {
        self.builder.warn("skipped_events", 1, || {
            "Events with no valid time, kind or value were left out.".into()
        });
    }

    pub fn lose_events(&mut self, count: u64) {
        self.builder.warn("lost_events", count, || {
            "The tracer's buffer overflowed, so there are gaps. Record with a larger one.".into()
        });
    }

    /// `reading` is how reading ended.
    pub fn finish(mut self, reading: Result<()>) -> Result<Profile> {
        let has_events = self.has_events || !self.scheduler.is_empty() || !self.v8.is_empty();
        keep_if_cut_off(&mut self.builder, reading, has_events)?;
        let Self { mut builder, tasks, async_slices, flows, scheduler, v8, .. } = self;
        async_slices.add_to(&mut builder);
        v8.add_to(&mut builder);
        scheduler.add_to(&mut builder);
        tasks.finish(&mut builder);
        let flows = flows.link(&mut builder);
        let mut profile = builder.finish();
        flows::add_to(&mut profile, flows);
        unless_empty(profile, "this trace has no events that flamewatch reads")
    }
}
