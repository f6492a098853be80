//! The state that the parts of the timeline share.

use std::ops::Range;

use flamewatch_protocol::{Filter, Highlight, Query, ThreadWeights, TrackWindow, Tracks};
use leptos::html;
use leptos::prelude::*;

use crate::axis::{self, Axis};
use crate::tracks::{self, Keys, Layout, Preference, Preferences};
use crate::ui::link::LiveQuery;
use crate::ui::state::{Explorer, Reveal, ViewField};
use crate::ui::{browser, save};
use crate::view::Panel;

/// The width of the labels. The style sheet has the same figure, as `--labels`.
pub const LABELS: f64 = 208.0;
pub const RULER: f64 = 20.0;
/// Tracks this far beyond the screen are fetched too, so that scrolling finds them ready.
pub const OVERSCAN: f64 = 120.0;
/// A young recording grows into this span, instead of being stretched across the width.
const LIVE_SPAN: i64 = 10_000_000_000;

#[derive(Clone, Copy)]
pub struct TimelineState {
    pub explorer: Explorer,
    pub scroller: NodeRef<html::Div>,
    pub scrolled: RwSignal<f64>,
    pub preferences: RwSignal<Preferences>,
    pub show_per_cpu: RwSignal<bool>,
    pub weights: LiveQuery<ThreadWeights>,
    pub layout: Memo<Layout>,
    /// The range zoomed to in the breadcrumb, else the whole profile.
    pub limits: Memo<Range<i64>>,
    /// Where the user has panned and zoomed within the limits. It changes no panel.
    pub viewport: ViewField<Option<Range<i64>>>,
    pub axis: Memo<Axis>,
    pub tracks: LiveQuery<Tracks>,
    pub pointer: RwSignal<Option<Pointer>>,
}

impl TimelineState {
    pub fn new(
        explorer: Explorer,
        size: RwSignal<(f64, f64)>,
        scroller: NodeRef<html::Div>,
    ) -> Self {
        let preferences = browser::remembered("flamewatch.tracks", save::first_preferences());
        let (scrolled, show_per_cpu) = (RwSignal::new(0.0), RwSignal::new(false));
        let viewport =
            ViewField::new(explorer.view, |view| &view.viewport, |view, to| view.viewport = to);
        // Without the range, so that the tracks hold still under a drag.
        let weights = LiveQuery::<ThreadWeights>::new(explorer.profile, move || {
            let Filter { metric, hidden_categories, show_idle, merge_kernel, .. } =
                explorer.filter.get();
            let filter =
                Filter { metric, hidden_categories, show_idle, merge_kernel, ..Filter::default() };
            Some(Query::ThreadWeights { filter })
        });
        let wants_per_cpu =
            Memo::new(move |_| show_per_cpu.get() || explorer.filter.read().show_idle);
        let layout = Memo::new(move |_| {
            let (summary, weights) =
                (explorer.summary.get().unwrap_or_default(), weights.get().unwrap_or_default());
            tracks::arrange(&summary, &weights.by_id, &preferences.read(), wants_per_cpu.get())
        });
        save::follow_tracks(explorer.summary, layout, preferences);
        let zoomed_to = Memo::new(move |_| explorer.view.read().ranges.last().cloned());
        let limits = Memo::new(move |_| {
            zoomed_to.get().unwrap_or_else(|| {
                let summary = explorer.summary.get().unwrap_or_default();
                let Range { start, end } =
                    summary.bounds.clone().unwrap_or(summary.origin..summary.origin);
                let is_young =
                    explorer.is_live.get() && start.saturating_sub(summary.origin) < LIVE_SPAN / 10;
                start..end.saturating_add(1).max(start.saturating_add(if is_young {
                    LIVE_SPAN
                } else {
                    0
                }))
            })
        });
        let axis = Memo::new(move |_| Axis {
            range: viewport.get().unwrap_or_else(|| limits.get()),
            width: (size.get().0 - LABELS).max(0.0),
        });
        let tracks = LiveQuery::after(explorer.summary, explorer.profile, move || {
            let Axis { range, width } = Some(axis.get()).filter(|axis| axis.width > 0.0)?;
            let top = (scrolled.get() / OVERSCAN).floor() * OVERSCAN - OVERSCAN;
            let strips = layout
                .read()
                .strips_in(top..top + size.get().1 + 3.0 * OVERSCAN)
                .map(|(_, strip)| strip.source)
                .collect();
            let panel = explorer.view.read().panel;
            let highlight = match (panel, explorer.node.get()) {
                (Panel::Functions, _) => explorer.function.get().map(Highlight::Function),
                (_, path) => {
                    (!path.is_empty()).then(|| Highlight::Node(explorer.shape.get(), path))
                }
            };
            let filter = Filter { threads: Vec::new(), range: None, ..explorer.filter.get() };
            Some(Query::Tracks {
                filter,
                window: TrackWindow { range, width: width as u32, tracks: strips, highlight },
            })
        });
        Self {
            explorer,
            scroller,
            scrolled,
            preferences,
            show_per_cpu,
            weights,
            layout,
            limits,
            viewport,
            axis,
            tracks,
            pointer: RwSignal::new(None),
        }
    }

