//! Numbers as people read them.

/// `1234567` becomes `1,234,567`. Up to two decimals are kept.
pub fn number(value: f64) -> String {
    let text = format!("{:.2}", value.abs());
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let mut out = String::from(if value < 0.0 { "-" } else { "" });
    for (index, digit) in whole.chars().enumerate() {
        if index > 0 && (whole.len() - index).is_multiple_of(3) {
            out.push(',');
        }
        out.push(digit);
    }
    match fraction.trim_end_matches('0') {
        "" => out,
        fraction => format!("{out}.{fraction}"),
    }
}

/// `2 threads`, `1 thread`. The plural is given, and ends in `s`, `ses` or `ches`.
pub fn counted(count: f64, plural: &str) -> String {
    let singular = plural.strip_suffix("ses").map(|stem| format!("{stem}s"));
    let singular = singular.or_else(|| plural.strip_suffix("ches").map(|stem| format!("{stem}ch")));
    let singular = singular.unwrap_or_else(|| plural.trim_end_matches('s').into());
    format!("{} {}", number(count), if count == 1.0 { &singular } else { plural })
}

/// A count of folded frames, which stops at the largest byte.
pub fn frames(count: u8) -> String {
    if count == u8::MAX { format!("{count}+ frames") } else { counted(count.into(), "frames") }
}

pub fn percent(part: f64, whole: f64) -> String {
    match 100.0 * part / whole {
        share if !share.is_finite() || share == 0.0 => "0%".into(),
        share if share < 0.05 => "<0.1%".into(),
        share if share >= 99.95 => format!("{share:.0}%"),
        share => format!("{share:.1}%"),
    }
}

pub fn duration(nanoseconds: f64) -> String {
    match nanoseconds.abs() {
        size if size >= 3600e9 => {
            format!("{} h {} min", (nanoseconds / 3600e9).trunc(), (size / 60e9 % 60.0).trunc())
        }
        size if size >= 100e9 => {
            format!("{} min {} s", (nanoseconds / 60e9).trunc(), (size / 1e9 % 60.0).trunc())
        }
        _ => scaled(nanoseconds, 1000.0, &["ns", "µs", "ms", "s"]),
    }
}

pub fn bytes(count: f64) -> String {
    scaled(count, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// Three significant digits, in the largest unit that keeps the value at 1 or more.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value.abs().round() >= step && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = match value.abs() {
        size if unit == 0 || size >= 99.95 => 0,
        size if size >= 9.995 => 1,
        _ => 2,
    };
    format!("{value:.decimals$} {}", units[unit])
}

/// For a column whose heading names the unit.
pub fn amount(value: f64, unit: &str) -> String {
    match unit {
        "nanoseconds" => duration(value),
        "bytes" => bytes(value),
        "percent" => format!("{}%", number(value.round())),
        _ => tick_length(unit).map_or_else(|| number(value), |length| duration(value * length)),
    }
}

pub fn amount_with_unit(value: f64, unit: &str) -> String {
    match unit {
        "nanoseconds" | "bytes" | "percent" | "count" | "" => amount(value, unit),
        _ if tick_length(unit).is_some() => amount(value, unit),
        _ => counted(value, unit),
    }
}

/// Xdebug counts in a unit such as `10 nanoseconds`.
fn tick_length(unit: &str) -> Option<f64> {
    unit.strip_suffix(" nanoseconds")?.parse().ok()
}

/// A point on the time axis in seconds, with just the digits that tell steps of this size apart.
pub fn seconds(nanoseconds: i64, step: i64) -> String {
    let decimals = 9 - step.max(1).ilog10().min(9) as usize;
    let size = nanoseconds.unsigned_abs();
    let (whole, fraction) = (size / 1_000_000_000, format!("{:09}", size % 1_000_000_000));
    let sign = if nanoseconds < 0 { "-" } else { "" };
    let groups: Vec<&str> =
        (0..decimals).step_by(3).map(|at| &fraction[at..(at + 3).min(decimals)]).collect();
    let point = if groups.is_empty() { "" } else { "." };
    format!("{sign}{}{point}{} s", number(whole as f64), groups.join("\u{2009}"))
}

/// A label on the ruler. A view that ends within the first second is labelled in a smaller unit.
pub fn tick(nanoseconds: i64, step: i64, last: i64) -> String {
    let (factor, unit) = match last.unsigned_abs().max(nanoseconds.unsigned_abs()) {
        ..1_000_000 => (1_000_000, " µs"),
        1_000_000..1_000_000_000 => (1_000, " ms"),
        _ => (1, " s"),
    };
    seconds(nanoseconds * factor, step.saturating_mul(factor)).replace(" s", unit)
}

/// `01:05`, or `1:01:05` past an hour.
pub fn clock(seconds: u64) -> String {
    let minutes = format!("{:02}:{:02}", seconds / 60 % 60, seconds % 60);
    if seconds < 3600 { minutes } else { format!("{}:{minutes}", seconds / 3600) }
}

pub fn ago(milliseconds: f64) -> String {
    match (milliseconds / 60e3) as u64 {
        0 => "Just now".into(),
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..1440 => format!("{} h ago", minutes / 60),
        minutes => format!("{} ago", counted((minutes / 1440) as f64, "days")),
    }
}

pub fn rate(interval_nanoseconds: i64) -> String {
    match 1e9 / interval_nanoseconds as f64 {
        hertz if hertz >= 995.0 => format!("{} kHz", number((hertz / 100.0).round() / 10.0)),
        hertz if hertz >= 10.0 => format!("{} Hz", number(hertz.round())),
        hertz => format!("{} Hz", number(hertz)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped_and_keep_fractions() {
        assert_eq!(
            [0.0, 999.0, 1234567.0, -1000.5].map(number),
            ["0", "999", "1,234,567", "-1,000.5"]
        );
        assert_eq!([1.0, 2.0].map(|n| counted(n, "processes")), ["1 process", "2 processes"]);
    }

    #[test]
    fn durations_take_the_unit_that_fits_after_rounding() {
        assert_eq!(
            [7.0, 1500.0, 999_999.0, 12.34e9, 125e9, 3900e9].map(duration),
            ["7 ns", "1.50 µs", "1.00 ms", "12.3 s", "2 min 5 s", "1 h 5 min"]
        );
    }

    #[test]
    fn an_age_takes_its_largest_whole_unit() {
        assert_eq!(
            [-5.0, 59e3, 61e3, 7.3e6, 8.7e7, 2e8].map(ago),
            ["Just now", "Just now", "1 min ago", "2 h ago", "1 day ago", "2 days ago"]
        );
    }

    #[test]
    fn a_small_share_is_not_shown_as_nothing() {
        assert_eq!(
            [0.0, 1.0, 6010.0, 1e4].map(|n| percent(n, 1e4)),
            ["0%", "<0.1%", "60.1%", "100%"]
        );
        assert_eq!(percent(0.0, 0.0), "0%");
    }

    #[test]
    fn axis_times_stay_exact_hours_in() {
        assert_eq!(seconds(7_200_000_000_005, 5), "7,200.000\u{2009}000\u{2009}005 s");
        assert_eq!(tick(1_500_000, 500_000, 9_000_000), "1.5 ms");
        assert_eq!(seconds(1_500_000_000, 500_000_000), "1.5 s");
        assert_eq!(seconds(20_000_000_000, 10_000_000_000), "20 s");
    }
}
