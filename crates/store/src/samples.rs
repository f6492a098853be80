//! A run of one thread's samples, column by column, since like values pack better side by side.

use std::ops::Range;
use std::sync::Arc;

use flamewatch_profile::{MetricId, Profile, Samples, SparseColumn, StackId, TagsId};

use crate::Checked;
use crate::numbers::{Decoder, Encoder};

pub fn put(samples: &Samples, rows: Range<usize>, metric_count: usize, out: &mut Encoder) {
    out.count(rows.start);
    out.count(rows.len());
    samples.times().range(rows.clone()).for_each(|&time| out.time(time));
    samples.stacks().range(rows.clone()).for_each(|stack| out.number(stack.0));
    rows.clone().for_each(|row| out.number(samples.tags().get(row).0));
    let weighs = |metric: &MetricId| match samples.weights(*metric) {
        SparseColumn::Uniform { value, .. } => *value != 0,
        SparseColumn::Varied(_) => true,
    };
    let metrics: Vec<MetricId> = (0..metric_count).map(MetricId::new).filter(weighs).collect();
    out.list(&metrics, |out, &metric| {
        out.number(metric.0);
        rows.clone().for_each(|row| out.signed(samples.weights(metric).get(row)));
    });
}

/// A run follows on from the thread's last sample, or starts its samples afresh.
pub fn take(profile: &mut Profile, thread: usize, from: &mut Decoder) -> Checked<()> {
    let (first, count): (usize, _) = (from.number()?, from.count()?);
    let times = column(count, || from.time())?;
    let stacks = column(count, || from.id(profile.stacks.len()).map(StackId))?;
    let tags = column(count, || from.id(profile.tag_sets.len()).map(TagsId))?;
    let columns = from.list(|from| {
        Ok((MetricId(from.id(profile.metrics.len())?), column(count, || from.signed())?))
    })?;
    if !columns.is_sorted_by(|a, b| a.0 < b.0) {
        return Err("the metrics of samples are out of order");
    }

    let samples = &mut Arc::make_mut(&mut profile.threads[thread]).samples;
    if first == 0 {
        *samples = Samples::default();
    } else if first != samples.len() {
        return Err("samples do not follow on from the last");
    }
    samples.extend(&times, &stacks, &columns, &tags);
    Ok(())
}

fn column<T: Clone + Default>(
    count: usize,
    mut take: impl FnMut() -> Checked<T>,
) -> Checked<Vec<T>> {
    let mut rows = vec![T::default(); count];
    for row in &mut rows {
        *row = take()?;
    }
    Ok(rows)
}
