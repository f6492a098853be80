//! What the user is looking at. It lives in the URL, so a reload or a pasted link restores it.

use std::ops::Range;

use flamewatch_protocol::control::ProfileId;
use flamewatch_protocol::{Filter, Grouping, NodePath, Shape, Transform};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    /// `None` is the start page.
    pub profile: Option<ProfileId>,
    pub panel: Panel,
    /// Its range is the one dragged in the timeline, and not yet zoomed to.
    #[serde(flatten)]
    pub filter: Filter,
    #[serde(flatten)]
    pub shape: Shape,
    /// The ranges zoomed to, outermost first.
    pub ranges: Vec<Range<i64>>,
    /// The flame graph's zoomed node.
    pub zoom: NodePath,
    pub heaviest_first: bool,
    /// The flame graph grows upwards, instead of hanging from the top.
    pub root_at_bottom: bool,
    /// What the breadcrumb calls each of the filter's transforms.
    pub steps: Vec<String>,
    pub grouping: Grouping,
    /// `None` leaves the choice to the profile's contents.
    pub color_by_library: Option<bool>,
    /// The function whose source and assembly are open.
    pub source: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Panel {
    #[default]
    FlameGraph,
    CallTree,
    Functions,
    StackChart,
    Markers,
    HeatMap,
}

impl Panel {
    pub const ALL: [Self; 6] = [
        Self::FlameGraph,
        Self::CallTree,
        Self::Functions,
        Self::StackChart,
        Self::Markers,
        Self::HeatMap,
    ];

    pub fn label(self) -> &'static str {
        match self {
            Self::FlameGraph => "Flame graph",
            Self::CallTree => "Call tree",
            Self::Functions => "Functions",
            Self::StackChart => "Stack chart",
            Self::Markers => "Markers",
            Self::HeatMap => "Heat map",
        }
    }
}

impl View {
    pub fn of(profile: Option<ProfileId>) -> Self {
        Self { profile, ..Self::default() }
    }

    /// What the panels count: the dragged range, else the one zoomed to.
    pub fn effective_filter(&self) -> Filter {
        let range = self.filter.range.as_ref().or(self.ranges.last()).cloned();
        Filter { range, ..self.filter.clone() }
    }

    pub fn zoom_to_selection(&mut self) {
        self.ranges.extend(self.filter.range.take());
    }

    /// Paths mean something else in another shape, so the zoom goes.
    pub fn reshape(&mut self, change: impl FnOnce(&mut Shape)) {
        change(&mut self.shape);
        self.zoom.clear();
    }

    pub fn push_transform(&mut self, transform: Transform, step: String) {
        self.filter.transforms.push(transform);
        self.steps.push(step);
        self.zoom.clear();
    }

    pub fn keep_transforms(&mut self, count: usize) {
        self.filter.transforms.truncate(count);
        self.steps.truncate(count);
        self.zoom.clear();
    }

    /// Selects only these threads, or with `extend` adds them. Doing so again takes them away.
    pub fn toggle_threads(&mut self, threads: &[u32], extend: bool) {
        let selected = &mut self.filter.threads;
        let had_all = threads.iter().all(|thread| selected.contains(thread));
        let had_only_these = had_all && selected.len() == threads.len();
        selected.retain(|thread| extend && !threads.contains(thread));
        if !(had_only_these || extend && had_all) {
            selected.extend(threads);
        }
    }

    /// Whether Back should return to `earlier`. Typing and dragging only amend the present step.
    pub fn is_a_step_from(&self, earlier: &Self) -> bool {
        let settled = |view: &Self| Self {
            filter: Filter { range: None, search: String::new(), ..view.filter.clone() },
            ..view.clone()
        };
        settled(self) != settled(earlier)
    }

    /// The fields that differ from the default, each as JSON.
    pub fn to_fields(&self) -> Vec<(String, String)> {
        let fields = |view: &Self| match serde_json::to_value(view) {
            Ok(Value::Object(fields)) => fields,
            _ => Default::default(),
        };
        let defaults = fields(&Self::default());
        let changed =
            fields(self).into_iter().filter(|(name, value)| defaults.get(name) != Some(value));
        changed.map(|(name, value)| (name, value.to_string())).collect()
    }

    /// `None` if the fields are not a view's.
    pub fn from_fields(fields: impl IntoIterator<Item = (String, String)>) -> Option<Self> {
        let parsed =
            fields.into_iter().map(|(name, json)| Some((name, serde_json::from_str(&json).ok()?)));
        serde_json::from_value(Value::Object(parsed.collect::<Option<_>>()?)).ok()
    }
}

#[cfg(test)]
mod tests {
    use flamewatch_protocol::NodeKey;

    use super::*;

    #[test]
    fn a_view_survives_its_url() {
        let mut view = View::of(Some(3));
        assert_eq!(view.to_fields(), [("profile".into(), "3".into())]);
        view.filter.range = Some(1_700_000_000_000_000_001..1_700_000_000_000_000_002);
        view.filter.search = "a&b=\"c\"".into();
        view.shape.inverted = true;
        view.push_transform(Transform::Drop(NodeKey::Function(2)), "Drop: f".into());
        view.zoom = vec![NodeKey::Thread(1), NodeKey::Unnamed(None)];
        assert_eq!(View::from_fields(view.to_fields()), Some(view));
        assert_eq!(View::from_fields([("profile".into(), "{".into())]), None);
    }

    #[test]
    fn clicking_threads_selects_adds_and_clears() {
        let mut view = View::default();
        let mut click = |threads: &[u32], extend| {
            view.toggle_threads(threads, extend);
            view.filter.threads.clone()
        };
        assert_eq!(click(&[1], false), [1]);
        assert_eq!(click(&[2, 3], true), [1, 2, 3]);
        assert_eq!(click(&[2], true), [1, 3]);
        assert_eq!(click(&[3], false), [3]);
        assert_eq!(click(&[3], false), [0u32; 0]);
    }
}
