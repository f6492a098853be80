//! The timeline: one canvas for every track on screen, with labels beside it.

mod bar;
pub mod gestures;
mod graphs;
mod labels;
mod paint;
mod state;
mod tooltip;

use std::ops::Range;

use flamewatch_protocol::Query;
use leptos::html;
use leptos::prelude::*;

use super::browser::{self, px};
use super::canvas::Canvas;
use super::compare::PinnedRange;
use super::state::Explorer;
use super::widgets::Icon;
use crate::axis;
use crate::format;
use state::{RULER, TimelineState};

#[component]
pub fn Timeline() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let (scroller, canvas) = (NodeRef::<html::Div>::new(), NodeRef::<html::Canvas>::new());
    let size = browser::size_of(scroller);
    let state = TimelineState::new(explorer, size, scroller);
    let TimelineState { axis, layout, tracks, weights, scrolled, .. } = state;
    Effect::watch(
        move || explorer.reveal.get(),
        move |reveal, _, _| untrack(|| state.reveal(reveal.clone()?)),
        false,
    );
    Effect::new(move |_| {
        let (axis, layout, palette) = (axis.read(), layout.read(), explorer.palette.read());
        let details = explorer.event_details.current();
        let wait = explorer.wait.get().zip(explorer.wait_details.current());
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
            wait: wait.as_ref().map(|(wait, details)| (wait.thread, &**details)),
        };
        paint::paint(&Canvas::prepare(&canvas.get()?, (axis.width, size.get().1))?, &scene);
        Some(())
    });
    Effect::new(move || _ = untrack(|| state.scroll_to_busiest()));
    let drag = gestures::Drag::new(state);
    // A growing recording changes the range with each snapshot, which is no wait on the user's part.
    let is_busy = Memo::new(move |_| {
        if explorer.is_live.get() {
            tracks.get().is_none()
        } else {
            tracks.is_busy() || weights.is_busy()
        }
    });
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
                                on:lostpointercapture=move |_| drag.end()
                                on:pointerleave=move |_| _ = state.pointer.try_set(None)
                                on:dblclick=move |_| gestures::select_range_of_hit(state)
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
