//! One thread's samples.

use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;

use crate::{Held, MetricId, Packed, Page, SparseColumn, StackId, TagsId, Time};

/// Parallel columns, in time order once the profile is finished. With no time axis all times are 0.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    times: Packed<Time>,
    stacks: Packed<StackId>,
    tags: SparseColumn<TagsId>,
    /// By metric. A metric with no column here weighs nothing on this thread.
    weights: Vec<SparseColumn<i64>>,
    /// For a row that gives memory back, how long that was held. Otherwise 0.
    ages: SparseColumn<Time>,
    /// Memory that was held before the first row, since a ring or a cut dropped its rows.
    earlier: Arc<[Held]>,
    out_of_order: bool,
    /// What a saved file says that all the rows add up to. See [`Self::summed`].
    totals: Option<Arc<Samples>>,
}

impl Samples {
    /// The columns must be equally long, and the times in order.
    pub fn of_columns(
        times: Packed<Time>,
        stacks: Packed<StackId>,
        tags: SparseColumn<TagsId>,
        weights: Vec<SparseColumn<i64>>,
    ) -> Self {
        let ages = SparseColumn::Uniform { value: 0, len: times.len() };
        Self { times, stacks, tags, weights, ages, ..Self::default() }
    }

    /// A metric that is not in `weights` gets 0.
    #[inline]
    pub fn push(&mut self, time: Time, stack: StackId, weights: &[(MetricId, i64)], tags: TagsId) {
        self.push_aged(time, 0, stack, weights, tags);
    }

    /// For a row that gives back memory which was taken `age` before.
    #[inline]
    pub fn push_aged(
        &mut self,
        time: Time,
        age: Time,
        stack: StackId,
        weights: &[(MetricId, i64)],
        tags: TagsId,
    ) {
        self.totals = None;
        self.ages.push(age);
        weights.iter().for_each(|&(metric, _)| self.make_column(metric));
        for (index, column) in self.weights.iter_mut().enumerate() {
            let given = weights.iter().find(|(metric, _)| metric.index() == index);
            column.push(given.map_or(0, |&(_, weight)| weight));
        }
        self.out_of_order |= self.times.last().is_some_and(|last| last > time);
        self.times.push(time);
        self.stacks.push(stack);
        self.tags.push(tags);
    }

    /// As [`Self::push`] for each row of these columns, which must be equally long.
    pub fn extend(
        &mut self,
        times: &[Time],
        ages: &[Time],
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
        self.totals = None;
        let follows = self.times.last().zip(times.first()).is_none_or(|(last, next)| last <= *next);
        self.out_of_order |= !(follows && times.is_sorted());
        self.times.extend_from_slice(times);
        self.ages.extend_from_slice(ages);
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

    pub fn times(&self) -> &Packed<Time> {
        &self.times
    }

    pub fn stacks(&self) -> &Packed<StackId> {
        &self.stacks
    }

    pub fn tags(&self) -> &SparseColumn<TagsId> {
        &self.tags
    }

    pub fn ages(&self) -> &SparseColumn<Time> {
        &self.ages
    }

    /// When the memory that a row takes or gives back was taken.
    pub fn taken(&self, row: usize) -> Time {
        self.times.at(row).saturating_sub(self.ages.get(row))
    }

    pub fn earlier(&self) -> &[Held] {
        &self.earlier
    }

    pub fn set_earlier(&mut self, earlier: impl IntoIterator<Item = Held>) {
        self.earlier = earlier.into_iter().collect();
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
        let start = self.times.partition_point(|time| time < range.start);
        start..self.times.partition_point(|time| time < range.end).max(start)
    }

    /// Rows with the same sums by stack and tags as `rows`, and with no meaningful times. They are
    /// far fewer if these are all the rows of a saved file.
    pub fn summed(&self, rows: Range<usize>) -> (&Self, Range<usize>) {
        match &self.totals {
            Some(totals) if rows.len() == self.len() => (totals, 0..totals.len()),
            _ => (self, rows),
        }
    }

    /// Whole pages with one row for each stack and set of tags, in order. `None` if they would save
    /// little, or if weights of both signs would cancel.
    pub fn totals(&self) -> Option<Self> {
        const LEAST_SAVING: usize = 3;
        let (metrics, mut places, mut sums) = (self.weights.len(), HashMap::new(), Vec::new());
        for (row, stack) in self.stacks.iter().enumerate() {
            let next = sums.len();
            let place = *places.entry((stack, self.tags.get(row))).or_insert(next);
            sums.resize(next.max(place + metrics), 0i64);
            for (sum, weights) in sums[place..].iter_mut().zip(&self.weights) {
                *sum = sum.checked_add(Some(weights.get(row)).filter(|&weight| weight >= 0)?)?;
            }
            (places.len() <= self.len() / LEAST_SAVING).then_some(())?;
        }
        let (mut places, mut totals) = (Vec::from_iter(places), Self::default());
        places.sort_unstable();
        for &((stack, tags), place) in &places {
            let weights = sums[place..][..metrics].iter().enumerate();
            totals.push(
                0,
                stack,
                &Vec::from_iter(weights.map(|(id, &it)| (MetricId::new(id), it))),
                tags,
            );
        }
        let &((stack, tags), _) = places.last()?;
        while totals.len() % Page::ROWS != 0 {
            totals.push(0, stack, &[], tags);
        }
        Some(totals)
    }

    /// They hold until the rows change.
    pub fn set_totals(&mut self, totals: Self) {
        self.totals = Some(Arc::new(totals));
    }

    /// Reads what is still on the disk.
    pub fn read_pages(&self) {
        self.times.read_pages();
        self.stacks.read_pages();
        self.tags.read_pages();
        self.weights.iter().for_each(SparseColumn::read_pages);
        self.totals.iter().for_each(|totals| totals.read_pages());
    }

    pub fn drop_front(&mut self, count: usize) {
        self.totals = None;
        self.times.drop_front(count);
        self.ages.drop_front(count);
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
        rows.sort_by_key(|&row| self.times.at(row));
        let (mut sorted, mut weights) = (Self::default(), Vec::new());
        for row in rows {
            weights.clear();
            weights.extend(self.weights_of(row));
            let (age, tags) = (self.ages.get(row), self.tags.get(row));
            sorted.push_aged(self.times.at(row), age, self.stacks.at(row), &weights, tags);
        }
        sorted.earlier = self.earlier.clone();
        *self = sorted;
    }

    /// Gives `metric` a weight in each sample, from its weight in `source`.
    pub fn derive(&mut self, metric: MetricId, source: MetricId, weight_of: impl Fn(i64) -> i64) {
        self.totals = None;
        self.make_column(metric.max(source));
        self.weights[metric.index()] = self.weights[source.index()].map(weight_of);
    }

    pub(crate) fn multiply(&mut self, metric: MetricId, factor: i64) {
        self.totals = None;
        if let Some(column) = self.weights.get_mut(metric.index()) {
            *column = column.map(|weight| weight.saturating_mul(factor));
        }
    }
}
