//! The record of the small parts of a profile, each of which replaces the one before.

use flamewatch_profile::{Holding, Meta, Metric, MetricId, MetricSource, Profile, Warning};

use crate::Checked;
use crate::numbers::{Decoder, Encoder};

/// Each sample costs a step for each metric.
pub const MAX_METRICS: usize = 1024;
const SOURCES: &[MetricSource] = &[
    MetricSource::Samples,
    MetricSource::SliceSelfTime,
    MetricSource::Memory(Holding::Leaked),
    MetricSource::Memory(Holding::Peak),
    MetricSource::Memory(Holding::AtEnd),
];

pub fn put(profile: &Profile, out: &mut Encoder) {
    let Meta {
        format,
        product,
        timed,
        origin,
        end,
        wall_clock_offset,
        estimate,
        interval,
        default_metric,
        facts,
    } = &profile.meta;
    out.text(format);
    out.text(product);
    out.number(*timed);
    out.time(*origin);
    out.optional(*end, Encoder::time);
    out.optional(*wall_clock_offset, Encoder::signed);
    out.optional(estimate.as_deref(), Encoder::text);
    out.optional(*interval, Encoder::signed);
    out.number(default_metric.0);
    out.list(facts, |out, (name, value)| [name, value].into_iter().for_each(|text| out.text(text)));
    out.list(&profile.metrics, |out, Metric { name, unit, decimals, source }| {
        out.text(name);
        out.text(unit);
        out.number(*decimals);
        out.choice(SOURCES, *source);
    });
    out.list(&profile.paused, |out, span| {
        [span.start, span.end].into_iter().for_each(|t| out.time(t))
    });
    out.list(&profile.warnings, |out, Warning { kind, count, message }| {
        out.text(kind);
        out.number(*count);
        out.text(message);
    });
}

pub fn take(profile: &mut Profile, from: &mut Decoder) -> Checked<()> {
    profile.meta = Meta {
        format: from.text()?.into(),
        product: from.text()?.into(),
        timed: from.flag()?,
        origin: from.time()?,
        end: from.optional(Decoder::time)?,
        wall_clock_offset: from.since(2, |from| from.optional(Decoder::signed))?,
        estimate: from.since(2, |from| from.optional(Decoder::text))?.map(String::from),
        interval: from.optional(Decoder::signed)?.filter(|&interval| interval > 0),
        default_metric: MetricId(from.number()?),
        facts: from.list(|from| Ok((from.text()?.into(), from.text()?.into())))?,
    };
    let metrics = from.list(|from| {
        let (name, unit) = (from.text()?.into(), from.text()?.into());
        match from.number()? {
            decimals @ ..=Metric::MAX_DECIMALS => {
                Ok(Metric { name, unit, decimals, source: from.choice(SOURCES)? })
            }
            _ => Err("a metric has too many decimals"),
        }
    })?;
    if !(profile.metrics.len()..=MAX_METRICS).contains(&metrics.len()) {
        return Err("there are too many metrics, or some have gone");
    }
    if profile.meta.default_metric.index() >= metrics.len().max(1) {
        return Err("the default metric does not exist");
    }
    profile.metrics = metrics;
    profile.paused = from.list(|from| from.span().map(|(start, end)| start..end))?;
    profile.warnings = from.list(|from| {
        Ok(Warning {
            kind: from.text()?.into(),
            count: from.number()?,
            message: from.text()?.into(),
        })
    })?;
    Ok(())
}
