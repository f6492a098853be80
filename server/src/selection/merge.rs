//! Merges several profiles into one.

use std::borrow::Cow;
use std::sync::Arc;

use flamewatch_profile::{Meta, Metric, MetricId, MetricSource, Profile, Time, Warning};

use super::nanoseconds;
use crate::failure::Failure;

/// The metric that profiles of unlike sampling rates get in common.
const SAMPLED_TIME: &str = "sampled time";
/// Profiles cannot share a timeline that is longer than an hour and this many times their lengths.
const MOST_BLANK: Time = 1000;
const HOUR: Time = 3_600_000_000_000;

/// Each keeps its own clock or, with `align_starts`, starts at zero. A missing offset is 0.
pub fn merge(
    profiles: &[&Profile],
    offsets_ms: &[f64],
    align_starts: bool,
) -> Result<Profile, Failure> {
    const LIMIT_MS: f64 = 4e12;
    if offsets_ms.len() > profiles.len() {
        return Err(Failure::Usage(
            "There are more offsets than profiles. Give one for each.".into(),
        ));
    }
    if offsets_ms.iter().any(|offset| offset.abs() > LIMIT_MS) {
        return Err(Failure::Usage(format!("An offset must be within {LIMIT_MS:e} ms of zero.")));
    }
    let offsets = offsets_ms.iter().copied().map(nanoseconds).chain(std::iter::repeat(0));
    let offsets = Vec::from_iter(offsets.take(profiles.len()));
    let clocks = if align_starts { None } else { common_clock(profiles, &offsets) };
    let is_timed = profiles.iter().all(|profile| profile.meta.timed);
    let warning = match clocks {
        _ if !is_timed && (align_starts || offsets.iter().any(|&offset| offset != 0)) => Some(
            "One of the merged profiles has no time axis, so the result has none, and nothing was moved.",
        ),
        None if !align_starts => Some(
            "The merged profiles are too far apart to share a timeline, so they start together.",
        ),
        _ => None,
    };
    let to_zero = |profile: &&Profile| profile.bounds().map_or(0, |it| it.start.saturating_neg());
    let clocks = clocks.unwrap_or_else(|| profiles.iter().map(to_zero).collect());
    let weighed = weighed_alike(profiles);
    let inputs = weighed.iter().map(Cow::as_ref).zip(sums(&clocks, &offsets));
    let mut merged = Profile::merge(&Vec::from_iter(inputs));
    let warning = warning.map(|message| Warning {
        kind: "merged_clocks".into(),
        count: 1,
        message: message.into(),
    });
    merged.warnings.extend(warning);
    Ok(merged)
}

/// The shifts that put the profiles near each other: none, else those to the wall clock.
fn common_clock(profiles: &[&Profile], offsets: &[Time]) -> Option<Vec<Time>> {
    let own = vec![0; profiles.len()];
    let Some(bounds) = profiles.iter().map(|profile| profile.bounds()).collect::<Option<Vec<_>>>()
    else {
        return Some(own);
    };
    let lengths =
        bounds.iter().map(|it| it.end.saturating_sub(it.start)).fold(0, Time::saturating_add);
    let are_near = |shifts: &[Time]| {
        let starts = bounds.iter().zip(shifts).map(|(it, &shift)| it.start.saturating_add(shift));
        let spread = starts.clone().max().zip(starts.min()).map(|(a, b)| a.saturating_sub(b));
        spread <= Some(HOUR.max(lengths.saturating_mul(MOST_BLANK)))
    };
    // Offsets may be meant to bring the clocks together.
    if are_near(&own) || are_near(offsets) {
        return Some(own);
    }
    let dates: Vec<Time> =
        profiles.iter().map(|it| it.meta.wall_clock_offset).collect::<Option<_>>()?;
    are_near(&dates).then_some(dates)
}

fn sums(a: &[Time], b: &[Time]) -> Vec<Time> {
    a.iter().zip(b).map(|(a, b)| a.saturating_add(*b)).collect()
}

/// Counts of samples add up only if they were taken at one rate. Otherwise each profile gets a
/// default metric of time: its CPU time if all have that, and else what its samples stand for.
fn weighed_alike<'a>(profiles: &[&'a Profile]) -> Vec<Cow<'a, Profile>> {
    let sampled = Vec::from_iter(profiles.iter().copied().filter(|profile| profile.is_sampled()));
    let is_one_rate = Profile::common_interval(sampled.iter().copied()).is_some()
        || sampled.iter().all(|profile| profile.meta.interval.is_none());
    let counts = |profile: &&Profile| profile[profile.meta.default_metric].name == Metric::SAMPLES;
    let is_needed = !is_one_rate
        && sampled.iter().any(counts)
        && sampled.iter().all(|profile| time_of_samples(profile).is_some());
    let all_have_cpu = sampled.iter().all(|profile| cpu_time(profile).is_some());
    let weighed = |&profile: &&'a Profile| match cpu_time(profile) {
        _ if !is_needed || !profile.is_sampled() => Cow::Borrowed(profile),
        Some(cpu) if all_have_cpu => {
            let meta = Meta { default_metric: cpu, ..profile.meta.clone() };
            Cow::Owned(Profile { meta, ..profile.clone() })
        }
        _ => with_sampled_time(profile).map_or(Cow::Borrowed(profile), Cow::Owned),
    };
    profiles.iter().map(weighed).collect()
}

fn cpu_time(profile: &Profile) -> Option<MetricId> {
    profile.metric_named("cpu").filter(|&id| profile[id].unit == Metric::NANOSECONDS)
}

/// A metric, and the nanoseconds for each of its units.
fn time_of_samples(profile: &Profile) -> Option<(MetricId, Time)> {
    let counted = profile.metric_named(Metric::SAMPLES).zip(profile.meta.interval);
    counted.or(cpu_time(profile).map(|cpu| (cpu, 1)))
}

fn with_sampled_time(profile: &Profile) -> Option<Profile> {
    let ((source, factor), mut result) = (time_of_samples(profile)?, profile.clone());
    if let Some(known) = profile.metric_named(SAMPLED_TIME) {
        result.meta.default_metric = known;
        return Some(result);
    }
    let (name, unit) = (SAMPLED_TIME.into(), Metric::NANOSECONDS.into());
    let time = MetricId::new(result.metrics.len());
    result.metrics.push(Metric { name, unit, decimals: 0, source: MetricSource::Samples });
    result.meta.default_metric = time;
    for thread in result.threads.iter_mut().map(Arc::make_mut) {
        let nanoseconds = |weight| (profile[source].value(weight) * factor as f64).round() as i64;
        thread.samples.derive(time, source, nanoseconds);
    }
    Some(result)
}
