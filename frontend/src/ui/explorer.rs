//! The screen of one profile, and the state that its timeline, panels and sidebar share.

use std::ops::Range;

use flamewatch_protocol::control::ProfileId;
use flamewatch_protocol::*;
use leptos::html;
use leptos::prelude::*;

use super::app::Page;
use super::browser::px;
use super::canvas::Palette;
use super::footer::Footer;
use super::link::{Feed, Link};
use super::output::Output;
use super::panels::Panels;
use super::source::SourceView;
use super::timeline::Timeline;
use super::widgets::Splitter;
use crate::tracks;
use crate::transforms::Target;
use crate::view::{Panel, View};

#[derive(Clone, Copy)]
pub struct Explorer {
    pub profile: ProfileId,
    pub view: RwSignal<View>,
    pub filter: Memo<Filter>,
    pub shape: Memo<Shape>,
    pub summary: Feed<Summary>,
    pub totals: Feed<Totals>,
    /// `None` unless a comparison is asked for.
    pub verdict: Memo<Option<Verdict>>,
    pub palette: Memo<Palette>,
    /// The metric in use.
    pub metric: Memo<MetricInfo>,
    pub is_live: Memo<bool>,
    /// Empty for none.
    pub node: RwSignal<NodePath>,
    /// Of the selected node, else of the whole selection.
    pub details: Feed<NodeDetails>,
    /// Asks the panel to bring the selected node on screen.
    pub reveal_node: Trigger,
    /// The selected row of the function table.
    pub function: RwSignal<Option<FunctionRow>>,
    /// The selected slice or marker. The sidebar shows it in place of the node.
    pub event: RwSignal<Option<EventRef>>,
    pub event_details: Feed<EventDetails>,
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
    fn new(profile: ProfileId) -> Self {
        let (page, link) = (expect_context::<Page>(), expect_context::<Link>());
        let view = page.view;
        let filter = Memo::new(move |_| view.read().effective_filter());
        let merge_kernel = Memo::new(move |_| filter.read().merge_kernel);
        let summary = Feed::<Summary>::new(profile, move || {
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
        let verdict = super::compare::follow_verdict(profile, filter);
        let explorer = Self {
            profile,
            view,
            filter,
            shape,
            summary,
            totals: Feed::new(profile, move || Some(Query::Totals { filter: filter.get() })),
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
            details: Feed::new(profile, move || {
                Some(Query::Node { filter: filter.get(), shape: shape.get(), path: node.get() })
            }),
            reveal_node: Trigger::new(),
            function: RwSignal::new(None),
            event,
            event_details: Feed::new(profile, move || {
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
    ) -> Feed<NodeDetails> {
        Feed::new(self.profile, move || {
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

#[component]
pub fn ProfileScreen(profile: ProfileId) -> impl IntoView {
    let explorer = Explorer::new(profile);
    provide_context(explorer);
    let is_timed = Memo::new(move |_| {
        explorer.summary.get().map(|summary| summary.bounds.is_some() || explorer.is_live.get())
    });
    let (screen, timeline_height) = (NodeRef::<html::Main>::new(), RwSignal::new(None::<f64>));
    let is_trace = Memo::new(move |_| {
        explorer.summary.get().is_some_and(|summary| tracks::is_trace(&summary))
    });
    let resize = move |y: f64| {
        timeline_height
            .set(screen.get().map(|screen| (y - screen.get_bounding_client_rect().top()).max(0.0)))
    };
    view! {
        <main class="explorer" node_ref=screen aria-busy=move || is_timed.read().is_none().to_string()>
            <Show when=move || is_timed.get() == Some(true)>
                <div class="timeline-frame" class:tall=is_trace class:resized=move || timeline_height.read().is_some() style:height=move || timeline_height.get().map(px)>
                    <Timeline />
                </div>
                <Splitter label="Height of the timeline" move_to=Callback::new(resize) reset=Callback::new(move |()| timeline_height.set(None)) />
            </Show>
            <Show when=move || is_timed.get().is_some()>
                <Panels />
                <SourceView />
                <Output />
                <Footer />
            </Show>
        </main>
    }
}
