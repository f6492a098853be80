//! The stacked category graph of a track.
//!
//! A sample's weight is spread over the span that it stands for, which ends at its time. So a busy
//! thread is a flat band at any zoom. The samples within a pixel are added as one.

use std::collections::BTreeMap;
use std::ops::Range;

use flamewatch_profile::*;
use flamewatch_protocol::HIGHLIGHT;

use super::sums::{BlockSums, Summed};
use super::{Axis, skip_rows};
use crate::scope::Scope;

const DEFAULT_INTERVAL: Time = 1_000_000;
/// How many of each thread's samples are read to find the typical weight.
const FIRST_FEW: usize = 64;

/// The samples of the selected node or function.
#[derive(Default)]
pub struct Highlighted {
    stacks: Vec<bool>,
    sums: BlockSums,
}

impl Highlighted {
    /// The sums hold for as long as stacks are only added.
    pub fn set(&mut self, stacks: Vec<bool>) {
        if !stacks.starts_with(&self.stacks) {
            self.sums = BlockSums::default();
        }
        self.stacks = stacks;
    }
}

pub fn graph(
    scope: &Scope,
    classifier: &Classifier,
    sums: &mut BlockSums,
    threads: &[u32],
    axis: &Axis,
    mut highlighted: Option<&mut Highlighted>,
) -> Vec<(u16, Vec<f32>)> {
    let profile = scope.profile;
    let Some(metric) = scope.sample_metric() else { return Vec::new() };
    let scale = Scale::new(profile, metric);
    let mut bands = Bands { axis, pairs: Vec::new(), last: 0 };
    for thread in
        threads.iter().map(|&id| ThreadId(id)).filter(|id| id.index() < profile.threads.len())
    {
        if let Some(Highlighted { stacks, sums }) = &mut highlighted {
            let pair_of = |stack: StackId| stacks[stack.index()].then_some(PairId(HIGHLIGHT));
            bands.add(&sums.of(profile, thread, metric, pair_of), &scale);
        }
        let pair_of = |stack| Some(classifier.of_stack(stack));
        bands.add(&sums.of(profile, thread, metric, pair_of), &scale);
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
        (0..thread.samples.len().min(FIRST_FEW)).map(|row| thread.samples.weights(metric).get(row))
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
    fn add(&mut self, summed: &Summed, scale: &Scale) {
        let (axis, times) = (self.axis, summed.samples.times());
        let Range { start: mut row, end } = summed.samples.rows_in(&axis.range);
        // Samples just after the range reach back into it.
        let (end, mut sums) = ((end + 2).min(times.len()), Vec::new());
        // One pixel holds about as many samples as the last, so the search starts near there.
        let mut usual = 0;
        while row < end {
            let (time, weight) = (times.at(row), summed.weights.get(row));
            let mut pixels = axis.x(time.saturating_sub(scale.span(weight)))..axis.x(time);
            let mut next = row + 1;
            if pixels.start >= 0.0 && pixels.start as usize == pixels.end as usize {
                let next_pixel = axis.time((pixels.end as usize).saturating_add(1));
                let near = row + usual - usual.min(usual / 32 + 2);
                if near < end && times.at(near) < next_pixel {
                    next = near + 1;
                }
                next = skip_rows(next..end, |row| times.at(row) < next_pixel);
                usual = next - row;
            }
            if next > row + 1 {
                pixels.end = axis.x(times.at(next - 1));
                summed.add_up(row..next, &mut sums);
                for (pair, weight) in sums.drain(..) {
                    self.spread(pair, pixels.clone(), scale.busy_time(weight));
                }
            } else if let Some(pair) = summed.pair_at(row) {
                self.spread(pair, pixels, scale.busy_time(weight));
            }
            row = next;
        }
    }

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
        let (band, mut x) = (&mut self.pairs[self.last].1, start as usize);
        while (x as f64) < end {
            band[x] += (density * (end.min(x as f64 + 1.0) - start.max(x as f64))) as f32;
            x += 1;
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
