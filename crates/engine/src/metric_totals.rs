//! The weight of the selection in several metrics at once, without a tree for each.

use flamewatch_profile::{Classifier, PairId};
use flamewatch_protocol::MetricTotals;

use crate::scope::Scope;

pub fn metric_totals(scope: &Scope, classifier: &Classifier, names: &[String]) -> MetricTotals {
    let mut shown: Vec<Option<bool>> = vec![None; usize::from(u16::MAX) + 1];
    let mut shows =
        |pair: PairId| *shown[usize::from(pair.0)].get_or_insert_with(|| scope.shows(pair));
    let total = |name: &String| {
        let Some(metric) = scope.profile.metric_named(name) else { return 0.0 };
        let (scope, mut sum) = (scope.by(metric), 0i64);
        for &thread in &scope.threads {
            scope.each_weight(thread, |stack, _, weight| {
                if weight != 0 && shows(classifier.of_stack(stack)) {
                    sum = sum.saturating_add(weight);
                }
            });
        }
        scope.value(sum)
    };
    MetricTotals { totals: names.iter().map(total).collect() }
}
