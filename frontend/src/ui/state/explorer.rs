//! The state that one profile's timeline, panels and sidebar share.

use std::ops::Range;

use flamewatch_protocol::control::ProfileId;
use flamewatch_protocol::*;
use leptos::prelude::*;

use super::Page;
use crate::transforms::Target;
use crate::ui::canvas::Palette;
use crate::ui::link::{Link, LiveQuery};
use crate::view::{Panel, View};

#[derive(Clone, Copy)]
pub struct Explorer {
    pub profile: ProfileId,
    pub view: RwSignal<View>,
    pub filter: Memo<Filter>,
    pub shape: Memo<Shape>,
    pub summary: LiveQuery<Summary>,
    pub totals: LiveQuery<Totals>,
    /// `None` unless a comparison is asked for.
    pub verdict: Memo<Option<Verdict>>,
    pub palette: Memo<Palette>,
    /// The metric in use.
    pub metric: Memo<MetricInfo>,
    pub is_live: Memo<bool>,
    /// Empty for none.
    pub node: RwSignal<NodePath>,
    /// Of the selected node, else of the whole selection.
    pub details: LiveQuery<NodeDetails>,
    /// Asks the panel to bring the selected node on screen.
    pub reveal_node: Trigger,
    /// The selected row of the function table.
    pub function: RwSignal<Option<FunctionRow>>,
    /// The selected slice or marker. The sidebar shows it in place of the node.
    pub event: RwSignal<Option<EventRef>>,
    pub event_details: LiveQuery<EventDetails>,
    /// Asks the timeline to bring an event on screen.
    pub reveal: RwSignal<Option<Reveal>>,
}

#[derive(Clone)]
pub struct Reveal {
    pub event: EventRef,
    pub time: Range<i64>,
    /// Zoom to it even if it can already be seen.
    pub zoom: bool,
}

impl Explorer {
    pub fn new(profile: ProfileId) -> Self {
        let (page, link) = (expect_context::<Page>(), expect_context::<Link>());
        let view = page.view;
        let filter = Memo::new(move |_| view.read().effective_filter());
        let merge_kernel = Memo::new(move |_| filter.read().merge_kernel);
        let summary = LiveQuery::<Summary>::new(profile, move || {
            Some(Query::Summary { merge_kernel: merge_kernel.get() })
        });
        let (event, node) = (RwSignal::new(None), RwSignal::new(NodePath::new()));
        // A stack chart has one thread, and its roots on top.
        let shape = Memo::new(move |_| {
            if view.read().panel == Panel::StackChart {
                Shape::default()
            } else {
                view.read().shape
            }
        });
        let verdict = follow_verdict(profile, filter);
        let explorer = Self {
            profile,
            view,
            filter,
            shape,
            summary,
            totals: LiveQuery::new(profile, move || Some(Query::Totals { filter: filter.get() })),
            verdict,
            palette: Memo::new(move |_| Palette {
                categories: summary
                    .get()
                    .map(|summary| summary.categories.clone())
                    .unwrap_or_default(),
                dark: page.dark.get(),
            }),
            metric: Memo::new(move |_| {
                let metrics =
                    summary.get().map(|summary| summary.metrics.clone()).unwrap_or_default();
                let chosen = metrics.iter().find(|metric| metric.name == filter.read().metric);
                let verdict = verdict.read();
                let compared = verdict.iter().map(|it| &it.metric).find(|it| metrics.contains(it));
                chosen.or(compared).or(metrics.first()).cloned().unwrap_or_default()
            }),
            is_live: Memo::new(move |_| {
                link.profiles.read().iter().any(|open| open.id == profile && open.live)
            }),
            node,
            details: LiveQuery::new(profile, move || {
                Some(Query::Node { filter: filter.get(), shape: shape.get(), path: node.get() })
            }),
            reveal_node: Trigger::new(),
            function: RwSignal::new(None),
            event,
            event_details: LiveQuery::new(profile, move || {
                let filter = Filter { merge_kernel: merge_kernel.get(), ..Filter::default() };
                Some(Query::Event { filter, event: event.get()? })
            }),
            reveal: RwSignal::new(None),
        };
        // A path or a row means something else in another shape or nesting.
        Effect::watch(move || shape.get(), move |_, _, _| node.write().clear(), false);
        Effect::watch(move || merge_kernel.get(), move |_, _, _| event.set(None), false);
        explorer
    }

    pub fn select_node(self, path: NodePath) {
        self.event.set(None);
        self.node.set(path);
    }

    /// What keys and menus act on.
    pub fn target(self) -> Option<Target> {
        let node = |label: &NodeLabel, category: u16, path: NodePath| Target::Node {
            label: label.clone(),
            category: (category, self.palette.read().label(category)),
            path,
            inverted: self.shape.get().inverted,
        };
        if self.event.read().is_some() {
            let row =
                self.event_details.current()?.row.clone().filter(|row| row.event.row.is_some())?;
            return Some(Target::Slice { name: row.name });
        }
        if self.view.read().panel == Panel::Functions {
            return self.function.get().map(|row| node(&row.label, row.category, Vec::new()));
        }
        let details = self.details.current().filter(|details| !details.path.is_empty())?;
        Some(node(details.label.as_ref()?, details.category, details.path.clone()))
    }

    /// Selects the time from the selected slice or marker to another.
    pub fn select_span_to(self, other: &Range<i64>) -> Option<()> {
        let first = self.event_details.current()?.row.clone()?.time;
        let span = first.start.min(other.start)..first.end.max(other.end);
        self.view.write().filter.range = Some(span).filter(|span| !span.is_empty());
        Some(())
    }

    /// The range zoomed to in the breadcrumb, else the whole profile.
    pub fn limits(self) -> Option<Range<i64>> {
        self.view.read().ranges.last().cloned().or(self.summary.get()?.bounds.clone())
    }

    pub fn show_event(self, row: &EventRow, zoom: bool) {
        self.event.set(Some(row.event));
        self.reveal.set(Some(Reveal { event: row.event, time: row.time.clone(), zoom }));
    }

    /// Follows a path's details while there is one.
    pub fn node_details(
        self,
        path: impl Fn() -> Option<NodePath> + Send + Sync + 'static,
    ) -> LiveQuery<NodeDetails> {
        LiveQuery::new(self.profile, move || {
            Some(Query::Node { filter: self.filter.get(), shape: self.shape.get(), path: path()? })
        })
    }

    /// The panels show changes.
    pub fn is_comparing(self) -> bool {
        self.verdict.read().as_ref().is_some_and(|verdict| verdict.refusal.is_none())
    }

    pub fn origin(self) -> i64 {
        self.summary.get().map_or(0, |summary| summary.origin)
    }
}

/// The verdict on the filter's comparison. `None` with no comparison, and until the first answer.
fn follow_verdict(profile: ProfileId, filter: Memo<Filter>) -> Memo<Option<Verdict>> {
    let verdict = LiveQuery::<Verdict>::new(profile, move || {
        let filter = Filter { search: String::new(), ..filter.get() };
        filter.compare.is_some().then_some(Query::Verdict { filter })
    });
    Memo::new(move |_| {
        filter.read().compare.as_ref()?;
        verdict.get().map(|verdict| Verdict::clone(&verdict))
    })
}
