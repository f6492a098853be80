//! V8 profiles inside a trace: a `Profile` event, and `ProfileChunk` events with the same id.

use std::collections::BTreeMap;

use flamewatch_profile::{Builder, ProcessId, TagsId, ThreadId, Time};
use hashbrown::HashMap;
use rangemap::RangeInclusiveSet;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::call_tree::{CallTree, Node};
use crate::build::trace::Key;
use crate::input::time;

/// Ids repeat across processes.
#[derive(Default)]
pub(crate) struct EmbeddedProfiles(BTreeMap<(ProcessId, Key), Embedded>);

#[derive(Default)]
struct Embedded {
    /// That of the `Profile` event: chunks come from the sampler's own thread.
    thread: ThreadId,
    start: Option<Time>,
    source: Source,
    metric: Option<OwnMetric>,
    tree: CallTree,
    chunks: Vec<Chunk>,
}

/// Who started a profile. Where several sampled one thread at once, DevTools shows the first of these.
#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Internal,
    Inspector,
    #[default]
    #[serde(other)]
    Other,
}

struct Chunk {
    time: Time,
    samples: Vec<i64>,
    deltas: Vec<f64>,
    weights: Vec<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Args<'a> {
    #[serde(borrow)]
    data: Data<'a>,
}

/// Also the shape of its own `cpuProfile`, which in old traces holds the times too.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Data<'a> {
    #[serde(borrow)]
    cpu_profile: Option<Box<Data<'a>>>,
    start_time: Option<&'a RawValue>,
    source: Source,
    nodes: Vec<Node<'a>>,
    samples: Vec<i64>,
    time_deltas: Vec<f64>,
    /// flamewatch's own export adds these two.
    metric: Option<OwnMetric>,
    weights: Vec<i64>,
}

#[derive(Deserialize)]
struct OwnMetric {
    name: String,
    unit: String,
    decimals: u8,
}

impl EmbeddedProfiles {
    /// `None` if the arguments make no sense.
    pub fn add_event(
        &mut self,
        builder: &mut Builder,
        (thread, key, time): (ThreadId, Key, Time),
        is_chunk: bool,
        args: &str,
    ) -> Option<()> {
        let args = if args.is_empty() { "{}" } else { args };
        let mut data = serde_json::from_str::<Args>(args).ok()?.data;
        let inner = data.cpu_profile.take().unwrap_or_default();
        let profile = self.0.entry((builder.profile()[thread].process, key));
        let profile = profile.or_insert_with(|| Embedded { thread, ..Embedded::default() });
        profile.source = profile.source.min(data.source);
        if !is_chunk {
            let start = data.start_time.or(inner.start_time);
            profile.start = start.and_then(time::from_json_microseconds).or(Some(time));
            (profile.thread, profile.metric) = (thread, data.metric);
        }
        inner.nodes.iter().for_each(|node| profile.tree.add_node(builder, node));
        let deltas = if data.time_deltas.is_empty() { inner.time_deltas } else { data.time_deltas };
        profile.chunks.push(Chunk { time, samples: inner.samples, deltas, weights: data.weights });
        Some(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add_to(self, builder: &mut Builder) {
        let mut profiles = Vec::from_iter(self.0.into_values());
        profiles.sort_by_key(|profile| profile.source);
        let mut sampled = HashMap::<ThreadId, RangeInclusiveSet<Time>>::new();
        for profile in profiles {
            let sampled = sampled.entry(profile.thread).or_default();
            profile.add_to(builder, sampled);
        }
    }
}

impl Embedded {
    /// `sampled` holds the times that other profiles of the thread have covered, and gains this one's.
    fn add_to(mut self, builder: &mut Builder, sampled: &mut RangeInclusiveSet<Time>) {
        self.chunks.retain(|chunk| !chunk.samples.is_empty());
        self.chunks.sort_by_key(|chunk| chunk.time);
        let Some(first) = self.chunks.first() else { return };
        // A chunk is written just after its last sample.
        let before_first =
            || time::add(first.time, time::from_microseconds(-first.deltas.iter().sum::<f64>())?);
        let mut now = self.start.or_else(before_first).unwrap_or(first.time);
        let count = builder.sample_count_metric();
        let own = self.metric.map(|OwnMetric { name, unit, decimals }| {
            let metric = builder.metric(&name, &unit);
            builder.widen_metric(metric, decimals);
            builder.meta().default_metric = metric;
            metric
        });
        let (mut earliest, mut latest, mut repeated) = (Time::MAX, Time::MIN, 0);
        for chunk in self.chunks {
            for (row, &node) in chunk.samples.iter().enumerate() {
                let delta = chunk.deltas.get(row).copied().and_then(time::from_microseconds);
                now = delta.and_then(|delta| time::add(now, delta)).unwrap_or(now);
                (earliest, latest) = (earliest.min(now), latest.max(now));
                if sampled.contains(&now) {
                    repeated += 1;
                    continue;
                }
                let stack = self.tree.stack(builder, node);
                let weight = own.zip(chunk.weights.get(row).copied()).unwrap_or((count, 1));
                let samples = &mut builder.thread(self.thread).samples;
                samples.push(now, stack, &[weight, (count, 1)], TagsId::NONE);
            }
        }
        sampled.insert(earliest..=latest);
        builder.warn("repeated_samples", repeated, || {
            "Several V8 profilers sampled one thread at once. For that time, only the samples of \
             one were kept."
                .into()
        });
    }
}
