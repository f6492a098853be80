//! The stacked category graph of a track.
//!
//! A sample's weight is spread over the span that it stands for, which ends at its time. So a busy
//! thread is a flat band at any zoom. Blocks of samples that share a pixel are added as one.

use std::collections::BTreeMap;
use std::ops::Range;

use flamewatch_profile::*;
use flamewatch_protocol::HIGHLIGHT;
use hashbrown::HashMap;

use super::Axis;
use crate::scope::Scope;

const BLOCK: usize = 64;
const DEFAULT_INTERVAL: Time = 1_000_000;

/// Each thread's weight by category, for each whole block of its samples.
#[derive(Default)]
pub struct BlockSums(HashMap<(ThreadId, MetricId), Blocks>);

#[derive(Default)]
struct Blocks {
    /// How many samples a ring had dropped. Dropping more moves every block.
    dropped: usize,
    /// Where each block's sums end.
    ends: Vec<usize>,
    sums: Vec<(PairId, i64)>,
}

impl BlockSums {
    /// The weight of a thread's samples that are not Idle.
    pub fn busy_weight(
        &mut self,
        profile: &Profile,
        classifier: &Classifier,
        thread: ThreadId,
        metric: MetricId,
    ) -> i64 {
        let samples = &profile[thread].samples;
        let blocks = self.blocks(samples, classifier, thread, metric);
        let rest = weighed(samples, classifier, metric, blocks.ends.len() * BLOCK..samples.len());
        let is_busy = |pair| !profile.categories.is_idle(profile.categories.category(pair));
        let all = blocks.sums.iter().copied().chain(rest);
        all.filter(|&(pair, _)| is_busy(pair))
            .fold(0, |sum, (_, weight)| sum.saturating_add(weight))
    }

    fn blocks(
        &mut self,
        samples: &Samples,
        classifier: &Classifier,
        thread: ThreadId,
        metric: MetricId,
    ) -> &Blocks {
        let blocks = self.0.entry((thread, metric)).or_default();
        if blocks.dropped != samples.stacks().dropped() {
            *blocks = Blocks { dropped: samples.stacks().dropped(), ..Blocks::default() };
        }
        for block in blocks.ends.len()..samples.len() / BLOCK {
            let first = blocks.sums.len();
            for (pair, weight) in
                weighed(samples, classifier, metric, block * BLOCK..(block + 1) * BLOCK)
            {
                match blocks.sums[first..].iter_mut().find(|(known, _)| *known == pair) {
                    Some((_, sum)) => *sum = sum.saturating_add(weight),
                    None => blocks.sums.push((pair, weight)),
                }
            }
            blocks.ends.push(blocks.sums.len());
        }
        blocks
    }
}

fn weighed(
    samples: &Samples,
    classifier: &Classifier,
    metric: MetricId,
    rows: Range<usize>,
) -> impl Iterator<Item = (PairId, i64)> {
    let weights = samples.weights(metric);
    let stacks = samples.stacks().range(rows.clone());
    stacks.zip(rows).map(|(&stack, row)| (classifier.of_stack(stack), weights.get(row)))
}

pub fn graph(
    scope: &Scope,
    classifier: &Classifier,
    sums: &mut BlockSums,
    threads: &[u32],
    axis: &Axis,
    highlighted: Option<&[bool]>,
) -> Vec<(u16, Vec<f32>)> {
    let profile = scope.profile;
    let Some(metric) = scope.sample_metric() else { return Vec::new() };
    let scale = Scale::new(profile, metric);
    let mut bands = Bands { axis, pairs: Vec::new(), last: 0 };
    for thread in
        threads.iter().map(|&id| ThreadId(id)).filter(|id| id.index() < profile.threads.len())
    {
        let samples = &profile[thread].samples;
        let blocks = sums.blocks(samples, classifier, thread, metric);
        let (times, weights) = (samples.times(), samples.weights(metric));
        let covered = |row: usize| {
            axis.x(times[row].saturating_sub(scale.span(weights.get(row))))..axis.x(times[row])
        };
        // Samples just after the range reach back into it.
        let mut rows = samples.rows_in(&axis.range);
        rows.end = (rows.end + 2).min(samples.len());
        if let Some(highlighted) = highlighted {
            let stacks = samples.stacks().range(rows.clone()).zip(rows.clone());
            for (_, row) in stacks.filter(|(stack, _)| highlighted[stack.index()]) {
                bands.spread(PairId(HIGHLIGHT), covered(row), scale.busy_time(weights.get(row)));
            }
        }
        let mut row = rows.start;
        while row < rows.end {
            if row.is_multiple_of(BLOCK) && row + BLOCK <= rows.end {
                let pixels = covered(row).start..covered(row + BLOCK - 1).end;
                if pixels.start.floor() == pixels.end.floor() {
                    let block = row / BLOCK;
                    let first = block.checked_sub(1).map_or(0, |before| blocks.ends[before]);
                    for &(pair, weight) in &blocks.sums[first..blocks.ends[block]] {
                        bands.spread(pair, pixels.clone(), scale.busy_time(weight));
                    }
                    row += BLOCK;
                    continue;
                }
            }
            let pair = classifier.of_stack(samples.stacks()[row]);
            bands.spread(pair, covered(row), scale.busy_time(weights.get(row)));
            row += 1;
        }
    }
    bands.by_category(scope, scale.is_time.then_some(threads.len() as f32))
}