    pub fn prefer(self, key: &str, change: impl FnOnce(&mut Preference)) {
        change(self.preferences.write().entry(key.into()).or_default());
    }

    pub fn look_at(self, range: Range<i64>) {
        self.viewport.set(Some(range).filter(|range| *range != self.limits.get_untracked()));
    }

    /// In a long list of threads, the first screenful is rarely where the work is.
    pub fn scroll_to_busiest(self) -> Option<()> {
        let (summary, scroller) = self.explorer.summary.get().zip(self.scroller.get())?;
        let top = self.layout.read().track_of(tracks::busiest_thread(&summary, &[])?)?.top;
        request_animation_frame(move || {
            if top + 2.0 * RULER > scroller.client_height().into() {
                scroller.set_scroll_top((top - RULER) as i32);
            }
        });
        Some(())
    }

    /// Unfolds the event's track, scrolls to its row, and zooms if it could not be made out.
    pub fn reveal(self, Reveal { event, time, zoom }: Reveal) -> Option<()> {
        let summary = self.explorer.summary.get()?;
        let mut threads = summary
            .processes
            .iter()
            .flat_map(|process| process.threads.iter().map(move |thread| (process, thread)));
        let (process, thread) = threads.find(|(_, thread)| thread.id == event.thread)?;
        let source = tracks::source_of(event.thread, event.row);
        if !self
            .layout
            .read()
            .track_of(event.thread)
            .is_some_and(|track| track.strips().any(|strip| strip.source == source))
        {
            let keys = Keys::of(&summary);
            for key in [&keys.processes[&process.id], &keys.threads[&thread.id]] {
                self.prefer(key, |preference| {
                    (preference.hidden, preference.collapsed) = (Some(false), Some(false))
                });
            }
        }
        let axis = self.axis.get();
        let pixels = axis.x(time.start)..axis.x(time.end);
        let is_instant = time.is_empty();
        if !is_instant && (zoom || pixels.end - pixels.start < 3.0) {
            self.look_at(axis::around(&time, &self.limits.get()));
        } else if pixels.end < 0.0 || pixels.start > axis.width {
            self.look_at(axis.panned(pixels.start - axis.width / 2.0, &self.limits.get()));
        }
        let (place, scroller) =
            self.layout.read().place_of(event.thread, event.row).zip(self.scroller.get())?;
        request_animation_frame(move || {
            browser::scroll_into_view(&scroller, place.start - 2.0 * RULER..place.end + 3.0 * RULER)
        });
        Some(())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Pointer {
    /// On the canvas.
    pub x: f64,
    pub y: f64,
    pub on_screen: (f64, f64),
}
