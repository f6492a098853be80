//! Which metric of each run is compared, if any can be.

use flamewatch_profile::{Meta, Metric, Profile};

use crate::scope::default_metric;

pub struct Metrics {
    /// By run.
    pub chosen: Vec<Metric>,
    pub note: Option<String>,
}

/// `shown` is one of `runs`. An `asked` name that it lacks leaves the choice open.
pub fn choose(
    shown: &Profile,
    runs: &[&Profile],
    asked: &str,
    normalize: bool,
) -> Result<Metrics, String> {
    let in_all = |wanted: &Metric| -> Option<Vec<Metric>> {
        runs.iter().map(|run| namesake(run, wanted).cloned()).collect()
    };
    let asked = shown.metric_named(asked).map(|metric| &shown[metric]);
    let wanted = asked.or(usual(shown)).ok_or("There are no samples to compare yet.")?;
    let standing_in = || -> Option<Vec<Metric>> {
        let is_like =
            |other: &&Metric| usual(shown) == Some(wanted) && are_alike(wanted, other, normalize);
        runs.iter()
            .map(|run| namesake(run, wanted).or(usual(run).filter(is_like)).cloned())
            .collect()
    };
    let shared = || shown.metrics.iter().filter_map(in_all);
    let of_time =
        || shared().find(|metrics| asked.is_none() && is_time(wanted) && is_time(&metrics[0]));
    let Some(chosen) = standing_in().or_else(of_time) else {
        return Err(refusal(runs, wanted, shared().map(|mut all| all.remove(0).name).collect()));
    };
    let rates = unlike_rates(runs).filter(|_| counts_samples(&chosen[0]) && !normalize);
    let Some(rates) = rates else { return Ok(Metrics { chosen, note: None }) };
    let is_cpu_time =
        |metric: &Metric| metric.name.starts_with("cpu") && metric.unit == Metric::NANOSECONDS;
    Ok(match shared().find(|metrics| asked.is_none() && is_cpu_time(&metrics[0])) {
        Some(chosen) => {
            let note = format!("The runs were sampled at {rates}, so their CPU time is compared.");
            Metrics { chosen, note: Some(note) }
        }
        None => {
            let note = format!(
                "The runs were sampled at {rates}, so their counts differ by that alone. \
                 Compare shares, or a metric of time."
            );
            Metrics { chosen, note: Some(note) }
        }
    })
}

pub fn counts_samples(metric: &Metric) -> bool {
    unit(metric) == Metric::SAMPLES && metric.decimals == 0
}

/// Some formats give the unit of samples as `count`.
fn unit(metric: &Metric) -> &str {
    if metric.name == Metric::SAMPLES && metric.unit == "count" {
        Metric::SAMPLES
    } else {
        &metric.unit
    }
}

fn usual(profile: &Profile) -> Option<&Metric> {
    default_metric(profile).map(|metric| &profile[metric])
}

fn namesake<'a>(profile: &'a Profile, wanted: &Metric) -> Option<&'a Metric> {
    profile.metrics.iter().find(|metric| metric.name == wanted.name && unit(metric) == unit(wanted))
}

fn is_time(metric: &Metric) -> bool {
    unit(metric) == Metric::SAMPLES || metric.unit.ends_with(Metric::NANOSECONDS)
}

/// A share of the samples is a share of the time.
fn are_alike(a: &Metric, b: &Metric, normalize: bool) -> bool {
    unit(a) == unit(b) || (normalize && is_time(a) && is_time(b))
}

fn refusal(runs: &[&Profile], wanted: &Metric, shared: Vec<String>) -> String {
    let describe = |metric: &Metric| match metric.name == metric.unit {
        true => metric.unit.clone(),
        false => format!("{} ({})", metric.unit, metric.name),
    };
    let lacking = runs.iter().find(|run| namesake(run, wanted).is_none());
    let Some(other) = lacking.and_then(|run| usual(run)) else {
        return "There are no samples to compare yet.".into();
    };
    let cure = match () {
        () if !shared.is_empty() => {
            format!("Choose a metric that all have: {}.", shared.join(", "))
        }
        () if is_time(wanted) && is_time(other) => "Normalize, to compare their shares.".into(),
        () => "Compare profiles that measure the same thing.".into(),
    };
    let (wanted, other) = (describe(wanted), describe(other));
    format!("The units cannot be compared: one profile is in {other}, another in {wanted}. {cure}")
}

fn unlike_rates(runs: &[&Profile]) -> Option<String> {
    let intervals =
        runs.iter().filter_map(|run| run.meta.interval).filter(|&interval| interval > 0);
    let [slowest, fastest] = [intervals.clone().max()?, intervals.min()?].map(|ns| 1e9 / ns as f64);
    (fastest > slowest * Meta::SAME_RATE_RATIO)
        .then(|| format!("{slowest:.0} Hz and {fastest:.0} Hz"))
}
