//! Numbers as people read them.

use std::ops::Range;

use flamewatch_profile::{Metric, Time};

pub fn counted(count: f64, noun: &str) -> String {
    let plural = if noun.ends_with(['s', 'h']) { "es" } else { "s" };
    format!("{} {noun}{}", number(count), if count == 1.0 { "" } else { plural })
}

pub fn amount(value: f64, unit: &str) -> String {
    // Xdebug counts in a unit such as `10 nanoseconds`.
    if let Some(Ok(length)) = unit.strip_suffix(" nanoseconds").map(str::parse::<f64>) {
        return amount(value * length, Metric::NANOSECONDS);
    }
    let (step, names): (f64, &[&str]) = match unit {
        Metric::NANOSECONDS => (1000.0, &["ns", "µs", "ms", "s"]),
        Metric::BYTES => (1024.0, &["B", "KiB", "MiB", "GiB"]),
        _ => return number(value),
    };
    let power = (1..names.len() as i32).filter(|&power| value.abs() >= step.powi(power)).count();
    let decimals = if power == 0 { 0 } else { 2 };
    format!("{:.decimals$} {}", value / step.powi(power as i32), names[power])
}

/// With commas between the thousands.
pub fn number(value: f64) -> String {
    let mut text = value.to_string();
    let (start, end) = (usize::from(value < 0.0), text.find('.').unwrap_or(text.len()));
    (start + 1..end).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
    text
}

pub fn duration(nanoseconds: f64) -> String {
    amount(nanoseconds, Metric::NANOSECONDS)
}

/// For `--range`: milliseconds from the start, rounded outwards by at most 1% of the length.
pub fn range_ms(time: &Range<Time>, origin: Time) -> (f64, f64) {
    let [start, end] = [time.start, time.end].map(|time| time.saturating_sub(origin) as f64);
    let step = 10f64.powf(((end - start) / 100.0).log10().floor()).clamp(1.0, 1e6);
    let from = (start / step).floor() * step;
    (from / 1e6, ((end / step).ceil() * step).max(from + step) / 1e6)
}

/// Writes weights with their share of a whole.
#[derive(Clone, Copy)]
pub struct Shares<'a> {
    pub whole: f64,
    pub unit: &'a str,
}

impl Shares<'_> {
    pub fn percent(self, weight: f64) -> f64 {
        if self.whole == 0.0 { 0.0 } else { 100.0 * weight / self.whole }
    }

    pub fn cell(self, weight: f64) -> String {
        format!("{} {:5.1}%", amount(weight, self.unit), self.percent(weight))
    }

    /// Blank for no weight, so that the rows that have some stand out.
    pub fn sparse_cell(self, weight: f64) -> String {
        if weight == 0.0 { String::new() } else { self.cell(weight) }
    }

    pub fn phrase(self, weight: f64) -> String {
        format!("{} ({:.1}%)", amount(weight, self.unit), self.percent(weight))
    }
}
