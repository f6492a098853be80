//! How a finding reads, and the view to which it leads.

use flamewatch_protocol::{Filter, FindingPanel, FindingView, NodeKey};

use crate::view::{Panel, View};

/// Findings are about the range that is zoomed to, so that following one leaves the others in place.
pub fn filter(view: &View) -> Filter {
    Filter { range: view.ranges.last().cloned(), ..Filter::default() }
}

/// It drops whatever could hide the finding, and keeps how the user likes things to look.
pub fn destination(
    from: &View,
    finding: &FindingView,
    offers_source: impl Fn(u32) -> bool,
) -> View {
    let FindingView { panel, metric, threads, range, function, line } = finding.clone();
    let key = function.map(|label| label.key);
    View {
        panel: if panel == FindingPanel::Function { Panel::Functions } else { Panel::FlameGraph },
        filter: Filter { metric, threads, range, ..Filter::default() },
        function: key,
        source: match key.zip(line) {
            Some((NodeKey::Function(id), _)) => Some(id).filter(|&id| offers_source(id)),
            _ => None,
        },
        ranges: from.ranges.clone(),
        heaviest_first: from.heaviest_first,
        root_at_bottom: from.root_at_bottom,
        color_by_library: from.color_by_library,
        ..View::of(from.profile)
    }
}

/// The text before and after the subject. A function `work` must not be found in `worker`.
pub fn around<'a>(text: &'a str, subject: &str) -> Option<(&'a str, &'a str)> {
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    let parts =
        text.match_indices(subject).map(|(at, _)| (&text[..at], &text[at + subject.len()..]));
    parts.min_by_key(|(before, after)| before.ends_with(is_letter) || after.starts_with(is_letter))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_subject_is_a_whole_word() {
        let parts = super::around("2 workers wait in work, mostly", "work");
        assert_eq!(parts, Some(("2 workers wait in ", ", mostly")));
    }
}
