//! Each thread's weight by category, summed in blocks, so that a range touches few samples.

use std::ops::Range;

use flamewatch_profile::*;
use hashbrown::HashMap;

/// Samples in a block of each level: powers of two.
const SIZES: [usize; 3] = [128, 1024, 8192];

type Sums = Vec<(PairId, i64)>;

/// For one way to give stacks their categories.
#[derive(Default)]
pub struct BlockSums(HashMap<(ThreadId, MetricId), Blocks>);

#[derive(Default)]
struct Blocks {
    /// Where the first block starts, counted from the thread's first sample ever.
    origin: usize,
    /// Each sample's category from there on, since looking it up by stack is a cache miss.
    pairs: SparseColumn<Option<PairId>>,
    levels: [Level; SIZES.len()],
}

#[derive(Default)]
struct Level {
    /// Where each block's sums end.
    ends: Vec<usize>,
    sums: Sums,
}

/// A thread's samples with their blocks.
pub struct Summed<'a> {
    pub samples: &'a Samples,
    pub weights: &'a SparseColumn<i64>,
    blocks: &'a Blocks,
    /// How many samples since the blocks' origin a ring has dropped.
    gone: usize,
}

impl BlockSums {
    /// Samples for which `pair_of` gives `None` are left out.
    pub fn of<'a>(
        &'a mut self,
        profile: &'a Profile,
        thread: ThreadId,
        metric: MetricId,
        pair_of: impl Fn(StackId) -> Option<PairId>,
    ) -> Summed<'a> {
        let (samples, blocks) =
            (&profile[thread].samples, self.0.entry((thread, metric)).or_default());
        let (weights, dropped) = (samples.weights(metric), samples.stacks().dropped());
        // A ring leaves blocks behind. They go once they outnumber the rest.
        let summed = blocks.levels[0].ends.len() * SIZES[0];
        if dropped.checked_sub(blocks.origin).is_none_or(|gone| gone > summed / 2) {
            *blocks = Blocks { origin: dropped, ..Blocks::default() };
        }
        let (gone, mut sums) = (dropped - blocks.origin, Sums::new());
        let mut pairs = Vec::new();
        samples.stacks().each_run(blocks.pairs.len() - gone..samples.len(), |stacks| {
            pairs.clear();
            pairs.extend(stacks.iter().map(|&stack| pair_of(stack)));
            blocks.pairs.extend_from_slice(&pairs);
        });
        for (level, size) in SIZES.into_iter().enumerate() {
            for block in blocks.levels[level].ends.len()..(gone + samples.len()) / size {
                match level.checked_sub(1) {
                    None => {
                        let rows = block * size..(block + 1) * size;
                        add_samples(&blocks.pairs, weights, rows, gone, &mut sums);
                    }
                    Some(below) => {
                        let count = size / SIZES[below];
                        blocks.levels[below].add_up(block * count..(block + 1) * count, &mut sums);
                    }
                }
                let level = &mut blocks.levels[level];
                level.sums.append(&mut sums);
                level.ends.push(level.sums.len());
            }
        }
        Summed { samples, weights, blocks, gone }
    }

    /// The weight of a thread's samples in the categories that count.
    pub fn weight(
        &mut self,
        profile: &Profile,
        classifier: &Classifier,
        thread: ThreadId,
        metric: MetricId,
        counts: impl Fn(PairId) -> bool,
    ) -> i64 {
        let (samples, mut sums) = (&profile[thread].samples, Sums::new());
        let (totals, rows) = samples.summed(0..samples.len());
        if rows.len() < samples.len() {
            let mut weights = rows.clone().map(|row| totals.weights(metric).get(row));
            totals.stacks().range(rows).for_each(|stack| {
                add(&mut sums, classifier.of_stack(stack), weights.next().unwrap_or(0));
            });
        } else {
            let pair_of = |stack| Some(classifier.of_stack(stack));
            self.of(profile, thread, metric, pair_of).add_up(rows, &mut sums);
        }
        sums.retain(|&(pair, _)| counts(pair));
        sums.into_iter().fold(0, |sum, (_, weight)| sum.saturating_add(weight))
    }
}

impl Summed<'_> {
    pub fn pair_at(&self, row: usize) -> Option<PairId> {
        self.blocks.pairs.get(row + self.gone)
    }

    /// Adds the rows to `sums`, by the largest blocks that fit.
    pub fn add_up(&self, rows: Range<usize>, sums: &mut Sums) {
        let (mut at, end) = (rows.start + self.gone, rows.end + self.gone);
        while at < end {
            let fits = |&size: &usize| at & (size - 1) == 0 && at + size <= end;
            if let Some(level) = SIZES.iter().rposition(fits) {
                let block = at >> SIZES[level].ilog2();
                self.blocks.levels[level].add_up(block..block + 1, sums);
                at += SIZES[level];
            } else {
                let next = (at + 1).next_multiple_of(SIZES[0]).min(end);
                add_samples(&self.blocks.pairs, self.weights, at..next, self.gone, sums);
                at = next;
            }
        }
    }
}

impl Level {
    fn add_up(&self, blocks: Range<usize>, sums: &mut Sums) {
        let first = blocks.start.checked_sub(1).map_or(0, |before| self.ends[before]);
        for &(pair, weight) in &self.sums[first..self.ends[blocks.end - 1]] {
            add(sums, pair, weight);
        }
    }
}

/// `rows` count from the blocks' origin, and `weights` start `gone` rows after it.
fn add_samples(
    pairs: &SparseColumn<Option<PairId>>,
    weights: &SparseColumn<i64>,
    rows: Range<usize>,
    gone: usize,
    sums: &mut Sums,
) {
    let mut add_run = |pair: Option<PairId>, run: Range<usize>| {
        let Some(pair) = pair else { return };
        add(
            sums,
            pair,
            match weights {
                SparseColumn::Uniform { value, .. } => value.saturating_mul(run.len() as i64),
                SparseColumn::Varied(weights) => {
                    let run = weights.range(run.start - gone..run.end - gone);
                    run.fold(0, |sum: i64, weight| sum.saturating_add(weight))
                }
            },
        );
    };
    match pairs {
        SparseColumn::Uniform { value, .. } => add_run(*value, rows),
        SparseColumn::Varied(pairs) => {
            let (mut start, mut row, mut open) = (rows.start, rows.start, None);
            pairs.range(rows).for_each(|pair| {
                if pair != open {
                    add_run(open, start..row);
                    (start, open) = (row, pair);
                }
                row += 1;
            });
            add_run(open, start..row);
        }
    }
}

#[inline]
fn add(sums: &mut Sums, pair: PairId, weight: i64) {
    match sums.iter_mut().find(|(known, _)| *known == pair) {
        Some((_, sum)) => *sum = sum.saturating_add(weight),
        None => sums.push((pair, weight)),
    }
}
