//! While a range is dragged over very many samples, the panels follow it on a part of them.

use flamewatch_protocol::{Filter, Summary};

/// About this many show any box of a pixel, and change quickly enough for each frame.
const DRAFT_SAMPLES: u64 = 400_000;
const LEAST_STEP: u64 = 4;

/// For [`Filter::step`]. Other metrics can have most of their weight in a few rows, so they get none.
pub fn step(summary: &Summary, filter: &Filter) -> u32 {
    let default = summary.metrics.first().map_or("", |metric| &metric.name);
    let metric = if filter.metric.is_empty() { default } else { &filter.metric };
    let threads = summary.processes.iter().flat_map(|process| &process.threads);
    let chosen = threads.filter(|it| filter.threads.is_empty() || filter.threads.contains(&it.id));
    let step = chosen.map(|thread| thread.samples).sum::<u64>() / DRAFT_SAMPLES;
    if metric != "samples" || filter.compare.is_some() || step < LEAST_STEP {
        return 0;
    }
    // It seldom changes while a recording grows, and is not in step with round periods.
    (1 << step.ilog2().min(30)) + 1
}

#[cfg(test)]
mod tests {
    use flamewatch_protocol::{MetricInfo, ProcessInfo, ThreadInfo};

    use super::*;

    #[test]
    fn only_very_many_counted_samples_get_a_draft() {
        let thread = |id, samples| ThreadInfo { id, samples, ..ThreadInfo::default() };
        let threads = vec![thread(0, 10_000_000), thread(1, 1_000_000)];
        let summary = Summary {
            metrics: vec![MetricInfo { name: "samples".into(), ..MetricInfo::default() }],
            processes: vec![ProcessInfo { threads, ..ProcessInfo::default() }],
            ..Summary::default()
        };
        assert_eq!(step(&summary, &Filter::default()), 17);
        assert_eq!(step(&summary, &Filter { threads: vec![1], ..Filter::default() }), 0);
        assert_eq!(step(&summary, &Filter { metric: "blocked".into(), ..Filter::default() }), 0);
    }
}
