//! The state that one profile's timeline, panels and sidebar share.

use std::ops::Range;

use flamewatch_protocol::control::ProfileId;
use flamewatch_protocol::*;
use leptos::prelude::*;

use super::{Page, ViewField};
use crate::transforms::Target;
use crate::ui::canvas::Palette;
use crate::ui::link::{Link, LiveQuery};
use crate::view::{Panel, View};

#[derive(Clone, Copy)]
pub struct Explorer {
    pub profile: ProfileId,
    pub view: RwSignal<View>,
    pub filter: Memo<Filter>,
    /// The same, for the panels that follow a drag: it may ask for a draft meanwhile.
    pub followed: Memo<Filter>,
    pub is_dragging: RwSignal<bool>,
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
    pub node: ViewField<NodePath>,
    /// Of the selected node, else of the whole selection.
    pub details: LiveQuery<NodeDetails>,
    /// Asks the panel to bring the selected node on screen.
    pub reveal_node: Trigger,
    /// That of the selected node, or of the selected row of the function table.
    pub function: ViewField<Option<NodeKey>>,
    /// A tree is still looking for the selected function's node.
    pub is_locating: Signal<bool>,
    /// The function table's selected row, once it is known. It may be a group of functions.
    pub table_row: RwSignal<Option<FunctionRow>>,
    /// The selected slice or marker. The sidebar shows it in place of the node.
    pub event: ViewField<Option<EventRef>>,
    pub event_details: LiveQuery<EventDetails>,
    pub wait: ViewField<Option<WaitRef>>,
    pub wait_details: LiveQuery<WaitDetails>,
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
        let is_dragging = RwSignal::new(false);
        let followed = Memo::new(move |_| {
            let (filter, summary) =
                (filter.get(), is_dragging.get().then(|| summary.get()).flatten());
            Filter { step: summary.map_or(0, |it| crate::draft::step(&it, &filter)), ..filter }
        });
        let node = ViewField::new(view, |view| &view.node, View::select_node);
        let function = ViewField::new(view, |view| &view.function, View::select_function);
        let event = ViewField::new(view, |view| &view.event, View::select_event);
        let wait = ViewField::new(view, |view| &view.wait, View::select_wait);
        let shape = Memo::new(move |_| view.read().effective_shape());
        let panel = Memo::new(move |_| view.read().panel);
        // The search stays in, since it decides which frames are folded.
        let marked = Memo::new(move |_| Filter { only_marks: true, ..followed.get() });
        let unplaced = Memo::new(move |_| {
            function.get().filter(|_| node.read().is_empty() && panel.get() != Panel::Functions)
        });
        let place = LiveQuery::<Match>::new(profile, move || {
            let key = unplaced.get()?;
            Some(Query::Locate { filter: marked.get(), shape: shape.get(), key })
        });
        let verdict = follow_verdict(profile, filter);
        let explorer = Self {
            profile,
            view,
            filter,
            followed,
            is_dragging,
            shape,
            summary,
            totals: LiveQuery::new(profile, move || Some(Query::Totals { filter: followed.get() })),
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
                // Only the call tree leaves out the stacks that a search does not match.
                let filter = if panel.get() == Panel::CallTree { followed } else { marked };
                Some(Query::Node { filter: filter.get(), shape: shape.get(), path: node.get() })
            }),
            reveal_node: Trigger::new(),
            function,
            is_locating: Signal::derive(move || {
                unplaced.read().is_some() && place.current().is_none_or(|found| found.count > 0)
            }),
            table_row: RwSignal::new(None),
            event,
            event_details: LiveQuery::new(profile, move || {
                let filter = Filter { merge_kernel: merge_kernel.get(), ..Filter::default() };
                Some(Query::Event { filter, event: event.get()? })
            }),
            wait,
            wait_details: LiveQuery::new(profile, move || {
                Some(Query::Wait { filter: Filter::default(), wait: wait.get()? })
            }),
            reveal: RwSignal::new(None),
        };
        Effect::new(move || {
            if let Some(found) = place.current().filter(|found| found.count > 0) {
                view.write().node.clone_from(&found.path);
                explorer.reveal_node.notify();
            }
        });
        // A profile that was saved with its Idle samples shown opens so.
        let shows_idle = Memo::new(move |_| summary.get().is_some_and(|it| it.shows_idle));
        Effect::new(move || {
            if shows_idle.get() && *view.read_untracked() == View::of(Some(profile)) {
                view.write().filter.show_idle = true;
            }
        });
        explorer
    }

    pub fn select_node(self, path: NodePath) {
        self.node.set(path);
    }

    pub fn open_fold(self, key: NodeKey) {
        self.view.write().refold(|filter| {
            filter.opened.retain(|&other| other != key);
            filter.opened.push(key);
        });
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
            return self.table_row.get().map(|row| node(&row.label, row.category, Vec::new()));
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
            let filter = Filter { only_marks: true, ..self.filter.get() };
            Some(Query::Node { filter, shape: self.shape.get(), path: path()? })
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
