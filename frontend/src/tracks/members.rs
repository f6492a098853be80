//! The tracks within a process: its counters and its threads.

use std::collections::HashMap;

use flamewatch_protocol::{ProcessInfo, ThreadInfo};

use super::activity::keeps_waking;
use super::arrange::{Arranger, FEW_ROWS, described};
use super::{BAR, GRAPH, Kind, LOW_GRAPH, Track, groups};
use crate::format;

/// A process's counters come before its threads, unless there are more than this.
const FEW_COUNTERS: usize = 4;
/// Up to this many kinds of thread that sleep but keep waking have a low track each.
const FEW_WAKING: usize = 3;
/// How many names the track of the sleepers lists.
const LISTED_NAMES: usize = 30;

impl Arranger<'_> {
    /// Of a collapsed process, only the pinned tracks are added.
    pub fn add_members(&mut self, process: &ProcessInfo, indent: u8, is_open: bool) {
        let counters_lead = process.counters.len() <= FEW_COUNTERS;
        if counters_lead {
            self.add_counters(process, indent, is_open);
        }
        self.add_threads(process, indent, is_open);
        if !counters_lead {
            self.add_counters(process, indent, is_open);
        }
    }

    pub fn add_counters(&mut self, process: &ProcessInfo, indent: u8, is_open: bool) {
        let named = |name| process.counters.iter().find(|it| it.name == name && it.unit == "bytes");
        let pair = named("Memory").zip(named("Heap")).map(|(memory, heap)| (memory.id, heap.id));
        for counter in process.counters.iter().filter(|it| pair.is_none_or(|pair| pair.1 != it.id))
        {
            let heap = pair.filter(|pair| pair.0 == counter.id).map(|pair| pair.1);
            let key = self.keys.counters[&counter.id].clone();
            if !is_open && !self.preference(&key).pinned {
                continue;
            }
            let track = Track {
                key,
                kind: Kind::Counter { id: counter.id, unit: counter.unit.clone(), heap },
                label: counter.name.clone(),
                note: format::amount(counter.last_value, &counter.unit),
                tooltip: format!(
                    "{}, a counter of {}, and its last value",
                    counter.name, process.name
                ),
                indent,
                ..Track::default()
            };
            self.add(track, None);
        }
    }

    /// Threads named alike are summed, and those that sleep share the last track.
    fn add_threads(&mut self, process: &ProcessInfo, indent: u8, is_open: bool) {
        let keys = self.keys;
        let is_chosen = |thread: &ThreadInfo| self.is_chosen(&keys.threads[&thread.id]);
        // Threads inherit the main one's name, but seldom its job.
        let is_main = |it: &ThreadInfo| it.tid.is_some() && it.tid == process.pid;
        let is_plain =
            |it: &ThreadInfo| it.events == 0 && it.samples > 0 && !is_chosen(it) && !is_main(it);
        let threads = process.threads.iter();
        let threads = threads.filter(|it| is_open || self.preference(&keys.threads[&it.id]).pinned);
        let alike = groups(threads, |&thread| is_plain(thread).then(|| stem(&thread.label)));

        let sleeps = |alike: &[&ThreadInfo]| self.activity.sleep(alike) && !is_chosen(alike[0]);
        let wakes = |alike: &[&ThreadInfo]| alike.iter().any(|thread| keeps_waking(thread));
        let shows_waking = alike.iter().filter(|it| sleeps(it) && wakes(it)).count() <= FEW_WAKING;
        let shares = |alike: &[&ThreadInfo]| sleeps(alike) && !(shows_waking && wakes(alike));
        let is_worth_it = alike.iter().filter(|alike| shares(alike)).count() > 1;
        let (sleeping, others): (Vec<_>, Vec<_>) =
            alike.into_iter().partition(|alike| is_worth_it && shares(alike));

        let mut namesakes = HashMap::<&str, usize>::new();
        process.threads.iter().for_each(|it| *namesakes.entry(&it.label).or_default() += 1);
        others.iter().for_each(|alike| self.add_alike(process, alike, &namesakes, indent));
        if sleeping.is_empty() {
            return;
        }
        let names: Vec<String> = sleeping.iter().map(|alike| label_of(alike)).collect();
        let threads = sleeping.concat();
        let label = format!("{} sleeping threads", threads.len());
        let track = self.sleepers(label, names.iter().map(String::as_str), &threads);
        let key = format!("{}\t\t\t", keys.processes[&process.id]);
        if self.add(Track { key, indent, ..track }, Some(true)) {
            sleeping
                .iter()
                .for_each(|alike| self.add_alike(process, alike, &namesakes, indent + 1));
        }
    }

    fn add_alike(
        &mut self,
        process: &ProcessInfo,
        alike: &[&ThreadInfo],
        namesakes: &HashMap<&str, usize>,
        mut indent: u8,
    ) {
        if alike.len() > 1 {
            let name = stem(&alike[0].label);
            let group = Track {
                key: format!("{}\t{name}\t", self.keys.processes[&process.id]),
                kind: Kind::Group,
                label: label_of(alike),
                tooltip: format!("{} threads named {name}, summed", alike.len()),
                indent,
                ..self.track_of(alike, self.graph_height(alike))
            };
            if !self.add(group, Some(true)) {
                return;
            }
            indent += 1;
        }
        for thread in alike {
            let id = thread.tid.filter(|_| namesakes[thread.label.as_str()] > 1);
            let track = Track { id, indent, ..self.thread_track(process, thread) };
            self.add(track, self.collapses(thread));
        }
    }

    pub fn thread_track(&self, process: &ProcessInfo, thread: &ThreadInfo) -> Track {
        let (states, markers) = (thread.states > 0, thread.has_markers);
        Track {
            key: self.keys.threads[&thread.id].clone(),
            kind: Kind::Thread { states, markers, rows: thread.rows },
            label: thread.label.clone(),
            tooltip: described(&thread.label, &[("tid", thread.tid), ("pid", process.pid)]),
            ..self.track_of(&[thread], self.graph_height(&[thread]))
        }
    }

    /// The track that sleeping threads or processes share.
    pub fn sleepers<'b>(
        &self,
        label: String,
        names: impl ExactSizeIterator<Item = &'b str>,
        threads: &[&ThreadInfo],
    ) -> Track {
        let more = (names.len() > LISTED_NAMES).then_some("…");
        let names = Vec::from_iter(names.take(LISTED_NAMES).chain(more)).join(", ");
        Track {
            kind: Kind::Group,
            label,
            tooltip: names.clone(),
            caption: names,
            ..self.track_of(threads, BAR)
        }
    }

    /// Whether its slices start collapsed, if they can fold.
    pub fn collapses(&self, thread: &ThreadInfo) -> Option<bool> {
        let rows: u32 = thread.rows.iter().sum();
        (rows > 1).then_some(!self.is_trace && rows > FEW_ROWS)
    }

    fn graph_height(&self, threads: &[&ThreadInfo]) -> f64 {
        if self.activity.sleep(threads) { LOW_GRAPH } else { GRAPH }
    }
}

fn label_of(alike: &[&ThreadInfo]) -> String {
    match alike {
        [thread] => thread.label.clone(),
        _ => format!("{} ×{}", stem(&alike[0].label), alike.len()),
    }
}

fn stem(name: &str) -> &str {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    if stem.len() < name.len() {
        stem.trim_end_matches([' ', '-', '_', '#', '/', ':', '.'])
    } else {
        name
    }
}
