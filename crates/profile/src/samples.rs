//! One thread's samples.

use std::ops::Range;

use crate::{Column, MetricId, SparseColumn, StackId, TagsId, Time};

/// Parallel columns, in time order once the profile is finished. With no time axis all times are 0.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    times: Column<Time>,
    stacks: Column<StackId>,
    tags: SparseColumn<TagsId>,
    /// By metric. A metric with no column here weighs nothing on this thread.
    weights: Vec<SparseColumn<i64>>,
    out_of_order: bool,
}

impl Samples {
    /// A metric that is not in `weights` gets 0.
    #[inline]
    pub fn push(&mut self, time: Time, stack: StackId, weights: &[(MetricId, i64)], tags: TagsId) {
        weights.iter().for_each(|&(metric, _)| self.make_column(metric));
        for (index, column) in self.weights.iter_mut().enumerate() {
            let given = weights.iter().find(|(metric, _)| metric.index() == index);
            column.push(given.map_or(0, |&(_, weight)| weight));
        }
        self.out_of_order |= self.times.last().is_some_and(|&last| last > time);
        self.times.push(time);
        self.stacks.push(stack);
        self.tags.push(tags);
    }

    /// As [`Self::push`] for each row of these columns, which must be equally long.
    pub fn extend(
        &mut self,
        times: &[Time],
        stacks: &[StackId],
        weights: &[(MetricId, Vec<i64>)],
        tags: &[TagsId],
    ) {
        weights.iter().for_each(|&(metric, _)| self.make_column(metric));
        for (index, column) in self.weights.iter_mut().enumerate() {
            match weights.iter().find(|(metric, _)| metric.index() == index) {
                Some((_, given)) => column.extend_from_slice(given),
                None => times.iter().for_each(|_| column.push(0)),
            }
        }
        let follows = self.times.last().zip(times.first()).is_none_or(|(last, next)| last <= next);
        self.out_of_order |= !(follows && times.is_sorted());
        self.times.extend_from_slice(times);
        self.stacks.extend_from_slice(stacks);
        self.tags.extend_from_slice(tags);
    }

    #[inline]
    fn make_column(&mut self, metric: MetricId) {
        if self.weights.len() <= metric.index() {
            let zeros = SparseColumn::Uniform { value: 0, len: self.len() };
            self.weights.resize(metric.index() + 1, zeros);
        }
    }

    pub fn len(&self) -> usize {
        self.stacks.len()
    }

    pub fn is_empty(&self) -> bool {
        self.stacks.is_empty()
    }

    pub fn times(&self) -> &Column<Time> {
        &self.times
    }

    pub fn stacks(&self) -> &Column<StackId> {
        &self.stacks
    }

    pub fn tags(&self) -> &SparseColumn<TagsId> {
        &self.tags
    }

    pub fn weights(&self, metric: MetricId) -> &SparseColumn<i64> {
        static ZEROS: SparseColumn<i64> = SparseColumn::Uniform { value: 0, len: 0 };
        self.weights.get(metric.index()).unwrap_or(&ZEROS)
    }

    /// The weights of one sample that are not 0.
    pub fn weights_of(&self, row: usize) -> impl Iterator<Item = (MetricId, i64)> {
        let weights = self.weights.iter().map(move |column| column.get(row));
        weights.enumerate().filter(|&(_, w)| w != 0).map(|(metric, w)| (MetricId::new(metric), w))
    }

    /// The rows whose time is in `range`.
    pub fn rows_in(&self, range: &Range<Time>) -> Range<usize> {
        let start = self.times.partition_point(|&time| time < range.start);
        start..self.times.partition_point(|&time| time < range.end).max(start)
    }

    pub fn drop_front(&mut self, count: usize) {
        self.times.drop_front(count);
        self.stacks.drop_front(count);
        self.tags.drop_front(count);
        self.weights.iter_mut().for_each(|column| column.drop_front(count));
    }

    /// Stable, and free if the samples came in order.
    pub fn sort(&mut self) {
        if !self.out_of_order {
            return;
        }
        let mut rows: Vec<usize> = (0..self.len()).collect();
        rows.sort_by_key(|&row| self.times[row]);
        let (mut sorted, mut weights) = (Self::default(), Vec::new());
        for row in rows {
            weights.clear();
            weights.extend(self.weights_of(row));
            sorted.push(self.times[row], self.stacks[row], &weights, self.tags.get(row));
        }
        *self = sorted;
    }

    pub(crate) fn multiply(&mut self, metric: MetricId, factor: i64) {
        if let Some(column) = self.weights.get_mut(metric.index()) {
            *column = column.map(|weight| weight.saturating_mul(factor));
        }
    }
}
