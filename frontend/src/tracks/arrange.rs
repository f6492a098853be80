//! Orders and folds the tracks, so that the first view spends its rows on where the work is.

use std::collections::HashMap;

use flamewatch_protocol::{ProcessInfo, Summary, ThreadInfo};

use super::activity::{Activity, samples_of};
use super::family::{Family, Siblings};
use super::{BAR, Bar, GRAPH, Graph, Keys, Kind, Layout, Preference, Preferences, Track};

/// Outside traces, a thread with more slice rows than this starts collapsed.
pub(super) const FEW_ROWS: u32 = 4;
/// Among several processes, one with this part of the samples starts with its threads shown.
const PART_TO_SHOW_THREADS: f64 = 0.25;
/// The same for the counters of a process with one thread.
const PART_TO_SHOW_COUNTERS: f64 = 0.75;
/// Deeper tracks are indented no further, which would leave no room for their names.
const MOST_INDENT: u8 = 6;

/// `weights` are by thread id. Only the user hides tracks, but for those that repeat others by CPU.
pub fn arrange(
    summary: &Summary,
    weights: &[f64],
    preferences: &Preferences,
    show_per_cpu: bool,
) -> Layout {
    let is_trace = is_trace(summary);
    let (family, keys) = (&Family::of(summary, is_trace), &Keys::of(summary));
    let mut arranger = Arranger {
        preferences,
        keys,
        family,
        activity: &Activity::of(summary, weights),
        is_trace,
        show_per_cpu,
        namesakes: HashMap::new(),
        pinned: Vec::new(),
        layout: Layout::default(),
    };
    for place in 0..summary.processes.len() {
        *arranger.namesakes.entry(label_of(family, place)).or_default() += 1;
    }
    arranger.add_tree();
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

pub(super) struct Arranger<'a> {
    preferences: &'a Preferences,
    pub keys: &'a Keys,
    family: &'a Family<'a>,
    pub activity: &'a Activity<'a>,
    pub is_trace: bool,
    show_per_cpu: bool,
    /// How many processes have each label.
    namesakes: HashMap<&'a str, usize>,
    pinned: Vec<Track>,
    layout: Layout,
}

