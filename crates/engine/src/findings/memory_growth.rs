//! A process's resident memory rises all through the recording.

use std::ops::Range;

use flamewatch_profile::{Counter, Metric, Point, StackId, ThreadId, Time};
use flamewatch_protocol::{FindingPanel, FindingView, format};

use super::Found;
use super::evidence::{Evidence, Weights, length, sum};
use super::spike::median;

const COUNTERS: [&str; 2] = ["Memory", "Resident memory"];
const LEAST_GROWTH: f64 = 16.0 * 1024.0 * 1024.0;
/// The points are cut into this many parts, each of which must be above the one before.
const PARTS: usize = 4;
/// Most programs grow while they start, so growth over less time than this is only worth a note.
const LONG: f64 = 60e9;
const NEWEST_SHARE: f64 = 0.1;

struct Growth<'a> {
    counter: &'a Counter,
    bytes_per_second: f64,
    peak: f64,
    time: Range<Time>,
}

pub fn find(evidence: &Evidence) -> Option<Found> {
    let (profile, scope) = (evidence.profile, evidence.scope);
    let is_resident =
        |it: &&Counter| it.unit == Metric::BYTES && COUNTERS.contains(&it.name.as_str());
    let counters = profile.counters.iter().map(|counter| &**counter).filter(is_resident);
    let Growth { counter, bytes_per_second, peak, time } = counters
        .filter_map(|counter| growth(evidence, counter))
        .filter(|it| scope.threads.iter().any(|&id| profile[id].process == it.counter.process))
        .max_by(|a, b| a.bytes_per_second.total_cmp(&b.bytes_per_second))?;
    let subject = format!("grows {}/s", format::bytes(bytes_per_second));
    let name = &profile[counter.process].name;
    let mut threads: Vec<ThreadId> = scope.threads.clone();
    threads.retain(|&id| profile[id].process == counter.process);
    let gained = bytes_per_second * length(&time) / 1e9;
    let (metric, weights) = gains(evidence, &threads, &time, gained).unwrap_or_default();
    let (source, function) = evidence.mostly_in(&weights, "from");
    let view = evidence.view(&threads, function);
    Some(Found {
        kind: "memory-growth",
        importance: if length(&time) >= LONG || function.is_some() { 0.9 } else { 0.29 },
        text: format!("The memory of {name} {subject}, to {}{source}", format::bytes(peak)),
        subject,
        view: match function {
            Some(_) => FindingView { metric: metric.into(), ..view },
            None => FindingView { panel: FindingPanel::Timeline, range: Some(time), ..view },
        },
    })
}

/// What each stack gained, by the first metric that explains half of the growth.
fn gains(
    evidence: &Evidence,
    threads: &[ThreadId],
    time: &Range<Time>,
    gained: f64,
) -> Option<(&'static str, Weights)> {
    let profile = evidence.profile;
    ["leaked", "resident"].into_iter().find_map(|name| {
        let metric = profile.metric_named(name).filter(|&id| profile[id].holding().is_some())?;
        let end = time.end.saturating_add(1);
        // The newest blocks are in use. They have had no time to show that they stay.
        let newest = end.saturating_sub((NEWEST_SHARE * length(time)) as Time)..end;
        let discounted = if name == "leaked" { newest } else { time.start..time.start };
        let [before, after] = [discounted, time.start..end]
            .map(|range| profile.stack_weights(metric, threads, Some(&range)));
        let changes = after.into_iter().zip(before).map(|(new, old)| new.saturating_sub(old));
        let changes = changes.enumerate().map(|(stack, bytes)| (StackId::new(stack), bytes));
        let weights: Weights = changes.filter(|&(_, bytes)| bytes > 0).collect();
        (sum(&weights) >= 0.5 * gained).then_some((name, weights))
    })
}

fn growth<'a>(evidence: &Evidence, counter: &'a Counter) -> Option<Growth<'a>> {
    let span = evidence.span.as_ref()?;
    let is_inside = |point: &&Point| (span.start..=span.end).contains(&point.time);
    let points: Vec<&Point> = counter.points.iter().filter(is_inside).collect();
    let time = points.first()?.time..points.last()?.time;
    if points.len() < 2 * PARTS || length(&time) < 0.5 * length(span) {
        return None;
    }
    // A median is blind to a collector's sawtooth, and to the drop at exit.
    let level = |part: usize| {
        let part = &points[part * points.len() / PARTS..(part + 1) * points.len() / PARTS];
        Some((part[part.len() / 2].time, median(part.iter().map(|point| point.value))?))
    };
    let levels: Vec<(i64, f64)> = (0..PARTS).map(level).collect::<Option<_>>()?;
    let (first, last) = (levels[0], levels[PARTS - 1]);
    let (gained, between) = (last.1 - first.1, length(&(first.0..last.0)));
    let is_steady = levels.windows(2).all(|pair| pair[1].1 - pair[0].1 >= 0.15 * gained);
    (is_steady && gained >= LEAST_GROWTH.max(0.1 * first.1) && between > 0.0).then(|| Growth {
        counter,
        bytes_per_second: 1e9 * gained / between,
        peak: points.iter().map(|point| point.value).fold(0.0, f64::max),
        time,
    })
}
