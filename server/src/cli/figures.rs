//! Numbers as people read them.

use flamewatch_profile::Metric;

pub fn counted(count: f64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1.0 { "" } else { "s" })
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
