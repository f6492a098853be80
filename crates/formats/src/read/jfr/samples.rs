//! The metrics of a recording, and the rows that carry them.

use flamewatch_profile::{Builder, Metric, MetricId, StackId, TagsId, ThreadId, Time};

/// A metric's name and unit.
pub(super) type Measure = (&'static str, &'static str);

pub(super) const SAMPLES: Measure = (Metric::SAMPLES, Metric::SAMPLES);
pub(super) const NATIVE_SAMPLES: Measure = ("native_samples", Metric::SAMPLES);
pub(super) const CPU: Measure = ("cpu", Metric::NANOSECONDS);
pub(super) const WALL: Measure = ("wall", Metric::NANOSECONDS);
pub(super) const BLOCKED: Measure = ("blocked", Metric::NANOSECONDS);
pub(super) const ALLOC_SPACE: Measure = ("alloc_space", Metric::BYTES);
pub(super) const SAMPLED_OBJECTS: Measure = ("sampled_objects", "objects");
pub(super) const TLAB_SPACE: Measure = ("tlab_space", Metric::BYTES);
pub(super) const TLAB_OBJECTS: Measure = ("tlab_objects", "objects");
pub(super) const LIVE_SPACE: Measure = ("live_space", Metric::BYTES);
pub(super) const LIVE_OBJECTS: Measure = ("live_objects", "objects");
pub(super) const ALLOCATED: Measure = ("allocated", Metric::BYTES);
pub(super) const ALLOCATIONS: Measure = ("allocations", "allocations");
pub(super) const LEAKED: Measure = ("leaked", Metric::BYTES);
pub(super) const LOCK_WAIT: Measure = ("lock_wait", Metric::NANOSECONDS);
pub(super) const CONTENTIONS: Measure = ("contentions", "contentions");
pub(super) const WAIT: Measure = ("wait", Metric::NANOSECONDS);
pub(super) const IO_WAIT: Measure = ("io_wait", Metric::NANOSECONDS);

/// The default metric is the first of these that the recording has.
pub(super) const BY_INTEREST: [Measure; 11] = [
    SAMPLES,
    CPU,
    WALL,
    ALLOC_SPACE,
    TLAB_SPACE,
    LIVE_SPACE,
    ALLOCATED,
    LOCK_WAIT,
    NATIVE_SAMPLES,
    IO_WAIT,
    WAIT,
];

/// A row that has no weights yet. Its time is the end of what it weighs.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub thread: ThreadId,
    pub time: Time,
    pub stack: StackId,
    pub tags: TagsId,
}

impl Sample {
    /// A metric is added only once something weighs in it.
    pub fn push<const N: usize>(self, builder: &mut Builder, weights: [(Measure, i64); N]) {
        let (mut row, mut length) = ([(MetricId::default(), 0); N], 0);
        for ((name, unit), weight) in weights.into_iter().filter(|&(_, weight)| weight != 0) {
            row[length] = (builder.metric(name, unit), weight);
            length += 1;
        }
        builder.thread(self.thread).samples.push(self.time, self.stack, &row[..length], self.tags);
    }
}
