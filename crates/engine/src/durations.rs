//! The histogram of the durations of slices, and what comparing the slow ones with the rest needs.

use flamewatch_profile::Time;
use flamewatch_protocol::{DurationBin, Durations, Filter, Transform};

use crate::scope::Scope;

/// The round numbers that split a factor of ten evenly, in hundredths.
const STEPS: [Time; 10] = [100, 125, 160, 200, 250, 320, 400, 500, 640, 800];
/// With more, a bin takes two steps, or five.
const MOST_BINS: usize = 48;

pub fn durations(scope: &Scope, name: &str) -> Durations {
    let (all, range) = (Transform::WithinSlicesLasting(name.into(), 0..Time::MAX), scope.range());
    let slices = scope.threads.iter().flat_map(|&id| scope.slices_kept_by(&all, id, &range));
    let mut sorted: Vec<Time> = slices.map(|it| it.end.saturating_sub(it.start)).collect();
    sorted.sort_unstable();
    let (Some(&min), Some(&max)) = (sorted.first(), sorted.last()) else {
        return Durations::default();
    };
    let up_to = |limit: Time| sorted.partition_point(|&duration| duration <= limit);
    let bin = |pair: &[Time]| {
        let count = (up_to(pair[1]) - up_to(pair[0])) as u32;
        DurationBin { above: pair[0], up_to: pair[1], count }
    };
    let limits = [1, 2, 5].map(|stride| limits(min, max, stride));
    let limits = limits.iter().find(|it| it.len() <= MOST_BINS + 1).unwrap_or(&limits[2]);
    // The nearest rank, so that each figure is a duration that occurred.
    let [median, p95, p99] = [50, 95, 99].map(|it| sorted[(sorted.len() * it).div_ceil(100) - 1]);
    let bins = limits.windows(2).map(bin).collect();
    let selected = scope.slice_transforms().filter_map(|transform| match transform {
        Transform::WithinSlicesLasting(other, kept) if other == name => {
            Some(sorted.iter().filter(|duration| kept.contains(duration)).count() as u32)
        }
        _ => None,
    });
    Durations { count: sorted.len() as u32, median, p95, p99, max, selected: selected.last(), bins }
}

/// From the last one below `min` to the first that is at least `max`.
fn limits(min: Time, max: Time, stride: usize) -> Vec<Time> {
    let decade = |power| STEPS.iter().step_by(stride).map(move |step| step * 10i64.pow(power));
    let all = Vec::from_iter([-1].into_iter().chain((0..16).flat_map(decade)).chain([Time::MAX]));
    let [first, last] = [min, max].map(|time| all.partition_point(|&limit| limit < time));
    all[first - 1..=last].into()
}

/// Makes the filter keep the slices that are shorter than those that it keeps now.
pub fn select_faster(filter: &mut Filter) {
    let last = filter.transforms.iter_mut().rev().find_map(|transform| match transform {
        Transform::WithinSlicesLasting(_, durations) => Some(durations),
        _ => None,
    });
    last.into_iter().for_each(|durations| *durations = 0..durations.start);
}

/// How many slices the selection by duration keeps. One inside another adds no time, and does not count.
pub fn outermost_count(scope: &Scope) -> usize {
    let is_by_duration = |it: &&Transform| matches!(it, Transform::WithinSlicesLasting(..));
    let Some(transform) = scope.slice_transforms().filter(is_by_duration).last() else { return 0 };
    let count = |&thread| {
        let mut slices = Vec::new();
        for span in scope.spans(thread) {
            slices.extend(
                scope.slices_kept_by(transform, thread, &span).map(|it| (it.start, !it.end)),
            );
        }
        slices.sort_unstable();
        slices.dedup_by(|inner, outer| inner.1 >= outer.1);
        slices.len()
    };
    scope.threads.iter().map(count).sum()
}
