//! Orders, folds and hides the tracks, so that the first view shows where the work is.

use std::collections::HashMap;

use flamewatch_protocol::{ProcessInfo, Summary, ThreadInfo};

use super::{Kind, Layout, Preference, Preferences, Track, keys_of};
use crate::format;

/// With no more threads than this, all are shown.
const FEW_THREADS: usize = 6;
/// Outside traces, a thread with more slice rows than this starts collapsed.
const FEW_ROWS: u32 = 4;
/// A process's counters come before its threads, unless there are more than this.
const FEW_COUNTERS: usize = 4;

/// With `show_idle`, only the user hides tracks.
pub fn arrange(summary: &Summary, preferences: &Preferences, show_idle: bool) -> Layout {
    let threads =
        || summary.processes.iter().flat_map(|process| &process.threads).filter(|t| !t.per_cpu);
    let mut arranger = Arranger {
        preferences,
        is_trace: is_trace(summary),
        hides_idle: !show_idle && threads().count() > FEW_THREADS,
        hides_per_cpu: !show_idle,
        all_samples: threads().map(|thread| thread.busy_samples).sum(),
        most_samples: threads().map(|thread| thread.busy_samples).max().unwrap_or(0),
        most_events: threads().map(|thread| thread.events).max().unwrap_or(0),
        pinned: Vec::new(),
        layout: Layout::default(),
    };
    let is_plain = |process: &ProcessInfo| {
        !process.name.is_empty() && process.threads.iter().all(|t| t.events == 0)
    };
    for alike in groups(summary.processes.iter(), |process| {
        is_plain(process).then_some(process.name.as_str())
    }) {
        arranger.add_processes(&alike, 0);
    }
    let Arranger { pinned, mut layout, .. } = arranger;
    layout.tracks.splice(0..0, pinned);
    for track in &mut layout.tracks {
        track.place(layout.height);
        layout.height += track.height;
    }
    layout
}

/// Most of its threads have slices and no samples, so the slices are what it is opened for.
pub fn is_trace(summary: &Summary) -> bool {
    let count = |counts: fn(&&ThreadInfo) -> bool| {
        summary.processes.iter().flat_map(|process| &process.threads).filter(counts).count()
    };
    count(|thread| thread.samples == 0 && thread.rows != [0; 3])
        > count(|thread| thread.samples > 0)
}

/// The thread to show first, of those in `among`, or of all if that is empty.
pub fn busiest_thread(summary: &Summary, among: &[u32]) -> Option<u32> {
    let threads = summary.processes.iter().flat_map(|process| &process.threads);
    let threads =
        threads.filter(
            |thread| if among.is_empty() { !thread.per_cpu } else { among.contains(&thread.id) },
        );
    threads
        .min_by_key(|thread| std::cmp::Reverse((thread.busy_samples, thread.events)))
        .map(|thread| thread.id)
}

/// In the order of each group's first item. An item with no key is alone.
fn groups<'a, T>(
    items: impl Iterator<Item = &'a T>,
    key: impl Fn(&'a T) -> Option<&'a str>,
) -> Vec<Vec<&'a T>> {
    let (mut groups, mut places) = (Vec::<Vec<&T>>::new(), HashMap::new());
    for item in items {
        let place =
            key(item).map_or(groups.len(), |key| *places.entry(key).or_insert(groups.len()));
        if place == groups.len() {
            groups.push(Vec::new());
        }
        groups[place].push(item);
    }
    groups
}

fn is_pinned(preferences: &Preferences, key: &str) -> bool {
    preferences.get(key).is_some_and(|preference| preference.pinned)
}

fn stem(name: &str) -> &str {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    if stem.len() < name.len() {
        stem.trim_end_matches([' ', '-', '_', '#', '/', ':', '.'])
    } else {
        name
    }
}

struct Arranger<'a> {
    preferences: &'a Preferences,
    is_trace: bool,
    hides_idle: bool,
    hides_per_cpu: bool,
    all_samples: u64,
    most_samples: u64,
    most_events: u64,
    pinned: Vec<Track>,
    layout: Layout,
}

