//! The timeline: one canvas for every track on screen, with labels beside it.

mod bar;
pub mod gestures;
mod labels;
mod paint;
mod tooltip;

use std::ops::Range;

use flamewatch_protocol::{Filter, Highlight, Query, TrackWindow, Tracks};
use leptos::html;
use leptos::prelude::*;

use super::browser::{self, px};
use super::canvas::Canvas;
use super::compare::PinnedRange;
use super::explorer::{Explorer, Reveal};
use super::link::Feed;
use super::widgets::Icon;
use crate::axis::{self, Axis};
use crate::format;
use crate::tracks::{self, Layout, Preference, Preferences};
use crate::ui::save;
use crate::view::Panel;

/// The width of the labels. The style sheet has the same figure, as `--labels`.
const LABELS: f64 = 208.0;
const RULER: f64 = 20.0;
/// Tracks this far beyond the screen are fetched too, so that scrolling finds them ready.
const OVERSCAN: f64 = 120.0;
/// A young recording grows into this span, instead of being stretched across the width.
const LIVE_SPAN: i64 = 10_000_000_000;

#[derive(Clone, Copy)]
struct TimelineState {
    explorer: Explorer,
    scroller: NodeRef<html::Div>,
    scrolled: RwSignal<f64>,
    preferences: RwSignal<Preferences>,
    show_idle: RwSignal<bool>,
    layout: Memo<Layout>,
    /// The range zoomed to in the breadcrumb, else the whole profile.
    limits: Memo<Range<i64>>,
    /// Where the user has panned and zoomed within the limits. It changes no panel.
    viewport: RwSignal<Option<Range<i64>>>,
    axis: Memo<Axis>,
    tracks: Feed<Tracks>,
    pointer: RwSignal<Option<gestures::Pointer>>,
}

