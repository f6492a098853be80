//! The screen of one profile, and the state that its timeline, panels and sidebar share.

use std::ops::Range;

use flamewatch_protocol::control::ProfileId;
use flamewatch_protocol::*;
use leptos::prelude::*;
use leptos::{ev, html};

use super::app::Page;
use super::browser::{self, px};
use super::canvas::Palette;
use super::footer::Footer;
use super::link::{Feed, Link};
use super::output::Output;
use super::panels::Panels;
use super::timeline::Timeline;
use crate::tracks;
use crate::view::View;

#[derive(Clone, Copy)]
pub struct Explorer {
    pub profile: ProfileId,
    pub view: RwSignal<View>,
    pub filter: Memo<Filter>,
    pub shape: Memo<Shape>,
    pub summary: Feed<Summary>,
    pub totals: Feed<Totals>,
    pub palette: Memo<Palette>,
    /// The metric in use.
    pub metric: Memo<MetricInfo>,
    pub is_live: Memo<bool>,
    /// Empty for none.
    pub node: RwSignal<NodePath>,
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
        let event = RwSignal::new(None);
        let explorer = Self {
            profile,
            view,
            filter,
            shape: Memo::new(move |_| view.read().shape),
            summary,
            totals: Feed::new(profile, move || {
                Some(Query::Totals { filter: Filter { search: String::new(), ..filter.get() } })
            }),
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
                chosen.or(metrics.first()).cloned().unwrap_or_default()
            }),
            is_live: Memo::new(move |_| {
                link.profiles.read().iter().any(|open| open.id == profile && open.live)
            }),
            node: RwSignal::default(),
            event,
            event_details: Feed::new(profile, move || {
                let filter = Filter { merge_kernel: merge_kernel.get(), ..Filter::default() };
                Some(Query::Event { filter, event: event.get()? })
            }),
            reveal: RwSignal::new(None),
        };
        // A path or a row means something else in another shape or nesting.
        Effect::watch(
            move || explorer.shape.get(),
            move |_, _, _| explorer.node.write().clear(),
            false,
        );
        Effect::watch(move || merge_kernel.get(), move |_, _, _| event.set(None), false);
        explorer
    }

    pub fn select_node(self, path: NodePath) {
        self.event.set(None);
        self.node.set(path);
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
    let resize = move |event: ev::PointerEvent| {
        if let Some(screen) = screen.get().filter(|_| event.buttons() == 1) {
            _ = event_target::<web_sys::Element>(&event).set_pointer_capture(event.pointer_id());
            timeline_height.set(Some(browser::position_in(&screen, &event).1));
        }
    };
    let drag = move |event: ev::PointerEvent| {
        if event_target::<web_sys::Element>(&event).has_pointer_capture(event.pointer_id()) {
            resize(event);
        }
    };
    view! {
        <main class="explorer" node_ref=screen>
            <Show when=move || is_timed.get() == Some(true)>
                <div class="timeline-frame" class:tall=is_trace class:resized=move || timeline_height.read().is_some() style:height=move || timeline_height.get().map(px)>
                    <Timeline />
                </div>
                <div class="splitter" title="Drag to resize" on:pointerdown=resize
                    on:pointermove=drag
                    on:dblclick=move |_| timeline_height.set(None)
                ></div>
            </Show>
            <Show when=move || is_timed.get().is_some()>
                <Panels />
                <Output />
                <Footer />
            </Show>
        </main>
    }
}
