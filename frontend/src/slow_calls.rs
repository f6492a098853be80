//! How a view shows the histogram of some slices' durations, and selects its slow end.

use flamewatch_protocol::{Comparison, Durations, Summary, Transform};

use crate::format;
use crate::view::View;

/// The label of the recorder's fact for each function whose calls are slices.
const TIMED_FUNCTION: &str = "Timed function";
/// Of the tallest bar, so that one slow call among a million can be seen and clicked.
const LOWEST_BAR: f64 = 0.1;
const MOST_LABELS: usize = 8;

/// In the order in which their timing began.
pub fn timed_functions(summary: &Summary) -> Vec<String> {
    let timed = summary.facts.iter().filter(|(label, _)| label == TIMED_FUNCTION);
    timed.map(|(_, name)| name.clone()).collect()
}

/// From 0 to 1, on a logarithmic scale.
pub fn bar_height(count: u32, all: &Durations) -> f64 {
    let most = all.bins.iter().map(|bin| bin.count).max().unwrap_or(1);
    match count {
        0 => 0.0,
        _ if count >= most => 1.0,
        _ => LOWEST_BAR + (1.0 - LOWEST_BAR) * f64::from(count).ln() / f64::from(most).ln(),
    }
}

/// One bar in this many has its lower limit written below it.
pub fn label_stride(all: &Durations) -> usize {
    all.bins.len().div_ceil(MOST_LABELS).max(1)
}

impl View {
    /// The slices whose histogram is on screen.
    pub fn histogram_of(&self, timed: &[String]) -> Option<String> {
        self.histogram.as_ref().or(timed.last()).filter(|name| !name.is_empty()).cloned()
    }

    /// An empty name closes the histogram.
    pub fn show_histogram(&mut self, name: &str) {
        self.select_all_durations();
        self.histogram = Some(name.into());
    }

    /// The limit above which slices are selected.
    pub fn slower_than(&self) -> Option<i64> {
        self.filter.transforms.iter().rev().find_map(|transform| match transform {
            Transform::WithinSlicesLasting(_, durations) => Some(durations.start.saturating_sub(1)),
            _ => None,
        })
    }

    /// Keeps the slices that took longer, with their waits, and compares them with the rest if there is one.
    pub fn select_slower(&mut self, name: &str, limit: i64, has_rest: bool, summary: &Summary) {
        let is_first = self.slower_than().is_none();
        self.show_histogram(name);
        if is_first && summary.metrics.iter().any(|metric| metric.name == "wall") {
            self.filter.metric = "wall".into();
        }
        let step = format!("Over {}: {name}", format::duration(limit.max(0) as f64));
        self.push_transform(Transform::within_slower(name.into(), limit), step);
        self.event = None;
        // A comparison of two recordings goes on, between the slow slices of each.
        if has_rest && self.filter.compare.is_none() {
            let before = Vec::from_iter(self.profile);
            self.compare(Comparison { before, with_faster_slices: true, ..Comparison::default() });
        }
    }

    pub fn select_all_durations(&mut self) {
        let is_by_duration = |it: &Transform| matches!(it, Transform::WithinSlicesLasting(..));
        if let Some(place) = self.filter.transforms.iter().rposition(is_by_duration) {
            self.filter.transforms.remove(place);
            self.steps.drain(place.min(self.steps.len())..(place + 1).min(self.steps.len()));
        }
        self.filter.compare.take_if(|comparison| comparison.with_faster_slices);
    }

    pub fn compares_slow_with_usual(&self) -> bool {
        self.filter.compare.as_ref().is_some_and(|comparison| comparison.with_faster_slices)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_limit_replaces_the_last_and_the_comparison_ends_with_it() {
        let (mut view, summary) = (View::of(Some(1)), Summary::default());
        view.select_slower("f", 2_000_000, true, &summary);
        view.push_transform(Transform::HideInlined, "Hide inline frames".into());
        view.select_slower("f", 5_000_000, true, &summary);
        assert_eq!(view.steps, ["Hide inline frames", "Over 5.00 ms: f"]);
        assert_eq!((view.slower_than(), view.compares_slow_with_usual()), (Some(5_000_000), true));
        view.keep_transforms(1);
        assert_eq!(view.filter.compare, None);
    }
}
