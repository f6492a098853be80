//! A comparison in words.

use flamewatch_engine::{Diff, FunctionDiff};
use flamewatch_profile::Metric;
use flamewatch_protocol::{Change, NoiseTest};

use super::table::tone;
use crate::selection::DEFAULT_TOP;
use crate::terminal::document::{Row, quoted};
use crate::terminal::figures::{amount, counted};

/// Noise in a function with less than this share of the weight is not worth a row.
const SLIGHT: f64 = 0.005;

pub struct Outcome {
    pub diff: Diff,
    /// The paths before and after.
    pub sides: [String; 2],
    /// How many functions to list, if the user said.
    pub top: Option<usize>,
    /// The percentage of `--fail-above`.
    pub gate: Option<f64>,
}

impl Outcome {
    /// Those that stand out come first, so that larger noise does not push them off the list.
    pub fn listed(&self) -> Vec<&FunctionDiff> {
        let mut listed: Vec<_> = self.diff.functions.iter().collect();
        listed.sort_by_key(|function| !function.own.stands_out());
        let weight = |change: &Change| change.before + change.after;
        let least = if self.top.is_some() { 0.0 } else { SLIGHT * weight(&self.diff.total) };
        listed.retain(|function| function.own.stands_out() || weight(&function.own) >= least);
        listed.truncate(self.top.unwrap_or(DEFAULT_TOP));
        listed
    }

    /// Both sides' paths, and their numbers of runs.
    pub fn title(&self) -> String {
        let side = |side: usize| {
            format!(
                "{} ({})",
                quoted(&self.sides[side]),
                counted(self.diff.runs[side] as f64, "run")
            )
        };
        format!("{} → {}", side(0), side(1))
    }

    /// What the figures are, and how noise is told.
    pub fn method(&self, is_by_function: bool) -> [String; 2] {
        let metric = quoted(&self.diff.metric);
        let (weight, by) = if is_by_function { ("Self", " by function") } else { ("Total", "") };
        let figures = if self.is_normalized() { "Share of" } else { weight };
        let (runs, test) = match self.diff.test {
            NoiseTest::Welch => (
                ", as mean ± standard deviation",
                "Noise is judged by Welch's test across the runs.",
            ),
            NoiseTest::SampleCounts => (
                "",
                "Noise is judged from sample counts alone. Runs differ by more than that: \
                 record several, with --runs.",
            ),
            NoiseTest::None => (
                "",
                "Noise is not judged, since these weights are not sample counts. \
                 Folders of several runs would allow it.",
            ),
        };
        [format!("{figures} {metric}{by}{runs}."), test.into()]
    }

    pub fn row(&self, change: &Change, subject: &str) -> Row {
        let side = |mean: f64, side: usize| match self.diff.runs[side] {
            1 => self.amount(mean),
            _ => format!("{} ± {}", self.amount(mean), self.amount(change.spread[side])),
        };
        let relative = match (change.before, change.after) {
            (before, after) if before == after => String::new(),
            (0.0, _) => "new".into(),
            (_, 0.0) => "gone".into(),
            (before, _) => format!("{:+.1}%", 100.0 * change.amount() / before),
        };
        let is_time = [Metric::SAMPLES, Metric::NANOSECONDS].contains(&self.diff.unit.as_str())
            && self.diff.test != NoiseTest::None;
        let verdict = match (change.amount() > 0.0, is_time) {
            _ if change.amount() == 0.0 => "same",
            _ if !change.stands_out() => "noise",
            (true, true) => "slower",
            (false, true) => "faster",
            (true, false) => "more",
            (false, false) => "less",
        };
        let (before, after) = (side(change.before, 0), side(change.after, 1));
        let figures = [before, after, self.signed(change.amount()), relative, verdict.into()];
        Row { tone: tone(change), ..Row::new(figures, subject) }
    }

    /// Why the gate tripped, if it did.
    pub fn alarm(&self, quote: impl Fn(&str) -> String) -> Option<String> {
        const NAMED: usize = 3;
        let (diff, percent) = (&self.diff, self.gate?);
        let grown = |name: String, change: &Change| match diff.total.before {
            0.0 => format!("{name} is new"),
            total => format!("{name} grew by {:.1}%", 100.0 * change.amount() / total),
        };
        let mut functions = diff.functions.iter().filter(|f| diff.exceeds(&f.own, percent));
        let mut culprits: Vec<String> =
            functions.by_ref().take(NAMED).map(|f| grown(quote(&f.name), &f.own)).collect();
        if let more @ 1.. = functions.count() {
            culprits.push(format!("{} grew", counted(more as f64, "more function")));
        }
        if diff.exceeds(&diff.total, percent) {
            culprits.push(grown("the total".into(), &diff.total));
        }
        let culprits = Some(culprits.join(", ")).filter(|culprits| !culprits.is_empty())?;
        Some(format!("Failed: against the total before, {culprits}. The limit is {percent}%."))
    }

    /// For a gate that was asked for and did not trip.
    pub fn all_clear(&self) -> Option<String> {
        let percent = self.gate.filter(|&percent| !self.diff.trips_gate(percent))?;
        let tested = if self.diff.test == NoiseTest::None { "" } else { " beyond noise and" };
        Some(format!("Passed: nothing grew{tested} by more than {percent}% of the total before."))
    }

    pub fn is_normalized(&self) -> bool {
        self.diff.unit == "percent"
    }

    pub fn signed(&self, change: f64) -> String {
        format!("{}{}", if change > 0.0 { "+" } else { "" }, self.amount(change))
    }

    pub fn amount(&self, value: f64) -> String {
        if self.is_normalized() {
            return format!("{value:.2}%");
        }
        let scale = match value.abs() {
            100.0.. => 1.0,
            1.0.. => 10.0,
            0.1.. => 100.0,
            _ => 1e4,
        };
        // Adding zero turns -0 into 0.
        amount((value * scale).round() / scale + 0.0, &self.diff.unit)
    }
}
