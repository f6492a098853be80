//! What recordings of perf events have in common: a metric for each event, and perf's troubles.

use flamewatch_profile::{Builder, Metric, MetricId};
use hashbrown::HashMap;

use crate::limits;

/// The event of `perf record --off-cpu`, and its metric. Its periods are nanoseconds asleep.
pub(crate) const OFF_CPU_EVENT: &str = "offcpu-time";
const OFF_CPU: &str = "off-cpu";

/// The kernel's `perf_event_max_stack`, unless someone has changed it.
pub(crate) const DEFAULT_MAX_FRAMES: usize = 127;
/// What `perf record --off-cpu` keeps of a stack, whatever the kernel's limit is.
pub(crate) const OFF_CPU_FRAMES: usize = 32;

pub(crate) const EVENTS: &str = "events";

/// A metric for each event. The kinds of core in a hybrid CPU each have their own copy of an event,
/// and those share a metric.
#[derive(Default)]
pub(crate) struct EventMetrics {
    by_label: HashMap<String, MetricId>,
    /// Each with the label that it was made for.
    metrics: Vec<(MetricId, String)>,
}

impl EventMetrics {
    pub fn is_empty(&self) -> bool {
        self.by_label.is_empty()
    }

    #[inline]
    pub fn known(&self, label: &str) -> Option<MetricId> {
        self.by_label.get(label).copied()
    }

    /// `label` is the event as perf prints it. `None` past the limit on metrics.
    pub fn metric(&mut self, builder: &mut Builder, label: &str, unit: &str) -> Option<MetricId> {
        if let Some(metric) = self.known(label) {
            return Some(metric);
        }
        let metric = match self.metrics.iter().find(|(_, other)| are_copies(label, other)) {
            Some(&(metric, _)) => metric,
            None if has_room(builder, self.metrics.len()) => {
                let numbered = format!("{label} ({})", self.metrics.len());
                let is_free = |name: &&str| builder.profile().metric_named(name).is_none();
                let name = [without_modifiers(label), label].into_iter().find(is_free);
                let metric = builder.metric(name.unwrap_or(&numbered), unit);
                self.metrics.push((metric, label.into()));
                metric
            }
            None => return None,
        };
        Some(*self.by_label.entry_ref(label).or_insert(metric))
    }

    /// Chooses the default metric. perf varies the periods of an event that is no clock, to keep
    /// its rate of samples steady, so a count of its samples would rank functions wrongly.
    pub fn finish(&self, builder: &mut Builder) {
        let default = match self.metrics[..] {
            [] => builder.profile().metric_named(OFF_CPU),
            [(lone, _)] => Some(lone).filter(|&lone| builder.profile()[lone].unit == EVENTS),
            _ => None,
        };
        if let Some(metric) = default {
            builder.meta().default_metric = metric;
        }
        let kinds = self.metrics.len() as u64;
        builder.warn("several_events", if kinds > 1 { kinds } else { 0 }, || {
            "`samples` counts several kinds of event together. Each is also a metric.".into()
        });
    }
}

pub(crate) fn off_cpu_metric(builder: &mut Builder) -> MetricId {
    builder.metric(OFF_CPU, Metric::NANOSECONDS)
}

pub(crate) fn unit(label: &str, has_periods: bool) -> &'static str {
    match without_modifiers(label) {
        _ if !has_periods => Metric::SAMPLES,
        "cpu-clock" | "task-clock" => Metric::NANOSECONDS,
        _ => EVENTS,
    }
}

pub(crate) fn warn_of_no_call_graphs(builder: &mut Builder) {
    builder.warn("no_call_graphs", 1, || {
        "The samples have no call graphs, so no function has callers. Record with `perf record -g`, \
         or with `--call-graph dwarf` for code without frame pointers."
            .into()
    });
}

pub(crate) fn warn_of_cut_chain(builder: &mut Builder) {
    builder.warn("truncated_stacks", 1, || {
        "Call chains that reached perf's limit on frames are under [truncated]. Raise it with \
         `sysctl kernel.perf_event_max_stack`, and record again."
            .into()
    });
}

/// Splits `cpu_core/cycles:Pu/` and `cpu_atom/cycles,period=9/Pu` into `cycles` and the modifiers.
fn hybrid_event(label: &str) -> Option<(&str, &str)> {
    let (core, rest) = label.split_once('/')?;
    let (terms, after) = rest.rsplit_once('/')?;
    let first = terms.split(',').next()?;
    let (name, inside) = first.split_once(':').unwrap_or((first, ""));
    let is_core = ["cpu_", "armv", "apple_"].iter().any(|start| core.starts_with(start));
    // A raw event's number means something else on each kind of core.
    (is_core && !name.is_empty() && !name.contains('='))
        .then_some((name, if inside.is_empty() { after } else { inside }))
}

/// `cycles:u` and `cycles:k` are two events on any CPU.
fn are_copies(first: &str, second: &str) -> bool {
    let Some((first, second)) = hybrid_event(first).zip(hybrid_event(second)) else { return false };
    let levels = [first.1, second.1].map(|flags| ['u', 'k'].map(|level| flags.contains(level)));
    first.0 == second.0 && (levels[0] == levels[1] || levels.contains(&[false; 2]))
}

/// Whether one more kind of event can have a metric. If not, it warns.
fn has_room(builder: &mut Builder, kinds: usize) -> bool {
    let most = limits::METRICS.most;
    let has_room = (kinds as u64) < most;
    builder.warn("too_many_events", (!has_room).into(), || {
        format!("Events after the first {most} kinds count only as `samples`.")
    });
    has_room
}

pub(crate) fn warn_of_lost(builder: &mut Builder, count: u64) {
    builder.warn("lost_events", count, || {
        "perf lost events while recording. Lower its rate (-F) or raise -m.".into()
    });
}

/// `cycles:ppp` and `cycles/period=20/` are `cycles`. `sched:sched_switch` and `cpu/cycles/` stay.
fn without_modifiers(event: &str) -> &str {
    if let Some((name, _)) = hybrid_event(event) {
        return name;
    }
    match (event.split_once('/'), event.rsplit_once(':')) {
        (Some((name, terms)), _) if !name.starts_with("cpu_") && name != "cpu" => {
            if terms.contains('=') && !terms.contains("event=") { name } else { event }
        }
        (None, Some((name, flags))) if flags.chars().all(|c| "ukhIGHpPSDWebR".contains(c)) => name,
        _ => event,
    }
}
