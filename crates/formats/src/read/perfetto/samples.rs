//! Sampled call stacks: those of traced_perf, of Chrome's own sampler, and of any other profiler.

use flamewatch_profile::{Builder, Metric, MetricId, StackId, ThreadId, Time};

use super::callstacks::{Symbols, source_frame};
use super::clocks::{Clocks, MONOTONIC};
use super::profile_schema::{
    CounterDescriptor, PerfSample, StackSample, StreamingProfile, Timebase,
};
use super::schema::text;
use super::sequence::Sequence;
use crate::build::perf_events::{self, EventMetrics};
use crate::build::trace::Trace;
use crate::limits;

/// perf's names for the values of `PerfEvents.Counter`.
const COUNTERS: [&str; 20] = [
    "",
    "cpu-clock",
    "page-faults",
    "task-clock",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branch-instructions",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];

#[derive(Default)]
pub(super) struct Samples {
    pub symbols: Symbols,
    events: EventMetrics,
    /// That of the first sample which said what it measures.
    primary: Option<MetricId>,
}

impl Samples {
    pub fn add_perf_sample(
        &mut self,
        trace: &mut Trace,
        sequence: &mut Sequence,
        time: Option<Time>,
        sample: &PerfSample,
    ) {
        const NOT_IN_SCOPE: i32 = 4;
        trace.lose_events(sample.records_lost);
        let was_stopped = sample.producer_event.as_ref().is_some_and(|it| it.stop_reason != 0);
        warn_of_stop(&mut trace.builder, was_stopped);
        let was_skipped = sample.skip_reason.is_some_and(|reason| reason != NOT_IN_SCOPE);
        trace.builder.warn("skipped_samples", was_skipped.into(), || {
            "The profiler could not unwind some samples, so they were left out.".into()
        });
        let is_reading = sample.timebase_count.is_some()
            && sample.callstack_iid.is_none()
            && sample.skip_reason.is_none();
        let has_counts = is_reading || !sample.follower_counts.is_empty();
        trace.builder.warn("counters_left_out", has_counts.into(), || {
            "The readings of perf counters for each CPU were left out.".into()
        });
        let Some((tid, iid)) = sample.tid.zip(sample.callstack_iid) else { return };
        let Some(time) = time else { return trace.skip_event() };

        let builder = &mut trace.builder;
        let thread = trace.tasks.thread(builder, Some(sample.pid.into()), tid.into());
        let stack = sequence.callstacks.stack(builder, &mut self.symbols, iid);
        builder.sample_count_metric();
        let own = sequence.timebase.as_ref().and_then(|it| self.event_weight(builder, it));
        push(trace, thread, time, stack, own.into_iter().collect());
    }

    /// A sample's count is its CPU's running total, which also grows while processes run that are
    /// not in the trace. So only a fixed period is a weight.
    fn event_weight(
        &mut self,
        builder: &mut Builder,
        timebase: &Timebase,
    ) -> Option<(MetricId, i64)> {
        let counter = COUNTERS.get(timebase.counter as usize).copied().unwrap_or_default();
        let tracepoint = timebase.tracepoint.as_ref().map_or(&[][..], |it| &it.name);
        let names = [&timebase.name, tracepoint, counter.as_bytes()];
        let name = names.into_iter().find(|name| !name.is_empty())?;
        let unit = perf_events::unit(counter, timebase.period.is_some());
        let metric = self.events.metric(builder, &text(name), unit)?;
        Some((metric, weight(timebase.period.unwrap_or(1))))
    }

    /// Its times are steps from the reference time in the description of the sequence's thread.
    pub fn add_streaming_profile(
        &mut self,
        trace: &mut Trace,
        sequence: &mut Sequence,
        clocks: &mut Clocks,
        profile: &StreamingProfile,
    ) {
        for (row, &iid) in profile.callstack_iids.iter().enumerate() {
            let time = profile.delta_microseconds.get(row).and_then(|&step| {
                let nanoseconds = sequence.advance(step)?.checked_mul(1000)?;
                clocks.time(0, MONOTONIC, nanoseconds.try_into().ok()?)
            });
            match sequence.thread.zip(time) {
                Some((thread, time)) => {
                    let stack =
                        sequence.callstacks.stack(&mut trace.builder, &mut self.symbols, iid);
                    push(trace, thread, time, stack, Vec::new());
                }
                None => trace.skip_event(),
            }
        }
    }

    pub fn add_stack_sample(
        &mut self,
        trace: &mut Trace,
        sequence: &mut Sequence,
        time: Option<Time>,
        sample: &StackSample,
    ) {
        let Some(time) = time else { return trace.skip_event() };
        let (builder, tasks) = (&mut trace.builder, &mut trace.tasks);
        let task = sample.task.as_ref().or(sequence.tasks.get(&sample.task_iid));
        let thread = match task.map_or((None, None), |task| (task.pid, task.tid)) {
            (Some(pid), Some(tid)) => tasks.thread(builder, Some(pid.into()), tid.into()),
            (None, Some(tid)) => tasks.by_tid(builder, tid.into()),
            (pid, None) => {
                let process = tasks.process(builder, pid.map(i64::from));
                tasks.track(builder, process, "Samples")
            }
        };
        let stack = match sample.callstack_iid {
            Some(iid) => sequence.callstacks.stack(builder, &mut self.symbols, iid),
            None => {
                let lines = sample.callstack.iter().flat_map(|stack| &stack.root_first);
                lines.fold(StackId::ROOT, |parent, line| {
                    let frame = source_frame(builder, line, None);
                    let frame = builder.frame(frame);
                    builder.stack(parent, frame)
                })
            }
        };
        builder.sample_count_metric();
        let weights = counter_weights(builder, sequence, sample);
        self.primary = self.primary.or(weights.first().map(|&(metric, _)| metric));
        push(trace, thread, time, stack, weights);
    }

    pub fn finish(self, builder: &mut Builder) {
        if let Some(metric) = self.primary.or(builder.profile().metric_named(Metric::SAMPLES)) {
            builder.meta().default_metric = metric;
        }
        self.events.finish(builder);
        self.symbols.name_frames(builder);
    }
}

/// The counter that triggered the sample comes first.
fn counter_weights(
    builder: &mut Builder,
    sequence: &Sequence,
    sample: &StackSample,
) -> Vec<(MetricId, i64)> {
    let (interned, defaults) = (|iid| sequence.counters.get(iid), &sequence.sample_defaults);
    let mut weigh = |counter: Option<&CounterDescriptor>, value: Option<&u64>| {
        let value = value?.saturating_mul(counter?.multiplier.unwrap_or(1));
        Some((counter_metric(builder, counter?)?, weight(value)))
    };
    let counter = sample.counter.as_ref().or(interned(&sample.counter_iid));
    let primary = weigh(counter.or(defaults.counter.as_ref()), sample.weight.as_ref());
    let mut weights = Vec::from_iter(primary);
    for (row, value) in sample.follower_weights.iter().enumerate() {
        let own = sample.followers.get(row).or_else(|| interned(sample.follower_iids.get(row)?));
        weights.extend(weigh(own.or(defaults.followers.get(row)), Some(value)));
    }
    weights
}

fn counter_metric(builder: &mut Builder, counter: &CounterDescriptor) -> Option<MetricId> {
    let unit = match counter.unit {
        1 => Metric::NANOSECONDS.into(),
        4 => Metric::BYTES.into(),
        _ if counter.unit_name.is_empty() => "events".into(),
        _ => text(&counter.unit_name),
    };
    let name = if counter.name.is_empty() { unit.clone() } else { text(&counter.name) };
    let (known, count) = (builder.profile().metric_named(&name), builder.profile().metrics.len());
    let has_room = known.is_some() || limits::METRICS.check(count + 1).is_ok();
    builder.warn("counters_left_out", (!has_room).into(), || {
        "Counters past the limit on metrics were left out.".into()
    });
    has_room.then(|| builder.metric(&name, &unit))
}

fn push(
    trace: &mut Trace,
    thread: ThreadId,
    time: Time,
    stack: StackId,
    mut weights: Vec<(MetricId, i64)>,
) {
    weights.push((trace.builder.sample_count_metric(), 1));
    trace.add_sample(thread, time, stack, &weights);
}

pub(super) fn weight(count: u64) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

pub(super) fn warn_of_stop(builder: &mut Builder, was_stopped: bool) {
    builder.warn("profiler_stopped", was_stopped.into(), || {
        "The profiler gave up on a process before the trace ended, so later samples are missing. \
         Sample less often, or give it a larger buffer."
            .into()
    });
}