impl Arranger<'_> {
    /// Several processes of one program start as one summed track.
    fn add_processes(&mut self, processes: &[&ProcessInfo], indent: u8) {
        let threads: Vec<&ThreadInfo> =
            processes.iter().flat_map(|process| &process.threads).collect();
        let process = processes[0];
        let name = if process.name.is_empty() { "Process" } else { &process.name };
        let mut header =
            Track { indent, threads: threads.iter().map(|t| t.id).collect(), ..Track::default() };
        if let [_, _, ..] = processes {
            header.key = format!("{name}\t\t");
            header.label = format!("{name} ×{}", processes.len());
            header.tooltip =
                format!("{} named {name}", format::counted(processes.len() as f64, "processes"));
            header.note = self.share(&threads);
            header.idle = self.is_idle(&threads);
            if self.add(header, Some(true)) {
                processes.iter().for_each(|process| self.add_processes(&[process], indent + 1));
            }
            return;
        }
        [_, header.key] = keys_of(&process.name, "");
        header.label = name.into();
        header.note = process.pid.map(|pid| pid.to_string()).unwrap_or_default();
        header.tooltip = process.pid.map_or(name.into(), |pid| format!("{name}, pid {pid}"));
        let is_open = self.add(header, Some(false));
        let (shown, pinned) = (self.layout.tracks.len(), self.pinned.len());
        self.add_members(process, indent + 1, is_open);
        // A process whose tracks are all hidden or pinned needs no heading.
        let is_bare = self.layout.tracks[shown..]
            .iter()
            .all(|track| matches!(track.kind, Kind::Counter { .. }));
        if is_open
            && is_bare
            && !process.threads.is_empty()
            && (self.pinned.len() == pinned || self.layout.tracks.len() == shown)
        {
            self.layout.tracks.truncate(shown - 1);
        }
    }

    fn add_members(&mut self, process: &ProcessInfo, indent: u8, is_open: bool) {
        let key = |name: &str| keys_of(&process.name, name)[0].clone();
        let preferences = self.preferences;
        let is_pinned = |name: &str| is_pinned(preferences, &key(name));
        let counters_lead = process.counters.len() <= FEW_COUNTERS;
        if counters_lead {
            self.add_counters(process, indent, is_open);
        }
        let threads = process.threads.iter().filter(|thread| is_open || is_pinned(&thread.label));
        let can_fold = |thread: &ThreadInfo| {
            thread.events == 0 && thread.samples > 0 && !is_pinned(&thread.label)
        };
        for alike in groups(threads, |thread| can_fold(thread).then(|| stem(&thread.label))) {
            let name = stem(&alike[0].label);
            let group = Track {
                key: key(&format!("{name}\t")),
                kind: Kind::Group,
                label: format!("{name} ×{}", alike.len()),
                note: self.share(&alike),
                tooltip: format!("{} threads named {name}, summed", alike.len()),
                indent,
                threads: alike.iter().map(|thread| thread.id).collect(),
                idle: self.is_idle(&alike),
                ..Track::default()
            };
            if let [thread] = alike[..] {
                self.add_thread(process, thread, indent, group.idle);
            } else if self.add(group, Some(true)) {
                alike.iter().for_each(|thread| self.add_thread(process, thread, indent + 1, false));
            }
        }
        if !counters_lead {
            self.add_counters(process, indent, is_open);
        }
    }

    fn add_counters(&mut self, process: &ProcessInfo, indent: u8, is_open: bool) {
        let key = |name: &str| keys_of(&process.name, name)[0].clone();
        let preferences = self.preferences;
        for counter in process
            .counters
            .iter()
            .filter(|counter| is_open || is_pinned(preferences, &key(&counter.name)))
        {
            let track = Track {
                key: key(&counter.name),
                kind: Kind::Counter { id: counter.id, unit: counter.unit.clone() },
                label: counter.name.clone(),
                tooltip: format!("{}, a counter of {}", counter.name, process.name),
                indent,
                ..Track::default()
            };
            self.add(track, None);
        }
    }

    fn add_thread(&mut self, process: &ProcessInfo, thread: &ThreadInfo, indent: u8, idle: bool) {
        let ids = [("tid", thread.tid), ("pid", process.pid)]
            .map(|(kind, id)| Some(format!("{kind} {}", id?)));
        let parts = [Some(thread.label.clone())].into_iter().chain(ids).flatten();
        let rows: u32 = thread.rows.iter().sum();
        let track = Track {
            key: keys_of(&process.name, &thread.label)[0].clone(),
            kind: Kind::Thread {
                graph: thread.samples > 0,
                states: thread.has_states,
                markers: thread.has_markers,
                rows: thread.rows,
            },
            label: thread.label.clone(),
            note: self.share(&[thread]),
            tooltip: parts.collect::<Vec<_>>().join(", "),
            indent,
            threads: vec![thread.id],
            idle,
            ..Track::default()
        };
        self.add(track, (rows > 1).then_some(!self.is_trace && rows > FEW_ROWS));
    }

    /// `collapsed` is the default, if it can fold. Returns whether what it holds is shown.
    fn add(&mut self, mut track: Track, collapsed: Option<bool>) -> bool {
        let Preference { hidden, collapsed: chosen, pinned } =
            self.preferences.get(&track.key).copied().unwrap_or_default();
        track.collapsed = collapsed.map(|default| chosen.unwrap_or(default));
        track.pinned = pinned;
        track.idle &= hidden.is_none() && !pinned;
        if hidden.unwrap_or(track.idle) {
            self.layout.hidden.push(track);
            return false;
        }
        let is_open = track.collapsed == Some(false);
        if pinned {
            self.pinned.push(Track { indent: 0, ..track });
        } else {
            self.layout.tracks.push(track);
        }
        is_open
    }

    /// Under 1% of the busiest thread's samples, and few slices and markers.
    fn is_idle(&self, threads: &[&ThreadInfo]) -> bool {
        if threads.iter().any(|thread| thread.per_cpu) {
            return self.hides_per_cpu;
        }
        let samples: u64 = threads.iter().map(|thread| thread.busy_samples).sum();
        let events: u64 = threads.iter().map(|thread| thread.events).sum();
        let has_few_events =
            events == 0 || (threads[0].samples > 0 && events * 20 < self.most_events);
        self.hides_idle && samples * 100 < self.most_samples && has_few_events
    }

    fn share(&self, threads: &[&ThreadInfo]) -> String {
        let samples: u64 = threads.iter().map(|thread| thread.busy_samples).sum();
        let is_sampled = self.all_samples > 0 && threads.iter().any(|thread| thread.samples > 0);
        if is_sampled {
            format!("{:.0}%", 100.0 * samples as f64 / self.all_samples as f64)
        } else {
            String::new()
        }
    }
}
