//! What the user is looking at. It lives in the URL, so a reload or a pasted link restores it.

use std::ops::Range;

use flamewatch_protocol::control::ProfileId;
use flamewatch_protocol::{
    EventRef, Filter, FunctionColumn, Grouping, MarkerWindow, NodeKey, NodePath, Shape, Transform,
    WaitRef,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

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
    /// Where the timeline is panned and zoomed within the last of them. It changes no panel.
    pub viewport: Option<Range<i64>>,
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
    /// The function table's sorted column, and whether it is reversed.
    pub function_order: (FunctionColumn, bool),
    /// What the Markers panel lists, and in which order. Its `rows` stay empty.
    pub markers: MarkerWindow,
    /// The selected node. Empty for none, and until a tree has found the selected function.
    pub node: NodePath,
    /// The selected node's function, or the selected row of the function table.
    pub function: Option<NodeKey>,
    /// The selected slice or marker. The sidebar shows it in place of the node.
    pub event: Option<EventRef>,
    /// The selected wait, which the sidebar shows likewise.
    pub wait: Option<WaitRef>,
    /// Its row in the Markers panel.
    pub marker_row: u32,
    /// The slices whose durations are shown. Empty for none, and `None` for the last timed function.
    pub histogram: Option<String>,
}

/// What a change of the view means for Back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// Typing, selecting and panning only amend the present step.
    Amendment,
    /// Only the range differs. That is one step for each gesture, however often it moves.
    Range,
    Step,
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
        Filter { range, step: 0, ..self.filter.clone() }
    }

    /// A stack chart has one thread, and its roots on top.
    pub fn effective_shape(&self) -> Shape {
        if self.panel == Panel::StackChart { Shape::default() } else { self.shape }
    }

    /// Zooms to the dragged range, else to the viewport.
    pub fn zoom_to_selection(&mut self) {
        self.ranges.extend(self.filter.range.take().or(self.viewport.take()));
        self.viewport = None;
    }

    pub fn keep_ranges(&mut self, count: usize) {
        self.ranges.truncate(count);
        (self.filter.range, self.viewport) = (None, None);
    }

    /// Slices change rows, so the selected one goes.
    pub fn toggle_kernel_nesting(&mut self) {
        self.filter.merge_kernel ^= true;
        self.event = None;
    }

    pub fn show_panel(&mut self, panel: Panel) {
        let shape = self.effective_shape();
        self.panel = panel;
        if self.effective_shape() != shape {
            self.node.clear();
        }
    }

    /// An empty path selects nothing.
    pub fn select_node(&mut self, path: NodePath) {
        self.function = path.last().copied().filter(|key| key.is_code() && !key.is_box());
        (self.node, self.event, self.wait) = (path, None, None);
    }

    pub fn select_function(&mut self, key: Option<NodeKey>) {
        if self.node.last() != key.as_ref() {
            self.node.clear();
        }
        (self.function, self.event, self.wait) = (key, None, None);
    }

    pub fn select_event(&mut self, event: Option<EventRef>) {
        (self.event, self.wait) = (event, None);
    }

    pub fn select_wait(&mut self, wait: Option<WaitRef>) {
        (self.event, self.wait) = (None, wait);
    }

    /// Paths mean something else in another shape, so the zoom and the selected node go.
    pub fn reshape(&mut self, change: impl FnOnce(&mut Shape)) {
        change(&mut self.shape);
        (self.zoom, self.node, self.function) = Default::default();
    }

    /// The selected function stays selected, unless this takes it away.
    pub fn push_transform(&mut self, transform: Transform, step: String) {
        use Transform::*;
        match &transform {
            MergeFunction(_) | MergeNode(_) | CollapseLibrary(_) | Drop(_) => {
                self.select_node(Vec::new())
            }
            // The function's outermost call keeps its path.
            CollapseFunction(key) | CollapseRecursion(key) | CollapseDirectRecursion(key)
                if !self.effective_shape().inverted =>
            {
                let outermost = self.node.iter().position(|other| other == key);
                self.node.truncate(outermost.map_or(0, |depth| depth + 1));
            }
            _ => self.node.clear(),
        }
        self.filter.transforms.push(transform);
        self.steps.push(step);
        self.zoom.clear();
    }

    pub fn keep_transforms(&mut self, count: usize) {
        if count < self.filter.transforms.len() {
            self.node.clear();
        }
        self.filter.transforms.truncate(count);
        self.steps.truncate(count);
        if self.slower_than().is_none() {
            self.select_all_durations();
        }
        self.zoom.clear();
    }

    /// Paths that pass through a box change as it opens or closes, so those end above the first one.
    pub fn refold(&mut self, change: impl FnOnce(&mut Filter)) {
        change(&mut self.filter);
        self.zoom.truncate(self.zoom.iter().take_while(|key| !key.is_folded()).count());
        self.node.clear();
        self.function.take_if(|key| key.is_box());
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

    pub fn move_from(&self, earlier: &Self) -> Move {
        let settled = |view: &Self| Self {
            filter: Filter { range: None, search: String::new(), ..view.filter.clone() },
            viewport: None,
            node: Vec::new(),
            function: None,
            event: None,
            wait: None,
            marker_row: 0,
            ..view.clone()
        };
        match settled(self) == settled(earlier) {
            false => Move::Step,
            true if self.filter.range != earlier.filter.range => Move::Range,
            true => Move::Amendment,
        }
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

    /// `None` if the fields are not JSON. One that makes no sense, as in an old link, is left out.
    pub fn from_fields(fields: impl IntoIterator<Item = (String, String)>) -> Option<Self> {
        let parse = |fields| serde_json::from_value::<Self>(Value::Object(fields)).ok();
        let parsed =
            fields.into_iter().map(|(name, json)| Some((name, serde_json::from_str(&json).ok()?)));
        let mut fields: Map<String, Value> = parsed.collect::<Option<_>>()?;
        fields
            .retain(|name, value| parse(Map::from_iter([(name.clone(), value.clone())])).is_some());
        let mut view = parse(fields)?;
        view.steps.truncate(view.filter.transforms.len());
        Some(view)
    }
}

#[cfg(test)]
mod tests {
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
        view.select_node(view.zoom.clone());
        (view.viewport, view.markers.by_name) = (Some(1..2), true);
        assert_eq!(View::from_fields(view.to_fields()), Some(view));
        assert_eq!(View::from_fields([("profile".into(), "{".into())]), None);
        let old = [("profile", "3"), ("zoom", r#"["Gone"]"#)].map(|(a, b)| (a.into(), b.into()));
        assert_eq!(View::from_fields(old), Some(View::of(Some(3))));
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
