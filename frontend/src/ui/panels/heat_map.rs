//! The heat map panel: a column for each second, read from top to bottom.

use flamewatch_protocol::{Filter, HeatMap, Query};
use leptos::prelude::*;
use leptos::{ev, html};

use super::bar::PanelBar;
use super::empty::NothingInTime;
use crate::format;
use crate::heat_grid::{self, Grid};
use crate::keys::{Action, Place};
use crate::ui::browser;
use crate::ui::canvas::{Canvas, Rect};
use crate::ui::link::LiveQuery;
use crate::ui::state::Explorer;
use crate::ui::widgets::{Facts, Tooltip};

#[component]
pub fn HeatMapPanel() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let view = explorer.view;
    let (frame, canvas) = (NodeRef::<html::Div>::new(), NodeRef::<html::Canvas>::new());
    let size = browser::size_of(frame);
    // It shows the range zoomed to, so that it holds still under a drag.
    let map = LiveQuery::<HeatMap>::new(explorer.profile, move || {
        let filter = Filter { range: view.read().ranges.last().cloned(), ..explorer.filter.get() };
        Some(Query::HeatMap { filter, columns: heat_grid::most_columns(size.get().0)? })
    });
    let grid = Memo::new(move |_| Grid::new(&*map.get()?, size.get()));
    let dragged =
        Memo::new(move |_| Some(grid.get()?.cells_of(view.read().filter.range.as_ref()?)));
    Effect::new(move |_| {
        let canvas = Canvas::prepare(&canvas.get()?, size.get())?;
        explorer.palette.track();
        paint(&canvas, &*map.get()?, &grid.get()?, explorer.origin(), dragged.get());
        Some(())
    });

    // The cell where a drag began, and the cell and screen position of the pointer.
    let (anchor, pointer) = (StoredValue::new(None), RwSignal::new(None::<(usize, (f64, f64))>));
    let select = move |from: usize, to: usize| {
        view.write().filter.range =
            grid.get_untracked().map(|grid| grid.time_of(from.min(to)..from.max(to) + 1))
    };
    let point = move |event: &ev::PointerEvent| {
        let cell = grid.get()?.cell_at(browser::position_in(&*frame.get()?, event));
        pointer.set(Some((cell, (event.client_x().into(), event.client_y().into()))));
        anchor.get_value().inspect(|&anchor| select(anchor, cell));
        Some(cell)
    };
    let press = move |event: ev::PointerEvent| {
        _ = frame.get().map(|frame| frame.set_pointer_capture(event.pointer_id()));
        anchor.set_value(point(&event).filter(|_| event.button() == 0));
        point(&event);
    };
    let on_key = move |event: ev::KeyboardEvent| {
        let step = match browser::key_action(Place::Panel, &event)? {
            Action::Up => -1,
            Action::Down => 1,
            Action::Left => -(HeatMap::ROWS as isize),
            Action::Right => HeatMap::ROWS as isize,
            Action::ZoomToSelection => {
                view.write().zoom_to_selection();
                return None;
            }
            _ => return None,
        };
        event.prevent_default();
        let (cells, last) = (
            dragged.get().filter(|cells| !cells.is_empty()),
            map.get()?.cells.len().checked_sub(1)?,
        );
        let to =
            cells.as_ref().map_or(0, |cells| (cells.end - 1).saturating_add_signed(step).min(last));
        select(cells.filter(|_| event.shift_key()).map_or(to, |cells| cells.start), to);
        Some(())
    };
    let tooltip = move || {
        let ((cell, _), map) = pointer.get().zip(map.get())?;
        let start = grid.get()?.time_of(cell..cell + 1).start.saturating_sub(explorer.origin());
        let weight = format::amount_with_unit(*map.cells.get(cell)?, &explorer.metric.read().unit);
        let rows = [
            ("From", format::seconds(start, map.cell)),
            ("For", format::duration(map.cell as f64)),
        ];
        Some(
            view! { <h2>{weight}</h2><Facts rows=rows.map(|(name, value)| (name.to_owned(), value)).into() /> },
        )
    };
    view! {
        <section class="panel" data-painted=move || (!map.is_busy()).then_some("heat-map") aria-busy=move || map.is_busy().to_string()>
            <PanelBar has_folded=false>
                <Show when=move || grid.read().is_some()><span class="muted clip">"Drag, or use Shift and the arrows, to select a range"</span></Show>
            </PanelBar>
            <div class="heat-map" tabindex="0" role="application" aria-label="Heat map" node_ref=frame
                on:pointerdown=press
                on:pointermove=move |event| _ = point(&event)
                on:pointerup=move |_| anchor.set_value(None)
                on:pointerleave=move |_| _ = pointer.try_set(None)
                on:keydown=move |event| _ = on_key(event)
            ><canvas node_ref=canvas></canvas></div>
            <Show when=move || pointer.read().is_some()>
                <Tooltip at=Signal::derive(move || pointer.get().map(|(_, at)| at).unwrap_or_default())>{tooltip}</Tooltip>
            </Show>
            <Show when=move || map.get().is_some() && grid.read().is_none()><NothingInTime /></Show>
        </section>
    }
}

fn paint(
    canvas: &Canvas,
    map: &HeatMap,
    grid: &Grid,
    origin: i64,
    selected: Option<std::ops::Range<usize>>,
) {
    let [heat, empty, text, accent] =
        ["--heat", "--surface-sunken", "--text-muted", "--accent-text"]
            .map(|name| canvas.variable(name));
    let peak = map.cells.iter().copied().fold(0.0, f64::max);
    let gap = if grid.column_width > 6.0 { 1.0 } else { 0.0 };
    let rect_of = |first: usize, count: usize| {
        let (x, y) = grid.corner(first);
        Rect { x, y, width: grid.column_width - gap, height: grid.row_height * count as f64 }
    };
    let spacing = (56.0 / grid.column_width).ceil() as usize;
    for (column, cells) in map.cells.chunks(HeatMap::ROWS).enumerate() {
        let first = column * HeatMap::ROWS;
        canvas.fill(rect_of(first, HeatMap::ROWS), &empty);
        for (cell, weight) in (first..).zip(cells).filter(|(_, weight)| **weight > 0.0) {
            canvas.context.set_global_alpha(0.08 + 0.92 * weight / peak);
            canvas.fill(rect_of(cell, 1), &heat);
        }
        canvas.context.set_global_alpha(1.0);
        let (start, x) =
            (grid.time_of(first..first + 1).start.saturating_sub(origin), grid.corner(first).0);
        if column.is_multiple_of(spacing) && x + 40.0 < canvas.width {
            canvas.text(&format::seconds(start, 1_000_000_000), x, grid.corner(0).1 - 10.0, &text);
        }
        let within = selected
            .as_ref()
            .map_or(0..0, |cells| cells.start.max(first)..cells.end.min(first + HeatMap::ROWS));
        if !within.is_empty() {
            canvas.outline(rect_of(within.start, within.len()), &accent, 2.0);
        }
    }
    for row in (0..HeatMap::ROWS).step_by(if grid.row_height < 2.0 { 25 } else { 10 }) {
        let label = if row == 0 {
            "+0".into()
        } else {
            format!("+{}", format::duration((row as i64 * map.cell) as f64))
        };
        let (x, y) = grid.corner(row);
        canvas.text(&label, x - 8.0 - canvas.text_width(&label), y + 6.0, &text);
    }
}
