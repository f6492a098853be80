//! OpenJDK's allocation samples. Each weighs what its thread has allocated since the sample before,
//! so a thread's first also weighs all that it allocated before the recording.

use std::collections::BTreeMap;

use flamewatch_profile::{Builder, ThreadId, Time};

use super::samples::{ALLOC_SPACE, SAMPLED_OBJECTS, Sample};

/// By the index of a thread. Events come in any order, so each first sample is held until the end.
#[derive(Default)]
pub(super) struct Allocations(BTreeMap<usize, History>);

#[derive(Default)]
struct History {
    first: Option<(Sample, i64)>,
    /// A time and a weight.
    second: Option<(Time, i64)>,
    /// The earliest time at which the thread's bytes so far are known, and those bytes.
    baseline: Option<(Time, i64)>,
}

impl Allocations {
    pub fn add(&mut self, builder: &mut Builder, sample: Sample, weight: i64) {
        let history = self.0.entry(sample.thread.index()).or_default();
        let Some(first) = &mut history.first else { return history.first = Some((sample, weight)) };
        let (later, weight) = match sample.time < first.0.time {
            true => std::mem::replace(first, (sample, weight)),
            false => (sample, weight),
        };
        keep_earliest(&mut history.second, later.time, weight);
        later.push(builder, [(ALLOC_SPACE, weight), (SAMPLED_OBJECTS, 1)]);
    }

    /// The thread had allocated this many bytes by then.
    pub fn note_total(&mut self, thread: ThreadId, time: Time, bytes: i64) {
        keep_earliest(&mut self.0.entry(thread.index()).or_default().baseline, time, bytes);
    }

    pub fn finish(self, builder: &mut Builder) {
        for History { first, second, baseline } in self.0.into_values() {
            let Some((sample, weight)) = first else { continue };
            let weight = match baseline {
                Some((time, before)) if time <= sample.time && before <= weight => weight - before,
                // The throttle spaces samples evenly, so the next is the best guess.
                _ => weight.min(second.map_or(0, |(_, next)| next)),
            };
            builder.metric(ALLOC_SPACE.0, ALLOC_SPACE.1);
            sample.push(builder, [(ALLOC_SPACE, weight), (SAMPLED_OBJECTS, 1)]);
        }
    }
}

fn keep_earliest(kept: &mut Option<(Time, i64)>, time: Time, bytes: i64) {
    *kept = Some(kept.map_or((time, bytes), |kept| kept.min((time, bytes))));
}
