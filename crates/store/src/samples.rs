//! A run of one thread's samples, column by column, since like values pack better side by side.

use std::ops::Range;
use std::sync::Arc;

use flamewatch_profile::{Held, MetricId, Profile, Samples, SparseColumn, StackId, TagsId};

use crate::Checked;
use crate::numbers::{Decoder, Encoder};

pub fn put(samples: &Samples, rows: Range<usize>, metric_count: usize, out: &mut Encoder) {
    out.count(rows.start);
    out.count(rows.len());
    samples.times().range(rows.clone()).for_each(|time| out.time(time));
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
    if has_ages(samples, rows.clone()) {
        rows.for_each(|row| out.signed(samples.ages().get(row)));
    }
}

pub fn has_ages(samples: &Samples, mut rows: Range<usize>) -> bool {
    let ages = samples.ages();
    !matches!(ages, SparseColumn::Uniform { value: 0, .. }) && rows.any(|row| ages.get(row) != 0)
}

pub fn put_earlier(samples: &Samples, out: &mut Encoder) {
    out.list(samples.earlier(), |out, held| {
        [held.metric.0, held.stack.0, held.tags.0].into_iter().for_each(|id| out.number(id));
        out.signed(held.weight);
    });
}

pub fn take_earlier(profile: &mut Profile, from: &mut Decoder) -> Checked<()> {
    let thread = from.id(profile.threads.len())? as usize;
    let earlier = from.list(|from| {
        Ok(Held {
            metric: MetricId(from.id(profile.metrics.len())?),
            stack: StackId(from.id(profile.stacks.len())?),
            tags: TagsId(from.id(profile.tag_sets.len())?),
            weight: from.signed()?,
        })
    })?;
    Arc::make_mut(&mut profile.threads[thread]).samples.set_earlier(earlier);
    Ok(())
}

/// A run follows on from the thread's last sample, or starts its samples afresh.
pub fn take(
    profile: &mut Profile,
    thread: usize,
    has_ages: bool,
    from: &mut Decoder,
) -> Checked<()> {
    let (first, count): (usize, _) = (from.number()?, from.count()?);
    let times = column(count, || from.time())?;
    let stacks = column(count, || from.id(profile.stacks.len()).map(StackId))?;
    let tags = repetitive(from, count, |from| from.id(profile.tag_sets.len()).map(TagsId))?;
    let columns = from.list(|from| {
        Ok((MetricId(from.id(profile.metrics.len())?), repetitive(from, count, Decoder::signed)?))
    })?;
    if !columns.is_sorted_by(|a, b| a.0 < b.0) {
        return Err("the metrics of samples are out of order");
    }
    let ages = if has_ages { column(count, || from.signed())? } else { vec![0; count] };
    if ages.iter().any(|&age| age < 0) {
        return Err("memory is given back before it was taken");
    }

    let samples = &mut Arc::make_mut(&mut profile.threads[thread]).samples;
    if first == 0 {
        *samples = Samples::default();
    } else if first != samples.len() {
        return Err("samples do not follow on from the last");
    }
    samples.extend(&times, &ages, &stacks, &columns, &tags);
    Ok(())
}

/// For a column whose rows are often all equal. Their bytes then are too.
fn repetitive<'a, T: Clone + Default>(
    from: &mut Decoder<'a>,
    count: usize,
    take: impl Fn(&mut Decoder<'a>) -> Checked<T>,
) -> Checked<Vec<T>> {
    let bytes = from.bytes;
    if let Ok(first) = take(from)
        && let width = bytes.len() - from.bytes.len()
        && let Some((all, rest)) = bytes.split_at_checked(width * count)
        && count > 0
        && all[width..] == all[..all.len() - width]
    {
        from.bytes = rest;
        return Ok(vec![first; count]);
    }
    from.bytes = bytes;
    column(count, || take(from))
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