impl Arranger<'_> {
    /// A process is followed by its children. A shared track is followed by its members if it is
    /// expanded, and else by the children of all of them.
    fn add_tree(&mut self) {
        let family = self.family;
        let mut waiting = self.tracks_of(&family.roots, 0);
        while let Some((siblings, scope, indent)) = waiting.pop() {
            let (members, shared) = match siblings {
                Siblings::One(place) => {
                    self.add_process(place, indent);
                    (vec![place], None)
                }
                Siblings::Alike(members) => {
                    let name = &family.processes[members[0]].name;
                    let (label, key) =
                        (format!("{name} ×{}", members.len()), format!("{name}\t\t"));
                    let track = Track { program: name.clone(), ..self.in_lanes(&members, label) };
                    (members, Some((key, track)))
                }
                Siblings::Short(members) => {
                    let track =
                        self.in_lanes(&members, format!("{} short processes", members.len()));
                    (members, Some(("\t\t".into(), track)))
                }
                Siblings::Sleeping(members) => {
                    let label = format!("{} sleeping processes", members.len());
                    let titles = members.iter().map(|&it| family.processes[it].title.as_str());
                    let track = self.sleepers(label, titles, &family.threads_of(&members));
                    (members, Some((String::new(), track)))
                }
            };
            let is_open = shared.is_some_and(|(key, track)| {
                self.add(Track { key: format!("{key}#{scope}"), indent, ..track }, Some(true))
            });
            let inner = (indent + 1).min(MOST_INDENT);
            if is_open {
                waiting
                    .extend(members.into_iter().rev().map(|it| (Siblings::One(it), scope, inner)));
            } else {
                waiting.extend(self.tracks_of(&family.children_of(&members), inner));
            }
        }
    }

    /// Bottom to top, each with the first sibling's id, which tells them from their cousins.
    fn tracks_of(&self, siblings: &[usize], indent: u8) -> Vec<(Siblings, u32, u8)> {
        let id = |place: usize| self.family.processes[place].id;
        let is_chosen = |place| self.is_chosen(&self.keys.processes[&id(place)]);
        let tracks = self.family.tracks_of(siblings, self.activity, is_chosen);
        tracks.into_iter().rev().map(|track| (track, id(siblings[0]), indent)).collect()
    }

    /// With too many at once for their bars, it is one summed graph.
    fn in_lanes(&self, members: &[usize], label: String) -> Track {
        let mut track = self.track_of(&self.family.threads_of(members), GRAPH);
        if let Some(lanes) = self.family.lanes(members) {
            track.graphs = lanes.into_iter().map(|bars| self.graph_in(bars)).collect();
        }
        Track { kind: Kind::Group, tooltip: label.clone(), label, ..track }
    }

    fn graph_in(&self, bars: Vec<Bar>) -> Graph {
        let threads = bars.iter().flat_map(|bar| &self.family.processes[bar.process].threads);
        Graph { threads: threads.map(|thread| thread.id).collect(), bars, height: BAR }
    }

    fn add_process(&mut self, place: usize, indent: u8) {
        let (family, process) = (self.family, &self.family.processes[place]);
        let (threads, label) = (family.threads_of(&[place]), label_of(family, place));
        let mut track = match threads[..] {
            [thread] => self.thread_track(process, thread),
            _ => Track {
                key: self.keys.processes[&process.id].clone(),
                label: if label.is_empty() { "Process" } else { label }.into(),
                tooltip: described(label, &[("pid", process.pid)]),
                ..self.track_of(&threads, GRAPH)
            },
        };
        track.indent = indent;
        if family.has_relatives(place) && !threads.is_empty() {
            track.graphs = vec![self.graph_in(vec![family.bar(place)])];
            track.label = label.into();
        }
        if !process.command.is_empty() {
            track.tooltip = format!("{}\n{}", track.tooltip, process.command);
        }
        let has_namesake = self.namesakes[label] > 1 && (threads.len() > 1 || !label.is_empty());
        track.id = process.pid.filter(|_| has_namesake);
        let part = match family.processes.len() {
            1 => 1.0,
            _ if self.is_trace => 1.0,
            _ => self.activity.part_of_samples(samples_of(&threads)),
        };
        match threads[..] {
            [thread] => self.add_single_threaded(track, process, thread, part),
            _ => self.add_with_members(track, process, part),
        }
    }

    /// The process and its thread are one track.
    fn add_single_threaded(
        &mut self,
        mut track: Track,
        process: &ProcessInfo,
        thread: &ThreadInfo,
        part: f64,
    ) {
        // The kernel cuts a thread's name short, and a thread with no name goes by its tid.
        let is_nameless = thread.label == "Thread"
            || thread.tid.is_some_and(|tid| thread.label == format!("Thread {tid}"))
            || process.name.starts_with(&thread.label);
        if track.label == thread.label && !process.name.is_empty() {
            *if is_nameless { &mut track.label } else { &mut track.detail } = process.name.clone();
        }
        let for_counters = (!process.counters.is_empty()).then_some(part < PART_TO_SHOW_COUNTERS);
        let inner = track.indent + 1;
        let is_open = self.add(track, self.collapses(thread).or(for_counters));
        self.add_counters(process, inner, is_open);
    }

    fn add_with_members(&mut self, mut header: Track, process: &ProcessInfo, part: f64) {
        let has_events = |it: &ThreadInfo| it.events > 0 && !self.activity.sleep(&[it]);
        let starts_open = part >= PART_TO_SHOW_THREADS
            || process.threads.is_empty()
            || process.threads.iter().any(has_events);
        let has_bar = header.graphs.iter().any(|graph| !graph.bars.is_empty());
        if !has_bar && !self.preference(&header.key).collapsed.unwrap_or(!starts_open) {
            header.graphs.clear();
            header.note = process.pid.map(|pid| pid.to_string()).unwrap_or_default();
            header.note.retain(|_| header.id.is_none());
        }
        let inner = header.indent + 1;
        let is_open = self.add(header, Some(!starts_open));
        let (shown, pinned) = (self.layout.tracks.len(), self.pinned.len());
        self.add_members(process, inner, is_open);
        // A process whose tracks are all hidden or pinned needs no heading.
        let is_bare = self.layout.tracks[shown..]
            .iter()
            .all(|track| matches!(track.kind, Kind::Counter { .. }));
        if is_open
            && is_bare
            && !has_bar
            && !process.threads.is_empty()
            && (self.pinned.len() == pinned || self.layout.tracks.len() == shown)
        {
            self.layout.tracks.truncate(shown - 1);
        }
    }

    /// The parts that follow from its threads alone.
    pub fn track_of(&self, threads: &[&ThreadInfo], graph_height: f64) -> Track {
        let ids: Vec<u32> = threads.iter().map(|thread| thread.id).collect();
        let graph = Graph { threads: ids.clone(), bars: Vec::new(), height: graph_height };
        Track {
            note: self.activity.share(threads),
            graphs: threads.iter().any(|it| it.samples > 0).then_some(graph).into_iter().collect(),
            per_cpu: !threads.is_empty() && threads.iter().all(|thread| thread.per_cpu),
            threads: ids,
            ..Track::default()
        }
    }

    pub fn preference(&self, key: &str) -> Preference {
        self.preferences.get(key).copied().unwrap_or_default()
    }

    /// The user has hidden, shown or pinned this very track, so it stays out of shared ones.
    pub fn is_chosen(&self, key: &str) -> bool {
        let Preference { hidden, pinned, .. } = self.preference(key);
        hidden.is_some() || pinned
    }

    /// `collapsed` is the default, if it can fold. Returns whether what it holds is shown.
    pub fn add(&mut self, mut track: Track, collapsed: Option<bool>) -> bool {
        let Preference { hidden, collapsed: chosen, pinned } = self.preference(&track.key);
        track.collapsed = collapsed.map(|default| chosen.unwrap_or(default));
        // A process may have been pinned while it had only one thread.
        track.pinned = pinned && track.can_be_pinned();
        track.per_cpu &= hidden.is_none() && !pinned;
        if hidden.unwrap_or(track.per_cpu && !self.show_per_cpu) {
            self.layout.hidden.push(track);
            return false;
        }
        let is_open = track.collapsed == Some(false);
        if track.pinned {
            self.pinned.push(Track { indent: 0, ..track });
        } else {
            self.layout.tracks.push(track);
        }
        is_open
    }
}

/// Relatives mostly run one program, and differ in what it works on.
fn label_of<'a>(family: &Family<'a>, place: usize) -> &'a str {
    let process = &family.processes[place];
    if family.has_relatives(place) { &process.title } else { &process.name }
}

/// Such as `main, tid 8, pid 7`.
pub(super) fn described(name: &str, ids: &[(&str, Option<i64>)]) -> String {
    let ids = ids.iter().filter_map(|&(kind, id)| Some(format!("{kind} {}", id?)));
    let parts = [name.to_owned()].into_iter().filter(|name| !name.is_empty()).chain(ids);
    parts.collect::<Vec<_>>().join(", ")
}
