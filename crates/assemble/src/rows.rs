//! The profile under construction, and its clock.

use flamewatch_profile::{
    Builder, Column, Frame, FrameId, FunctionKind, Metric, MetricId, Profile, StackId, StateSlice,
    TagsId, ThreadId, Time,
};

use crate::{Options, Timing};

/// Every snapshot copies them, and a program can pause itself without end.
const MOST_PAUSES: usize = 10_000;

pub(crate) struct Rows {
    pub builder: Builder,
    /// The time of every sample that is kept, over all threads. No two are equal.
    pub sample_times: Column<Time>,
    pub timing: Timing,
    /// Never goes back, so rows are in order even if an event comes late.
    clock: Time,
    paused: bool,
    /// How many frames the last snapshot had.
    published_frames: usize,
    /// For the fields of [`Weights`], in order. `None` is a metric that this recording lacks.
    metrics: [Option<MetricId>; 5],
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Weights {
    pub samples: i64,
    pub cpu: Time,
    pub blocked: Time,
    pub wall: Time,
    pub events: i64,
}

impl Rows {
    pub fn new(options: &Options) -> Self {
        let mut builder = Builder::default();
        builder.meta().clone_from(&options.meta);
        let (timing, origin) = (options.timing.unwrap_or_default(), options.meta.origin);
        let metrics = [
            (options.is_live(), Metric::SAMPLES, Metric::SAMPLES),
            (options.is_live(), "cpu", Metric::NANOSECONDS),
            (timing.states, "blocked", Metric::NANOSECONDS),
            (timing.states, "wall", Metric::NANOSECONDS),
            (timing.event.is_some(), timing.event.unwrap_or_default(), "events"),
        ]
        .map(|(wanted, name, unit)| wanted.then(|| builder.metric(name, unit)));
        let paused = options.starts_paused;
        builder.paused().extend(paused.then_some(origin..origin));
        let sample_times = Column::default();
        Self { builder, sample_times, timing, clock: origin, paused, published_frames: 0, metrics }
    }

    pub fn now(&self) -> Time {
        self.clock
    }

    pub fn advance(&mut self, time: Time) {
        self.clock = self.clock.max(time);
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    pub fn pause(&mut self) {
        // A sample may have this very time.
        self.clock += 1;
        if self.builder.paused().len() == MOST_PAUSES {
            self.builder.paused().drain(..MOST_PAUSES / 2);
        }
        self.builder.paused().push(self.clock..self.clock);
        self.paused = true;
    }

    pub fn resume(&mut self) {
        self.extend_pause();
        self.paused = false;
    }

    pub fn snapshot(&mut self) -> Profile {
        self.extend_pause();
        self.builder.meta().end = Some(self.clock);
        self.published_frames = self.builder.profile().frames.len();
        self.builder.snapshot()
    }

    /// Readers of snapshots start afresh only if they have seen the old name.
    pub fn rename_frame(&mut self, id: FrameId, frame: Frame) {
        if id.index() < self.published_frames {
            self.builder.rename_frame(id, frame);
        } else {
            self.builder.replace_new_frame(id, frame);
        }
    }

    pub fn push_sample(
        &mut self,
        thread: ThreadId,
        stack: StackId,
        tags: TagsId,
        weights: Weights,
    ) {
        if self.sample_times.last() == Some(&self.clock) {
            self.clock += 1;
        }
        let Weights { samples, cpu, blocked, wall, events } = weights;
        let (mut given, mut count) = ([(MetricId::default(), 0); 5], 0);
        for (metric, weight) in self.metrics.into_iter().zip([samples, cpu, blocked, wall, events])
        {
            if let Some(metric) = metric {
                given[count] = (metric, weight);
                count += 1;
            }
        }
        self.builder.thread(thread).samples.push(self.clock, stack, &given[..count], tags);
        self.sample_times.push(self.clock);
    }

    /// A sample whose stack is one made-up frame.
    pub fn push_label(&mut self, thread: ThreadId, label: (&str, FunctionKind), weights: Weights) {
        let frame = self.builder.named_frame(label.0, label.1, None);
        let stack = self.builder.stack(StackId::ROOT, frame);
        self.push_sample(thread, stack, TagsId::NONE, weights);
    }

    pub fn push_state(&mut self, thread: ThreadId, slice: StateSlice) {
        self.builder.thread(thread).states.push(slice);
    }

    fn extend_pause(&mut self) {
        if let Some(span) = self.builder.paused().last_mut().filter(|_| self.paused) {
            span.end = self.clock;
        }
    }
}