/// Turns weights into time, so that one busy thread comes to 1.
pub struct Scale {
    pub interval: Time,
    nanoseconds_per_weight: f64,
    weight_is_span: bool,
    /// A thread cannot have more of it than the time that passes.
    is_time: bool,
}

impl Scale {
    pub fn new(profile: &Profile, metric: MetricId) -> Self {
        let interval = profile.meta.interval.unwrap_or(DEFAULT_INTERVAL).max(1);
        let unit = profile[metric].value(1);
        let (nanoseconds_per_weight, weight_is_span, is_time) = match profile[metric].unit.as_str()
        {
            Metric::NANOSECONDS => (unit, true, true),
            Metric::SAMPLES => (unit * interval as f64, false, true),
            _ => (interval as f64 / usual_weight(profile, metric), false, false),
        };
        Self { interval, nanoseconds_per_weight, weight_is_span, is_time }
    }

    fn busy_time(&self, weight: i64) -> f64 {
        weight.max(0) as f64 * self.nanoseconds_per_weight
    }

    /// How long a sample of this weight stands for.
    pub fn span(&self, weight: i64) -> Time {
        if self.weight_is_span { (self.busy_time(weight) as Time).max(1) } else { self.interval }
    }
}

fn usual_weight(profile: &Profile, metric: MetricId) -> f64 {
    let first_few = profile.threads.iter().flat_map(|thread| {
        (0..thread.samples.len().min(BLOCK)).map(|row| thread.samples.weights(metric).get(row))
    });
    let (sum, count) =
        first_few.filter(|&w| w > 0).fold((0.0, 0.0), |(sum, n), w| (sum + w as f64, n + 1.0));
    if count > 0.0 { sum / count } else { 1.0 }
}

struct Bands<'a> {
    axis: &'a Axis,
    pairs: Vec<(PairId, Vec<f32>)>,
    /// Neighbouring samples mostly share a category.
    last: usize,
}

impl Bands<'_> {
    fn spread(&mut self, pair: PairId, pixels: Range<f64>, time: f64) {
        let (start, end) = (pixels.start.max(0.0), pixels.end.min(self.axis.width as f64));
        if time == 0.0 || start >= end {
            return;
        }
        if self.pairs.get(self.last).is_none_or(|(known, _)| *known != pair) {
            self.last =
                self.pairs.iter().position(|(known, _)| *known == pair).unwrap_or_else(|| {
                    self.pairs.push((pair, vec![0.0; self.axis.width]));
                    self.pairs.len() - 1
                });
        }
        let density = time / self.axis.pixel / (pixels.end - pixels.start);
        let band = &mut self.pairs[self.last].1;
        for (x, value) in band.iter_mut().enumerate().take(end.ceil() as usize).skip(start as usize)
        {
            *value += (density * (end.min(x as f64 + 1.0) - start.max(x as f64))) as f32;
        }
    }

    /// Jitter in the sample times makes spans overlap, which `limit` evens out.
    fn by_category(self, scope: &Scope, limit: Option<f32>) -> Vec<(u16, Vec<f32>)> {
        let mut excess = vec![1.0; self.axis.width];
        if let Some(limit) = limit {
            for (x, excess) in excess.iter_mut().enumerate() {
                let categories = self.pairs.iter().filter(|(pair, _)| pair.0 != HIGHLIGHT);
                *excess = (categories.map(|(_, band)| band[x]).sum::<f32>() / limit).max(1.0);
            }
        }
        let mut bands: BTreeMap<u16, Vec<f32>> = BTreeMap::new();
        for (pair, band) in self.pairs {
            let category = scope.category(pair);
            let is_shown = !scope.hides(category) && !scope.profile.categories.is_idle(category);
            if let Some(id) =
                if pair.0 == HIGHLIGHT { Some(HIGHLIGHT) } else { is_shown.then_some(category.0) }
            {
                let sums = bands.entry(id).or_insert_with(|| vec![0.0; band.len()]);
                sums.iter_mut()
                    .zip(band)
                    .zip(&excess)
                    .for_each(|((sum, value), excess)| *sum += value / excess);
            }
        }
        bands.into_iter().collect()
    }
}