impl TimelineState {
    fn new(explorer: Explorer, size: RwSignal<(f64, f64)>, scroller: NodeRef<html::Div>) -> Self {
        let preferences = browser::remembered("flamewatch.tracks", save::first_preferences());
        let (scrolled, show_idle, viewport) =
            (RwSignal::new(0.0), RwSignal::new(false), RwSignal::new(None::<Range<i64>>));
        // Threads that only wait matter once the view is about waiting.
        let wants_idle = Memo::new(move |_| {
            show_idle.get()
                || explorer.filter.read().show_idle
                || matches!(explorer.metric.read().name.as_str(), "blocked" | "wall")
        });
        let layout = Memo::new(move |_| {
            explorer
                .summary
                .get()
                .map(|summary| tracks::arrange(&summary, &preferences.read(), wants_idle.get()))
                .unwrap_or_default()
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
        Effect::watch(move || zoomed_to.track(), move |_, _, _| viewport.set(None), false);
        let axis = Memo::new(move |_| Axis {
            range: viewport.get().unwrap_or_else(|| limits.get()),
            width: (size.get().0 - LABELS).max(0.0),
        });
        let tracks = Feed::new(explorer.profile, move || {
            let Axis { range, width } = Some(axis.get()).filter(|axis| axis.width > 0.0)?;
            let top = (scrolled.get() / OVERSCAN).floor() * OVERSCAN - OVERSCAN;
            let strips = layout
                .read()
                .strips_in(top..top + size.get().1 + 3.0 * OVERSCAN)
                .map(|(_, strip)| strip.source)
                .collect();
            let highlight = match (explorer.view.read().panel, explorer.node.get()) {
                (Panel::Functions, _) => explorer
                    .function
                    .get()
                    .map(|row| row.label.key)
                    .filter(|key| key.is_code())
                    .map(Highlight::Function),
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
            show_idle,
            layout,
            limits,
            viewport,
            axis,
            tracks,
            pointer: RwSignal::new(None),
        }
    }

    fn prefer(self, key: &str, change: impl FnOnce(&mut Preference)) {
        change(self.preferences.write().entry(key.into()).or_default());
    }

    fn look_at(self, range: Range<i64>) {
        self.viewport.set(Some(range).filter(|range| *range != self.limits.get_untracked()));
    }

    /// In a long list of threads, the first screenful is rarely where the work is.
    fn scroll_to_busiest(self) -> Option<()> {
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
    fn reveal(self, Reveal { event, time, zoom }: Reveal) -> Option<()> {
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
            for key in tracks::keys_of(&process.name, &thread.label) {
                self.prefer(&key, |preference| {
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

#[component]
pub fn Timeline() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let (scroller, canvas) = (NodeRef::<html::Div>::new(), NodeRef::<html::Canvas>::new());
    let size = browser::size_of(scroller);
    let state = TimelineState::new(explorer, size, scroller);
    let TimelineState { axis, layout, tracks, scrolled, .. } = state;
    Effect::watch(
        move || explorer.reveal.get(),
        move |reveal, _, _| untrack(|| state.reveal(reveal.clone()?)),
        false,
    );
    Effect::new(move |_| {
        let (axis, layout, palette) = (axis.read(), layout.read(), explorer.palette.read());
        let details = explorer.event_details.current();
        let scene = paint::Scene {
            axis: &axis,
            layout: &layout,
            palette: &palette,
            summary: &*explorer.summary.get()?,
            tracks: &tracks.get().unwrap_or_default(),
            scrolled: scrolled.get(),
            is_searching: !explorer.filter.read().search.trim().is_empty(),
            has_highlight: tracks.has_answered(
                |query| matches!(query, Query::Tracks { window, .. } if window.highlight.is_some()),
            ),
            selected: details.as_deref(),
        };
        paint::paint(&Canvas::prepare(&canvas.get()?, (axis.width, size.get().1))?, &scene);
        Some(())
    });
    Effect::new(move || _ = untrack(|| state.scroll_to_busiest()));
    let drag = gestures::Drag::new(state);
    // A growing recording changes the range with each snapshot, which is no wait on the user's part.
    let is_busy =
        Memo::new(
            move |_| if explorer.is_live.get() { tracks.get().is_none() } else { tracks.is_busy() },
        );
    view! {
        <section class="timeline" aria-label="Timeline" data-painted=move || (!is_busy.get()).then_some("timeline") aria-busy=move || is_busy.get().to_string()>
            <bar::TimelineBar state />
            <div class="tracks" tabindex="0" role="application" aria-label="Tracks" node_ref=scroller
                on:scroll:target=move |event| scrolled.set(event.target().scroll_top().into())
                on:wheel=move |event| gestures::wheel(state, &event)
                on:keydown=move |event| _ = gestures::key(state, &event)
            >
                <div class="extent" style:height=move || px(layout.read().height + RULER)>
                    <div class="track-surface">
                        <div class="ruler-corner"></div>
                        <div class="track-area">
                            <canvas node_ref=canvas
                                on:pointerdown=move |event| drag.press(&event)
                                on:pointermove=move |event| drag.moved(&event)
                                on:pointerup=move |event| drag.release(&event)
                                on:pointerleave=move |_| _ = state.pointer.try_set(None)
                                on:dblclick=move |_| gestures::select_range_of_slice(state)
                            ></canvas>
                            <Selection state />
                            <PinnedRange axis />
                        </div>
                    </div>
                    <labels::TrackLabels state height=Signal::derive(move || size.get().1) />
                </div>
            </div>
            <tooltip::TrackTooltip state />
        </section>
    }
}

/// Shades what is outside the dragged range, and offers to zoom to it.
#[component]
fn Selection(state: TimelineState) -> impl IntoView {
    let view = state.explorer.view;
    let range = Memo::new(move |_| view.read().filter.range.clone());
    let edge = move |time: fn(Range<i64>) -> i64| {
        let axis = state.axis.read();
        range.get().map_or(0.0, |range| axis.x(time(range)).clamp(-1.0, axis.width + 1.0))
    };
    let (left, right) = (move || edge(|range| range.start), move || edge(|range| range.end));
    view! {
        <Show when=move || range.read().is_some()>
            <div class="selection" style:left=move || px(left()) style:width=move || px(right() - left())></div>
            <button class="zoom-button" aria-label="Zoom to the selected range" title="Zoom to the selected range (z)"
                style:left=move || px(((left() + right()) / 2.0).min(state.axis.read().width - 48.0).max(48.0))
                on:click=move |_| view.write().zoom_to_selection()
            >
                <Icon name="zoom" />{move || range.get().map(|range| format::duration(axis::length(&range) as f64))}
            </button>
        </Show>
    }
}
