//! Sums a metric by stack.

use std::ops::Range;

use crate::*;

impl Profile {
    /// The self weight of each stack, indexed by [`StackId`]. `None` means the whole time.
    pub fn stack_weights(
        &self,
        metric: MetricId,
        threads: &[ThreadId],
        range: Option<&Range<Time>>,
    ) -> Vec<i64> {
        let mut weights = vec![0i64; self.stacks.len()];
        self.each_weight_of(metric, threads, range, |_, stack, weight| {
            let sum = &mut weights[stack.index()];
            *sum = sum.saturating_add(weight);
        });
        if self[metric].source == MetricSource::SliceSelfTime {
            // Children that overlap each other can outlast their parent.
            weights.iter_mut().for_each(|weight| *weight = (*weight).max(0));
        }
        weights
    }

    /// The largest sum of a metric's sample weights, taken without their signs.
    pub fn heaviest_sum(&self) -> u128 {
        let size = |weight: i64| u128::from(weight.unsigned_abs());
        let of_thread =
            |samples: &Samples, metric| match samples.summed(0..samples.len()).0.weights(metric) {
                SparseColumn::Uniform { value, len } => size(*value) * *len as u128,
                SparseColumn::Varied(weights) => weights.iter().map(size).sum(),
            };
        let sum = |metric| self.threads.iter().map(|it| of_thread(&it.samples, metric)).sum();
        (0..self.metrics.len()).map(MetricId::new).map(sum).max().unwrap_or(0)
    }

    /// As [`Self::each_weight`], for threads that share one peak of memory.
    pub fn each_weight_of(
        &self,
        metric: MetricId,
        threads: &[ThreadId],
        range: Option<&Range<Time>>,
        mut add: impl FnMut(ThreadId, StackId, i64),
    ) {
        let range = range.filter(|_| self.meta.timed).unwrap_or(&(Time::MIN..Time::MAX));
        let window = self.memory_window(metric, threads, range);
        for &id in threads {
            match self[metric].holding() {
                Some(_) => {
                    self.each_held(metric, id, &window, |_, it| add(id, it.stack, it.weight))
                }
                None => self.each_weight(metric, id, Some(range), |stack, it| add(id, stack, it)),
            }
        }
    }

    /// Calls `add` with terms whose sum by stack is that stack's self weight.
    pub fn each_weight(
        &self,
        metric: MetricId,
        thread: ThreadId,
        range: Option<&Range<Time>>,
        mut add: impl FnMut(StackId, i64),
    ) {
        let range = range.filter(|_| self.meta.timed).unwrap_or(&(Time::MIN..Time::MAX));
        if self[metric].source == MetricSource::SliceSelfTime {
            return self.each_self_span(thread, range, |stack, time, sign| {
                add(stack, i64::from(sign) * time.end.saturating_sub(time.start));
            });
        }
        if self[metric].holding().is_some() {
            let window = self.memory_window(metric, &[thread], range);
            return self.each_held(metric, thread, &window, |_, held| add(held.stack, held.weight));
        }
        let samples = &self[thread].samples;
        let (samples, rows) = samples.summed(samples.rows_in(range));
        let stacks = samples.stacks().range(rows.clone());
        match samples.weights(metric) {
            SparseColumn::Uniform { value: 0, .. } => {}
            SparseColumn::Uniform { value, .. } => stacks.for_each(|stack| add(stack, *value)),
            SparseColumn::Varied(weights) => {
                stacks.zip(weights.range(rows)).for_each(|(stack, weight)| add(stack, weight));
            }
        }
    }

    /// Each slice's time in the range, once for its own stack with the sign 1, and once for its
    /// parent's with the sign -1.
    pub fn each_self_span(
        &self,
        thread: ThreadId,
        range: &Range<Time>,
        mut add: impl FnMut(StackId, Range<Time>, i8),
    ) {
        let thread = &self[thread];
        // Kernel slices lie within user slices, so counting both would count their time twice.
        let lane = if thread.rows(Lane::User).is_empty() { Lane::Kernel } else { Lane::User };
        for row in thread.rows(lane) {
            let slices = row.range(Slice::first_in(row, range)..row.len());
            slices.take_while(|slice| slice.start < range.end).for_each(|slice| {
                let time = slice.start.max(range.start)..slice.end.min(range.end);
                add(slice.stack, time.clone(), 1);
                let parent = self[slice.stack].parent;
                if parent != StackId::ROOT {
                    add(parent, time, -1);
                }
            });
        }
    }
}

impl Slice {
    /// The slices of a row that start in `range` or reach into it.
    pub fn rows_in(row: &Column<Self>, range: &Range<Time>) -> Range<usize> {
        let first = Self::first_in(row, range);
        first..row.partition_point(|slice| slice.start < range.end).max(first)
    }

    fn first_in(row: &Column<Self>, range: &Range<Time>) -> usize {
        row.partition_point(|slice| slice.end <= range.start && slice.start < range.start)
    }
}
