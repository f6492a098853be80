//! How changes are worded and coloured, and how a view starts, turns and ends a comparison.

use flamewatch_protocol::control::ProfileId;
use flamewatch_protocol::{Change, Changes, ComparedPart, Comparison, Query, Roots, Swapped};

use crate::color::{self, Rgb};
use crate::format;
use crate::view::{Panel, View};

/// In the light and the dark theme.
const GROWN: [Rgb; 2] = [[222, 38, 52], [255, 92, 92]];
const SHRUNK: [Rgb; 2] = [[0, 96, 223], [64, 156, 255]];
const BACKGROUND: [Rgb; 2] = [[255, 255, 255], [40, 41, 48]];
const UNCHANGED: [Rgb; 2] = [[228, 228, 234], [58, 59, 68]];

/// A CSS class: `grown`, `shrunk` or `noise`.
pub fn trend(change: &Change) -> &'static str {
    match change.amount() > 0.0 {
        _ if !change.stands_out() => "noise",
        true => "grown",
        false => "shrunk",
    }
}

/// A mean of runs is rounded, since its last digits are noise.
pub fn amount(value: f64, unit: &str) -> String {
    match unit {
        "percent" => format::percent(value, 100.0),
        _ if value >= 100.0 => format::amount(value.round(), unit),
        _ if value >= 1.0 => format::amount((value * 10.0).round() / 10.0, unit),
        _ => format::amount(value, unit),
    }
}

/// Empty for no change. Shares differ by percentage points.
pub fn difference(change: &Change, unit: &str) -> String {
    let size = change.amount().abs();
    match unit {
        _ if size == 0.0 => String::new(),
        "percent" if size < 0.095 => format!("{}{size:.2} pt", sign(change)),
        "percent" => format!("{}{size:.1} pt", sign(change)),
        _ => format!("{}{}", sign(change), amount(size, unit)),
    }
}

/// The change relative to the weight before. Empty for no change.
pub fn relative(change: &Change) -> String {
    match (change.before, change.after) {
        (before, after) if before == after => String::new(),
        (0.0, _) => "new".into(),
        (_, 0.0) => "gone".into(),
        (before, after) if after >= 10.0 * before => format!("×{:.0}", after / before),
        (before, after) if after >= 2.0 * before => format!("×{:.1}", after / before),
        (before, _) => format!("{}{:.1}%", sign(change), 100.0 * change.amount().abs() / before),
    }
}

fn sign(change: &Change) -> char {
    if change.amount() > 0.0 { '+' } else { '−' }
}

/// How a flame graph's box shows its change.
pub struct Look {
    pub fill: Rgb,
    /// Its colour, and its share of the box. On the graph's scale it is as long as half the change.
    pub strip: Option<(Rgb, f64)>,
    pub note: String,
}

/// By the change in total weight or, where callees make up for it, in self weight.
pub fn look(changes: &Changes, dark: bool) -> Look {
    let (theme, Changes { total, own }) = (usize::from(dark), changes);
    let (change, prefix) = match () {
        () if total.stands_out() => (total, ""),
        () if own.stands_out() => (own, "self "),
        () => return Look { fill: UNCHANGED[theme], strip: None, note: String::new() },
    };
    let hue = if change.amount() > 0.0 { GROWN[theme] } else { SHRUNK[theme] };
    let share = change.amount().abs() / (total.before + total.after);
    // The function that changed is stronger than the callers that only pass its change on.
    let least = if own.stands_out() { 0.32 } else { 0.16 };
    let fill = color::mix(BACKGROUND[theme], hue, least + 0.3 * share.sqrt() as f32);
    Look { fill, strip: Some((hue, share)), note: format!("{prefix}{}", relative(change)) }
}

impl View {
    pub fn selected_part(&self) -> ComparedPart {
        ComparedPart { threads: self.filter.threads.clone(), range: self.effective_filter().range }
    }

    /// Goes to a panel that shows comparisons. Threads are not matched, so they cannot be roots.
    pub fn compare(&mut self, comparison: Comparison) {
        self.filter.compare = Some(comparison);
        if self.shape.roots != Roots::Merged {
            self.reshape(|shape| shape.roots = Roots::Merged);
        }
        if !self.panel.compares() {
            self.show_panel(Panel::FlameGraph);
        }
    }

    pub fn compare_with(&mut self, before: ProfileId, normalize: bool) {
        self.compare(Comparison { before: vec![before], normalize, ..Comparison::default() });
    }

    /// The present selection becomes "before", and whatever is selected next "after".
    pub fn pin_selection(&mut self) {
        let part = self.selected_part();
        // Two ranges are seldom equally long.
        let normalize = part.range.is_some() || part.threads.is_empty();
        let before = Vec::from_iter(self.profile);
        self.compare(Comparison { before, part: Some(part), normalize, ..Comparison::default() });
    }

    /// What [`Self::swapped`] needs from the engine.
    pub fn swapping_query(&self) -> Query {
        let paths = vec![self.zoom.clone(), self.node.clone(), Vec::from_iter(self.function)];
        Query::Swapped { filter: self.effective_filter(), paths }
    }

    /// The same comparison the other way round.
    pub fn swapped(&self, Swapped { profile, filter, paths }: Swapped) -> Option<Self> {
        let [zoom, node, function] = <[_; 3]>::try_from(paths).ok()?;
        let function = function.first().copied();
        let mut view =
            Self { profile: Some(profile?), filter, zoom, node, function, ..self.clone() };
        view.ranges.clear();
        if profile != self.profile || !self.ranges.is_empty() {
            (view.viewport, view.event, view.source) = (None, None, None);
        }
        if profile != self.profile && self.filter.range.is_none() && !self.ranges.is_empty() {
            view.zoom_to_selection();
        }
        Some(view)
    }
}

impl Panel {
    pub fn compares(self) -> bool {
        matches!(self, Self::FlameGraph | Self::CallTree | Self::Functions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(before: f64, after: f64, significant: Option<bool>) -> Change {
        Change { before, after, significant, ..Change::default() }
    }

    #[test]
    fn changes_read_as_people_say_them() {
        let pairs =
            [(200.0, 221.0), (200.0, 50.0), (0.0, 5.0), (5.0, 0.0), (2.0, 50.0), (3.0, 3.0)];
        assert_eq!(
            pairs.map(|(before, after)| relative(&change(before, after, None))),
            ["+10.5%", "−75.0%", "new", "gone", "×25", ""]
        );
        assert_eq!(difference(&change(60.0, 57.46, None), "percent"), "−2.5 pt");
        assert_eq!(difference(&change(1e6, 3.5e6, None), "nanoseconds"), "+2.50 ms");
    }

    #[test]
    fn noise_is_grey_growth_red_and_vanished_code_blue_all_along() {
        let of = |total| look(&Changes { total, ..Changes::default() }, false);
        assert_eq!(of(change(100.0, 130.0, Some(false))).fill, UNCHANGED[0]);
        assert_eq!(of(change(100.0, 300.0, Some(true))).strip, Some((GROWN[0], 0.5)));
        assert_eq!(of(change(100.0, 0.0, None)).strip, Some((SHRUNK[0], 1.0)));
    }
}
