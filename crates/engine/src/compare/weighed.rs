//! The selected weights of every run, by joint stack.

use std::sync::Arc;

use flamewatch_profile::*;
use flamewatch_protocol::{ComparedPart, Filter, NoiseTest};

use super::cautions;
use super::joint::Joint;
use super::metrics::{self, Metrics};
use super::statistics::Significance;
use crate::durations;
use crate::scope::Scope;
use crate::search::Search;

pub struct Run<'a> {
    pub profile: &'a Profile,
    /// Its place among the profiles of the [`Joint`].
    pub place: usize,
    pub part: ComparedPart,
}

pub struct Weighed {
    /// One thread whose weights are halfway between before and after. Its tree holds the code of
    /// both sides, so the usual engine lays out, searches and transforms a comparison.
    pub blend: Profile,
    /// By run, those before first.
    pub metrics: Vec<Metric>,
    /// By run, then by joint stack, as stored.
    pub weights: Vec<Vec<i64>>,
    /// Not yet corrected for the number of functions, which transforms change.
    pub significance: Significance,
    pub notes: Vec<String>,
}

pub struct Weighing<'a> {
    pub runs: &'a [Run<'a>],
    pub runs_before: usize,
    pub filter: &'a Filter,
    pub normalize: bool,
    /// Whatever the unit says, the weights are not sample counts.
    pub are_weights: bool,
}

impl Weighing<'_> {
    /// `classifier` is of the joint tables.
    pub fn weigh(&self, joint: &Joint, classifier: &Classifier) -> Result<Weighed, String> {
        let Self { runs, runs_before, filter, normalize, are_weights } = *self;
        let profiles: Vec<&Profile> = runs.iter().map(|run| run.profile).collect();
        let Metrics { chosen: metrics, note } =
            metrics::choose(profiles[runs_before], &profiles, &filter.metric, normalize)?;

        let search = Search::default();
        let scope = Scope::new(&joint.tables, filter, &search);
        let is_hidden = |stack: usize| {
            let category = scope.category(classifier.of_stack(StackId::new(stack)));
            scope.hides(category) || scope.hides_as_idle(category)
        };
        let hidden: Vec<usize> = (0..joint.tables.stacks.len()).filter(|&s| is_hidden(s)).collect();
        let is_per_slice = filter.compare.as_ref().is_some_and(|it| it.with_faster_slices);
        let (mut weights, mut wholes, mut divisors) = (Vec::new(), Vec::new(), Vec::new());
        for (run, metric) in runs.iter().zip(&metrics) {
            let ComparedPart { threads, range } = run.part.clone();
            let mut filter =
                Filter { threads, range, metric: metric.name.clone(), ..filter.clone() };
            if is_per_slice && weights.len() < runs_before {
                durations::select_faster(&mut filter);
            }
            let scope = Scope::new(run.profile, &filter, &search);
            divisors.push(
                if is_per_slice { durations::outermost_count(&scope).max(1) } else { 1 } as f64
            );
            let own = scope.stack_weights();
            let mut gathered = joint.gather(run.place, &own);
            hidden.iter().for_each(|&stack| gathered[stack] = 0);
            wholes.push(metric.value(gathered.iter().fold(0, |sum, &w| sum.saturating_add(w))));
            weights.push(gathered);
        }

        let counts_samples =
            !are_weights && !is_per_slice && metrics.iter().all(metrics::counts_samples);
        let significance =
            Significance { runs_before, wholes, divisors, normalize, counts_samples, cutoff: 0.0 };
        let mut notes = Vec::from_iter(note);
        notes.extend(cautions::of_failures(&profiles, runs_before));
        for (side, wholes) in
            ["before", "after"].into_iter().zip([0..runs_before, runs_before..runs.len()])
        {
            if significance.wholes[wholes].contains(&0.0) {
                notes.push(format!("A run {side} has nothing in this selection."));
            }
        }
        let mut weighed =
            Weighed { blend: joint.tables.clone(), metrics, weights, significance, notes };
        weighed.fill_blend();
        Ok(weighed)
    }
}

impl Weighed {
    /// The shown profile's metric.
    pub fn metric(&self) -> &Metric {
        &self.metrics[self.significance.runs_before]
    }

    /// The unit of every change.
    pub fn unit(&self) -> &str {
        if self.significance.normalize { "percent" } else { &self.metric().unit }
    }

    pub fn test(&self) -> NoiseTest {
        self.significance.test()
    }

    /// A stack's weight in each run, in units.
    pub fn of_stack(&self, stack: StackId) -> impl Iterator<Item = f64> {
        let runs = self.weights.iter().zip(&self.metrics);
        runs.map(move |(weights, metric)| metric.value(weights[stack.index()]))
    }

    fn fill_blend(&mut self) {
        // As many decimals as leave the sum well inside an integer.
        let digits = self.significance.blend(&self.significance.wholes).max(1.0).log10();
        let decimals = (17.0 - digits).clamp(0.0, Metric::MAX_DECIMALS.into()) as u8;
        let scale = 10f64.powi(decimals.into());
        let (mut thread, mut weights) = (Thread::default(), Vec::new());
        for stack in (0..self.blend.stacks.len()).map(StackId::new) {
            if self.weights.iter().any(|run| run[stack.index()] > 0) {
                weights.clear();
                weights.extend(self.of_stack(stack));
                let weight = ((self.significance.blend(&weights) * scale).round() as i64).max(1);
                thread.samples.push(0, stack, &[(MetricId(0), weight)], TagsId::NONE);
            }
        }
        let (name, unit) = (self.metric().name.clone(), self.unit().into());
        self.blend.metrics = vec![Metric { name, unit, decimals, source: MetricSource::Samples }];
        self.blend.processes = vec![Arc::default()];
        self.blend.threads = vec![Arc::new(thread)];
    }
}
