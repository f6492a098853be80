//! What the exports with a time axis share.

use flamewatch_profile::{Column, MetricId, Profile, Slice, StackId, Thread, Time};

#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub time: Time,
    pub stack: StackId,
    pub weight: i64,
    /// In the thread's own table.
    pub row: usize,
}

/// Those that have weight. With no time axis they are a millisecond apart, as viewers need times.
pub(super) fn samples<'a>(
    profile: &'a Profile,
    thread: &'a Thread,
    metric: MetricId,
) -> impl Iterator<Item = Sample> + 'a {
    let weights = thread.samples.weights(metric);
    let rows = thread.samples.times().iter().zip(thread.samples.stacks().iter()).enumerate();
    let all = rows.map(move |(row, (time, stack))| {
        let time = if profile.meta.timed { time } else { row as Time * 1_000_000 };
        Sample { time, stack, weight: weights.get(row), row }
    });
    all.filter(|sample| sample.weight != 0)
}

/// The row and the position of the slice that holds this one, which is in the row after `above`.
pub(super) fn parent_of(
    profile: &Profile,
    above: &[Column<Slice>],
    slice: &Slice,
) -> Option<(usize, usize)> {
    let parent = Some(profile[slice.stack].parent).filter(|&parent| parent != StackId::ROOT)?;
    above.iter().enumerate().rev().find_map(|(depth, row)| {
        // Where two touch, a slice with no length could be in either.
        let after = row.partition_point(|other| other.start <= slice.start);
        let holds = |&index: &usize| row[index].stack == parent && row[index].end >= slice.end;
        Some((depth, (after.saturating_sub(2)..after).rev().find(holds)?))
    })
}
