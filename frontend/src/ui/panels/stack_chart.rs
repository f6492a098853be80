//! The stack chart panel: one thread's slices and stacks in time order. Zooming it selects a range.

use std::ops::Range;

use flamewatch_protocol::{ChartWindow, Query};
use leptos::ev;
use leptos::prelude::*;

use super::bar::PanelBar;
use super::empty::NothingInTime;
use super::flame_view::{self, Chosen, FlameArea, FlameView};
use crate::axis::Axis;
use crate::keys::{Action, Place};
use crate::ui::browser;
use crate::ui::state::Explorer;
use crate::ui::timeline::gestures;
use crate::ui::widgets::Facts;
use crate::{flame_boxes, format, tracks};

#[component]
pub fn StackChart() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    // The busiest is chosen once, so that a recording does not swap threads under the user.
    let thread = Memo::new(move |before: Option<&Option<u32>>| {
        let (summary, selected) = (explorer.summary.get()?, explorer.filter.get().threads);
        let kept = before
            .copied()
            .flatten()
            .filter(|thread| selected.is_empty() || selected.contains(thread));
        kept.or_else(|| tracks::busiest_thread(&summary, &selected))
    });
    let area = FlameArea::new(explorer, false.into(), move |width, depth| {
        let window = ChartWindow { thread: thread.get().unwrap_or(u32::MAX), width, depth };
        Some(Query::StackChart { filter: explorer.filter.get(), window })
    });
    let flame = area.flame;
    let axis = move || {
        Some(Axis {
            range: explorer.filter.get().range.or(explorer.limits())?,
            width: area.size.get().0,
        })
    };
    let show = move |range: Range<i64>| {
        let range = Some(range)
            .filter(|range| !range.is_empty() && Some(range) != explorer.limits().as_ref());
        explorer.view.write().filter.range = range;
    };
    let time_of = move |chosen: Chosen| {
        let ((flame, index), axis) = chosen.zip(axis())?;
        let flame_box = flame.boxes.get(index)?;
        let [start, end] = [flame_box.x, flame_box.x + flame_box.width]
            .map(|share| axis.time(f64::from(share) * axis.width));
        Some(start..end)
    };
    // A path has a box for each time that it ran. The one that was chosen comes first.
    let chosen_box = RwSignal::new(0);
    let selected = Memo::new(move |_| {
        let Some(flame) = flame.get() else { return Vec::new() };
        let mut boxes = match explorer.event.get() {
            Some(event) => flame
                .events
                .iter()
                .filter(|(_, other)| *other == event)
                .map(|&(place, _)| place as usize)
                .collect(),
            None => flame_boxes::with_path(&flame, &explorer.node.read()),
        };
        let chosen = chosen_box.get();
        boxes.sort_by_key(|&index| index != chosen);
        boxes
    });
    let select = move |chosen: Chosen| {
        chosen_box.set(chosen.as_ref().map_or(0, |&(_, index)| index));
        match chosen.as_ref().and_then(|(flame, index)| flame_boxes::event(flame, *index)) {
            Some(event) => explorer.event.set(Some(event)),
            None => explorer.select_node(flame_view::path_of(chosen)),
        }
    };
    let on_wheel = move |event: ev::WheelEvent| {
        let x = browser::position_in(&*area.scroller.get()?, &event).0;
        gestures::wheeled(&axis()?, &explorer.limits()?, x, &event).map(show)
    };
    let on_key = move |event: ev::KeyboardEvent| {
        let action = browser::key_action(Place::Timeline, &event)
            .filter(|&action| action != Action::ZoomToSelection)?;
        let axis = axis()?;
        event.prevent_default();
        gestures::keyed(&axis, &explorer.limits()?, axis.width / 2.0, action).map(show)
    };
    let tooltip = move || {
        let (flame, index) = flame.get().zip(area.hovered.get())?;
        let hovered = *flame.boxes.get(index)?;
        let label = flame.labels[hovered.label? as usize].clone();
        let start = time_of(Some((flame, index)))?.start.saturating_sub(explorer.origin());
        let rows = [
            ("Duration", format::duration(hovered.total)),
            ("From", format::seconds(start, axis()?.pixel() as i64)),
            (
                "Category",
                if index == 0 {
                    String::new()
                } else {
                    explorer.palette.read().label(hovered.category)
                },
            ),
            ("Library", label.library),
        ];
        Some(
            view! { <h2>{label.name}</h2><Facts rows=rows.map(|(name, value)| (name.to_owned(), value)).into() /> },
        )
    };
    view! {
        <section class="panel" data-painted=move || (!flame.is_busy()).then_some("stack-chart") aria-busy=move || flame.is_busy().to_string()
            on:wheel=move |event| _ = on_wheel(event) on:keydown=move |event| _ = on_key(event)
        >
            <PanelBar has_folded=area.has_folded()>
                <Show when=move || explorer.limits().is_some()><span class="muted clip">"Click a track to chart another thread"</span></Show>
            </PanelBar>
            <FlameView area label="Stack chart" selected select=Callback::new(select) note=|total, _| format::duration(total)
                enter=Callback::new(move |chosen| _ = time_of(chosen).map(show))
            >
                {tooltip}
                {move || area.hint("Double-click or Ctrl+wheel to zoom")}
            </FlameView>
            <Show when=move || area.is_empty()><NothingInTime /></Show>
        </section>
    }
}
