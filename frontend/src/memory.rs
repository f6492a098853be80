//! The metrics of memory, which share one button of the switch.

use flamewatch_protocol::{MetricInfo, Summary};

/// The button leads to the first that a profile has.
const METRICS: [(&str, &str); 6] = [
    ("leaked", "Bytes allocated in the range, and not freed by its end"),
    ("resident", "Bytes that a stack first touched, and that are resident at the range's end"),
    ("peak", "Bytes held when the heap was largest in the range"),
    ("allocated", "Bytes allocated in the range, whether freed or not"),
    ("allocations", "Calls of the allocator in the range"),
    ("temporary", "Allocations that were freed within a millisecond"),
];
/// With these warnings, the heap's metrics may miss most of the memory.
const UNSEEN_HEAP: [&str; 2] = ["static_allocator", "sanitized_heap"];

/// `None` if it is no metric of memory.
pub fn meaning(metric: &str) -> Option<&'static str> {
    METRICS.into_iter().find(|&(name, _)| name == metric).map(|(_, meaning)| meaning)
}

/// The metric that the button stands for: the chosen one, or else the best one to start with.
pub fn shown(summary: &Summary, chosen: &str) -> Option<MetricInfo> {
    let is_unseen = summary.warnings.iter().any(|it| UNSEEN_HEAP.contains(&&*it.kind));
    let first = [meaning(chosen).map(|_| chosen), is_unseen.then_some("resident")];
    let mut names = first.into_iter().flatten().chain(METRICS.map(|(name, _)| name));
    names.find_map(|name| summary.metrics.iter().find(|it| it.name == name).cloned())
}

#[cfg(test)]
mod tests {
    use flamewatch_protocol::WarningInfo;

    use super::*;

    #[test]
    fn the_button_starts_with_leaks_unless_the_heap_cannot_be_seen() {
        let metric = |name: &str| MetricInfo { name: name.into(), unit: String::new() };
        let metrics = ["samples", "peak", "leaked", "resident"].map(metric).into();
        let mut summary = Summary { metrics, ..Summary::default() };
        assert_eq!(shown(&summary, "samples"), Some(metric("leaked")));
        summary.warnings.push(WarningInfo { kind: UNSEEN_HEAP[0].into(), ..Default::default() });
        assert_eq!(shown(&summary, "samples"), Some(metric("resident")));
        assert_eq!(shown(&summary, "peak"), Some(metric("peak")));
        summary.metrics.truncate(1);
        assert_eq!(shown(&summary, "samples"), None);
    }
}
