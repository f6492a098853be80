//! pprof's units as flamewatch's, and back.

use flamewatch_profile::Metric;

pub(crate) struct Unit {
    pub name: String,
    /// A value times this is a stored weight.
    pub factor: i128,
    pub decimals: u8,
}

/// Of the sample type with this name and unit.
pub(crate) fn read(name: &str, unit: &str) -> Unit {
    let fractions = (1..=Metric::MAX_DECIMALS)
        .find_map(|decimals| Some((decimals, unit.strip_prefix(&fraction(decimals))?)));
    let (decimals, unit) = fractions.unwrap_or((0, unit));
    let (name, factor) = match unit.to_ascii_lowercase().trim_end_matches('s') {
        "nanosecond" | "n" => (Metric::NANOSECONDS, 1),
        "microsecond" | "u" | "µ" | "μ" => (Metric::NANOSECONDS, 1000),
        "millisecond" | "m" => (Metric::NANOSECONDS, 1_000_000),
        "" if unit.is_empty() => (counted_in(name), 1),
        "second" | "sec" | "" => (Metric::NANOSECONDS, 1_000_000_000),
        "hour" | "hr" => (Metric::NANOSECONDS, 3_600_000_000_000),
        "byte" | "b" => (Metric::BYTES, 1),
        "kilobyte" | "kbyte" | "kb" => (Metric::BYTES, 1 << 10),
        "megabyte" | "mbyte" | "mb" => (Metric::BYTES, 1 << 20),
        "gigabyte" | "gbyte" | "gb" => (Metric::BYTES, 1 << 30),
        "count" => (counted_in(name), 1),
        _ => (unit, 1),
    };
    Unit { name: name.into(), factor, decimals }
}

/// pprof's values are whole, so a metric with decimals has a unit such as `0.01 samples`.
pub(crate) fn written(metric: &Metric) -> String {
    match metric.decimals {
        0 if metric.unit == counted_in(&metric.name) => "count".into(),
        0 => metric.unit.clone(),
        decimals => fraction(decimals) + &metric.unit,
    }
}

fn fraction(decimals: u8) -> String {
    format!("0.{:0>1$} ", 1, decimals.into())
}

/// What a sample type with the unit `count` counts.
fn counted_in(name: &str) -> &'static str {
    match name {
        "goroutine" | "goroutines" | "goroutineleak" => "goroutines",
        "threadcreate" => "threads",
        "contentions" => "contentions",
        "allocations" => "objects",
        _ if name.ends_with("objects") => "objects",
        _ if name.ends_with("samples") || name == "sample" => Metric::SAMPLES,
        _ => "count",
    }
}
