//! Work that stands far above the usual load, once or at regular times, or that regularly stops.

use std::ops::Range;

use flamewatch_profile::{MetricId, ThreadId, Time};
use flamewatch_protocol::{FindingView, format};

use super::Found;
use super::evidence::{Evidence, LEAST_TIME, length};
use super::load::{Load, stretches};

const LEAST_REPEATS: usize = 3;
/// How far the times between repeats may be from their median.
const JITTER: f64 = 0.2;
/// In bins. Anything shorter may be how samples happened to fall.
const SHORTEST: usize = 3;

pub fn find(evidence: &Evidence) -> Option<Found> {
    let load = evidence.load.as_ref().filter(|_| evidence.profile.paused.is_empty())?;
    let usual = median(load.all.iter().map(|&busy| busy.into()))?;
    let where_load = |is_unusual: &dyn Fn(f64) -> bool| -> Vec<Range<Time>> {
        let bins = (0..load.all.len()).filter(|&bin| is_unusual(load.all[bin].into()));
        // Starting and ending are always unlike the rest.
        let edge = load.all.len() / 50 + 1;
        let is_inside =
            |bins: &Range<usize>| bins.start >= edge && bins.end + edge <= load.all.len();
        let found =
            stretches(bins, 1).into_iter().filter(|it| it.len() >= SHORTEST && is_inside(it));
        found.map(|bins| load.time(&bins)).collect()
    };
    let bursts = where_load(&|busy| busy >= (2.5 * usual).max(usual + 0.5));
    let stalls = where_load(&|busy| usual >= 0.3 && busy <= 0.1 * usual);
    let all = &evidence.scope.threads;
    periodic(evidence, &bursts, "a burst of work takes", load.metric, all)
        .or_else(|| {
            periodic(evidence, &stalls, "work stops for", evidence.blocked?, &load.workers())
        })
        .or_else(|| single(evidence, load, &bursts))
}

fn periodic(
    evidence: &Evidence,
    times: &[Range<Time>],
    what: &str,
    metric: MetricId,
    threads: &[ThreadId],
) -> Option<Found> {
    let gaps = || times.windows(2).map(|pair| length(&(pair[0].start..pair[1].start)));
    let period = median(gaps()).filter(|_| times.len() >= LEAST_REPEATS)?;
    let regular = gaps().filter(|gap| (gap - period).abs() <= JITTER * period).count();
    let covered = (regular + 2) as f64 * period;
    if 5 * regular < 4 * gaps().count() || covered < 0.5 * length(evidence.span.as_ref()?) {
        return None;
    }
    let (usual, longest) =
        (median(times.iter().map(length))?, times.iter().max_by_key(|it| it.end - it.start)?);
    let (weights, is_wait) =
        (evidence.weigh(metric, threads, times), Some(metric) == evidence.blocked);
    let (place, function) = match is_wait {
        true => evidence.mostly_waiting_in(&weights),
        false => evidence.mostly_in(&weights, "in"),
    };
    let subject = format!("Every {}", format::duration(period));
    Some(Found {
        kind: "periodic-stall",
        importance: 0.9 + usual / period,
        text: format!("{subject}, {what} {}{place}", format::duration(usual)),
        subject,
        view: FindingView {
            metric: if is_wait { "blocked" } else { "" }.into(),
            range: Some(longest.clone()),
            ..evidence.view(threads, function)
        },
    })
}

fn single(evidence: &Evidence, load: &Load, bursts: &[Range<Time>]) -> Option<Found> {
    let longest = bursts.iter().max_by_key(|it| it.end - it.start)?;
    let (time, all) = (length(longest), bursts.iter().map(length).sum::<f64>());
    let is_brief = time <= 0.25 * length(evidence.span.as_ref()?);
    if time < LEAST_TIME as f64 || time < 0.5 * all || !is_brief {
        return None;
    }
    let ran = evidence.weigh(load.metric, &evidence.scope.threads, std::slice::from_ref(longest));
    let (place, function) = evidence.mostly_in(&ran, "in");
    let at = format::duration(length(&(evidence.profile.meta.origin..longest.start)));
    Some(Found {
        kind: "spike",
        importance: 0.5,
        text: format!("At {at}, a spike of work takes {}{place}", format::duration(time)),
        subject: "spike".into(),
        view: FindingView { range: Some(longest.clone()), ..evidence.view(&[], function) },
    })
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_unstable_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
