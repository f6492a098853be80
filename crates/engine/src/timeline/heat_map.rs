//! Weight by second and by offset within the second, where periodic work shows as a pattern.

use std::ops::Range;

use flamewatch_profile::{MetricSource, Samples, Time};
use flamewatch_protocol::HeatMap;

use super::graph::Scale;
use super::skip_rows;
use crate::scope::Scope;

const SECOND: Time = 1_000_000_000;
const MAX_COLUMNS: u32 = 2_000;

/// `found` says by stack whether it counts. A profile too long for a column a second gets longer ones.
pub fn heat_map(scope: &Scope, found: &[bool], columns: u32) -> HeatMap {
    let profile = scope.profile;
    let (Some(range), Some(metric)) =
        (scope.filter.range.clone().or(profile.bounds()), scope.metric)
    else {
        return HeatMap::default();
    };
    let start = range
        .start
        .saturating_sub(range.start.saturating_sub(profile.meta.origin).rem_euclid(SECOND));
    let seconds = range.end.saturating_sub(start).max(0) / SECOND + 1;
    let seconds_per_column = (seconds - 1) / Time::from(columns.clamp(1, MAX_COLUMNS)) + 1;
    let mut map = HeatMap {
        start,
        cell: seconds_per_column * (SECOND / HeatMap::ROWS as Time),
        cells: vec![0.0; ((seconds - 1) / seconds_per_column + 1) as usize * HeatMap::ROWS],
    };
    let scale = Scale::new(profile, metric);
    for &thread in scope.threads.iter().take_while(|_| !scope.is_cancelled()) {
        if profile[metric].source == MetricSource::SliceSelfTime {
            for span in scope.spans(thread) {
                profile.each_self_span(thread, &span, |stack, time, sign| {
                    if found[stack.index()] {
                        spread(
                            &mut map,
                            &time,
                            f64::from(sign) * time.end.saturating_sub(time.start) as f64,
                        );
                    }
                });
            }
            continue;
        }
        if profile[metric].holding().is_some() {
            let held = scope.still_held(thread).into_iter();
            for (taken, held) in held.filter(|(_, held)| found[held.stack.index()]) {
                spread(&mut map, &(taken..taken), scope.value(held.weight));
            }
            continue;
        }
        let samples = &profile[thread].samples;
        for span in scope.spans(thread) {
            add_samples(&mut map, scope, &scale, found, samples, samples.rows_in(&span));
        }
    }
    map
}

/// A cell at a time.
fn add_samples(
    map: &mut HeatMap,
    scope: &Scope,
    scale: &Scale,
    found: &[bool],
    samples: &Samples,
    Range { start: mut row, end }: Range<usize>,
) {
    let (times, Some(metric)) = (samples.times(), scope.metric) else { return };
    let (weights, unit) = (samples.weights(metric), scope.value(1));
    while row < end {
        let cell = times.at(row).saturating_sub(map.start).max(0) / map.cell;
        let next_cell = map.start.saturating_add((cell + 1).saturating_mul(map.cell));
        let next = skip_rows(row + 1..end, |row| times.at(row) < next_cell);
        let mut sum = 0i64;
        samples.stacks().range(row..next).for_each(|stack| {
            let counts = found[stack.index()] && scope.accepts(samples.tags().get(row));
            let weight = if counts { weights.get(row) } else { 0 };
            // Only a wait that outlasts a cell is worth spreading.
            if counts && scale.span(weight) > map.cell {
                let from = times.at(row).saturating_sub(scale.span(weight)).max(map.start);
                spread(map, &(from..times.at(row)), weight as f64 * unit);
            } else {
                sum = sum.saturating_add(weight);
            }
            row += 1;
        });
        let last = map.cells.len() - 1;
        map.cells[(cell as usize).min(last)] += sum as f64 * unit;
    }
}

fn spread(map: &mut HeatMap, time: &Range<Time>, weight: f64) {
    let [from, to] =
        [time.start, time.end].map(|time| time.saturating_sub(map.start) as f64 / map.cell as f64);
    let last = map.cells.len() - 1;
    if from >= to {
        map.cells[(from as usize).min(last)] += weight;
        return;
    }
    for cell in from as usize..=(to as usize).min(last) {
        map.cells[cell] +=
            weight * (to.min(cell as f64 + 1.0) - from.max(cell as f64)) / (to - from);
    }
}
