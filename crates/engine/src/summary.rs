//! What a profile holds, for the parts of the page that no selection changes.

use std::collections::BTreeSet;

use flamewatch_profile::*;
use flamewatch_protocol::*;
use hashbrown::HashMap;

use crate::command_line;
use crate::timeline::sums::BlockSums;
use flamewatch_profile::Lane;

pub fn summary(
    profile: &Profile,
    classifier: &Classifier,
    sums: &mut BlockSums,
    warnings: Vec<WarningInfo>,
) -> Summary {
    let meta = &profile.meta;
    let mut metrics: Vec<MetricInfo> = profile
        .metrics
        .iter()
        .map(|m| MetricInfo { name: m.name.clone(), unit: m.unit.clone() })
        .collect();
    if let Some(up_to_default) = metrics.get_mut(..=meta.default_metric.index()) {
        up_to_default.rotate_right(1);
    }
    let categories = (0..profile.categories.count() as u16).map(CategoryId).map(|id| {
        let (label, color) = (profile.categories.label(id), profile.categories.color(id));
        CategoryInfo { label: label.into(), rgb: palette::shades(color, label) }
    });
    let named = [("Program", &meta.product), ("Format", &meta.format)];
    let named = named
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(k, v)| (k.into(), v.clone()));
    let has_both = |thread: &Thread| {
        !thread.rows(Lane::Kernel).is_empty() && !thread.rows(Lane::User).is_empty()
    };
    Summary {
        facts: named.chain(meta.facts.iter().cloned()).collect(),
        bounds: profile.bounds(),
        origin: meta.origin,
        interval: meta.interval,
        paused: profile.paused.clone(),
        metrics,
        categories: categories.collect(),
        processes: processes(profile, classifier, sums),
        tags: tags(profile),
        estimate: profile.meta.estimate.clone(),
        shows_idle: meta.fact(Meta::IDLE_SHOWN.0).is_some(),
        can_merge_kernel: profile.threads.iter().any(|thread| has_both(thread)),
        warnings,
    }
}

fn tags(profile: &Profile) -> Vec<TagInfo> {
    const LISTED: usize = 100;
    let info = |key: StringId| {
        let mut values = BTreeSet::new();
        for tag in profile.tag_sets.iter().flat_map(|set| set.iter()).filter(|tag| tag.key == key) {
            if values.insert(&profile[tag.value]) && values.len() == LISTED {
                break;
            }
        }
        TagInfo { key: profile[key].into(), values: values.into_iter().map(String::from).collect() }
    };
    crate::scope::tag_keys(profile).into_iter().take(LISTED).map(info).collect()
}

fn processes(profile: &Profile, classifier: &Classifier, sums: &mut BlockSums) -> Vec<ProcessInfo> {
    let mut list = ProcessList { profile, infos: Vec::new(), places: HashMap::new() };
    let counted = profile.metric_named(Metric::SAMPLES);
    let is_busy = |pair| !profile.categories.is_idle(profile.categories.category(pair));
    for id in profile.listed_threads() {
        let thread = &profile[id];
        let busy = counted.map(|metric| {
            profile[metric].value(sums.weight(profile, classifier, id, metric, is_busy))
        });
        let slices: usize = Lane::ALL.iter().map(|&lane| thread.slice_count(lane)).sum();
        list.info(thread.process).threads.push(ThreadInfo {
            id: id.0,
            tid: thread.tid,
            label: thread.label(),
            samples: thread.samples.len() as u64,
            busy_samples: busy.map_or(thread.samples.len() as u64, |weight| weight.ceil() as u64),
            per_cpu: thread.per_cpu,
            rows: Lane::ALL.map(|lane| thread.rows(lane).len() as u32),
            events: (slices + thread.markers.len()) as u64,
            has_markers: !thread.markers.is_empty(),
            states: recent_states(thread),
            bounds: thread.bounds().unwrap_or_default(),
        });
    }
    for (id, counter) in (0..).zip(&profile.counters) {
        let Some(last_value) = counter.points.last().map(|point| point.value) else { continue };
        let (name, unit) = (counter.name.clone(), counter.unit.clone());
        list.info(counter.process).counters.push(CounterInfo { id, name, unit, last_value });
    }
    find_parents(profile, &mut list.infos);
    list.infos
}

/// Pids are reused, so a parent is the last process with its pid that came before the child.
fn find_parents(profile: &Profile, infos: &mut [ProcessInfo]) {
    let known: BTreeSet<(i64, u32)> =
        infos.iter().filter_map(|info| Some((info.pid?, info.id))).collect();
    for info in infos {
        let Some(pid) = profile[ProcessId(info.id)].parent_pid else { continue };
        info.parent = known.range((pid, 0)..(pid, info.id)).next_back().map(|&(_, id)| id);
    }
}

/// Processes in the order of their first use.
struct ProcessList<'a> {
    profile: &'a Profile,
    infos: Vec<ProcessInfo>,
    places: HashMap<ProcessId, usize>,
}

impl ProcessList<'_> {
    fn info(&mut self, id: ProcessId) -> &mut ProcessInfo {
        let place = *self.places.entry(id).or_insert_with(|| {
            let process = &self.profile[id];
            self.infos.push(ProcessInfo {
                id: id.0,
                pid: process.pid,
                name: process.name.clone(),
                title: command_line::title(process),
                command: command_line::start(process),
                ..ProcessInfo::default()
            });
            self.infos.len() - 1
        });
        &mut self.infos[place]
    }
}

/// A recorder cuts a long wait into a slice for each snapshot, and those are still one state.
fn recent_states(thread: &Thread) -> u64 {
    const RECENT: usize = 1000;
    let end = thread.states.len();
    let slices = || thread.states.range(end.saturating_sub(RECENT)..end);
    let changes = slices().zip(slices().skip(1)).filter(|(a, b)| a.state != b.state).count();
    (end.min(1) + changes) as u64
}
