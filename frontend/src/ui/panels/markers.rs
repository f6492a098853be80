//! The Markers panel: slices and markers one by one, or summed by name.

use flamewatch_protocol::{MarkerColumn, MarkerRow, MarkerWindow, Markers, Query};
use leptos::ev;
use leptos::prelude::*;

use super::bar::PanelBar;
use crate::keys::{Action, Place};
use crate::ui::browser;
use crate::ui::link::LiveQuery;
use crate::ui::state::{Explorer, ViewField};
use crate::ui::widgets::{Empty, SortHeading, VirtualRows, VirtualScroll};
use crate::{arguments, axis, color, format};

fn columns(by_name: bool) -> &'static [(&'static str, MarkerColumn)] {
    use MarkerColumn::*;
    match by_name {
        true => &[
            ("Name", Name),
            ("Count", Count),
            ("Total", Duration),
            ("Self", SelfTime),
            ("Median", Median),
            ("p95", P95),
            ("Max", Max),
        ],
        false => &[
            ("Start", Start),
            ("Duration", Duration),
            ("Self", SelfTime),
            ("Name", Name),
            ("Category", Category),
            ("Thread", Thread),
        ],
    }
}

fn is_text(column: MarkerColumn) -> bool {
    matches!(column, MarkerColumn::Name | MarkerColumn::Category | MarkerColumn::Thread)
}

#[component]
pub fn MarkerTable() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let (view, scroll) = (explorer.view, VirtualScroll::new());
    let order = ViewField::new(
        view,
        |view| &view.markers,
        |view, order| {
            (view.markers, view.marker_row) = (order, 0);
        },
    );
    let has_async = move || {
        explorer
            .summary
            .get()
            .is_some_and(|s| s.processes.iter().flat_map(|p| &p.threads).any(|t| t.rows[2] > 0))
    };
    let table = LiveQuery::<Markers>::new(explorer.profile, move || {
        let window = MarkerWindow { rows: scroll.wanted_rows(), ..order.get() };
        Some(Query::Markers { filter: explorer.filter.get(), window })
    });
    // The headings change with the rows, not before them.
    let by_name = Memo::new(move |_| {
        table.has_answered(|query| matches!(query, Query::Markers { window, .. } if window.by_name))
    });
    let row_at = move |index: u32| {
        table
            .get()
            .and_then(|table| table.rows.get(index.checked_sub(table.first_row)? as usize).cloned())
    };
    let selected = Memo::new(move |_| {
        let (table, event) = table.get().zip(explorer.event.get())?;
        Some(table.first_row + table.rows.iter().position(|row| row.event.event == event)? as u32)
    });
    Effect::new(move || scroll.row_count.set(table.get().map_or(0, |table| table.row_count)));
    scroll.on_arrival(row_at, move |row| explorer.show_event(&row.event, row.summary.is_some()));
    // Each list opens at the row that was selected in it, and the view follows that row from then on.
    Effect::new(move |shown: Option<Option<MarkerWindow>>| {
        let (shown, row) = (shown.flatten(), view.read_untracked().marker_row);
        if table.current().is_none() {
            return shown;
        }
        if shown != Some(order.get()) {
            scroll.show_soon(if explorer.event.read_untracked().is_some() { row } else { 0 });
        }
        if let Some(selected) = selected.get().filter(|&selected| selected != row) {
            view.write().marker_row = selected;
        }
        Some(order.get())
    });
    let on_key = move |event: ev::KeyboardEvent| {
        match browser::key_action(Place::Panel, &event)? {
            Action::ZoomToSelection => explorer.show_event(&row_at(selected.get()?)?.event, true),
            action => scroll.step(selected.get(), action)?,
        }
        event.prevent_default();
        Some(())
    };
    let mode = move |label: &'static str, wanted: MarkerWindow| {
        let is_by_name = wanted.by_name;
        view! { <button aria-pressed=move || (order.read().by_name == is_by_name).to_string() on:click=move |_| order.set(MarkerWindow { skips_async: order.get().skips_async, ..wanted.clone() })>{label}</button> }
    };
    let rows = move || {
        let table = table.get()?;
        let rows = (table.first_row..).zip(&table.rows).map(|(index, row)| {
            let (event, is_summary) = (row.event.clone(), row.summary.is_some());
            let on_press = move |press: ev::MouseEvent| {
                if !press.shift_key() || explorer.select_span_to(&event.time).is_none() {
                    explorer.show_event(&event, press.button() == 0 && (is_summary || press.detail() == 2));
                }
            };
            view! {
                <div class="row" class:odd=!index.is_multiple_of(2) role="row" id=format!("marker-{index}") aria-rowindex=index + 2
                    aria-selected=move || (selected.get() == Some(index)).to_string()
                    on:mousedown=on_press
                >
                    {columns(is_summary).iter().map(|&(_, column)| cell(explorer, row, column)).collect_view()}
                    {(!is_summary).then(|| view! { <span class="clip muted" role="gridcell">{arguments::one_line(&row.event.args)}</span> })}
                </div>
            }
        });
        Some(rows.collect_view())
    };
    let has_events = move || {
        explorer
            .summary
            .get()
            .is_some_and(|s| s.processes.iter().flat_map(|p| &p.threads).any(|t| t.events > 0))
    };
    view! {
        <section class="panel" data-painted=move || (!table.is_busy()).then_some("markers") aria-busy=move || table.is_busy().to_string()>
            <PanelBar has_folded=false>
                <Show when=has_async>
                    <label title="Async slices are mostly waits. Without them, the longest rows are the longest work.">
                        <input type="checkbox" prop:checked=move || !order.read().skips_async
                            on:change:target=move |event| order.set(MarkerWindow { skips_async: !event.target().checked(), ..order.get() })
                        />"Async slices"
                    </label>
                </Show>
                <div class="segments" role="group" aria-label="Rows">
                    {mode("One by one", MarkerWindow::default())}
                    {mode("By name", MarkerWindow { by_name: true, sort: MarkerColumn::Duration, descending: true, ..MarkerWindow::default() })}
                </div>
                <span class="muted clip">{move || match (by_name.get(), f64::from(scroll.row_count.get())) {
                    (true, count) => format!("{}. Click one to jump to its slowest.", format::counted(count, "names")),
                    (false, count) => format::counted(count, "events"),
                }}</span>
            </PanelBar>
            <div class="table markers" class:by-name=by_name role="grid" aria-label="Slices and markers" tabindex="0"
                aria-rowcount=move || scroll.row_count.get() + 1
                aria-activedescendant=move || selected.get().map(|row| format!("marker-{row}"))
                on:keydown=move |event| _ = on_key(event)
            >
                <div class="row heading" role="row">
                    {move || columns(by_name.get()).iter().map(|&(label, column)| heading(order, label, column)).collect_view()}
                    <Show when=move || !by_name.get()><span role="columnheader">"Arguments"</span></Show>
                </div>
                <VirtualRows scroll first_row=Signal::derive(move || table.get().map_or(0, |table| table.first_row))>{rows}</VirtualRows>
            </div>
            <Show when=move || table.get().is_some_and(|table| table.row_count == 0)>
                {move || match has_events() {
                    true => view! { <Empty cause="No slice or marker is in this selection." cure="Clear the search, widen the range, or select other threads." /> },
                    false => view! { <Empty cause="This profile has no slices or markers." cure="Traces and Firefox profiles have them. While recording, the Marker button adds one." /> },
                }}
            </Show>
        </section>
    }
}

fn heading(
    order: ViewField<MarkerWindow>,
    label: &'static str,
    column: MarkerColumn,
) -> impl IntoView {
    let descending =
        Signal::derive(move || (order.read().sort == column).then(|| order.read().descending));
    let sort = move |()| {
        let last = order.get();
        let descending = match last.sort == column {
            true => !last.descending,
            false => !is_text(column) && column != MarkerColumn::Start,
        };
        order.set(MarkerWindow { sort: column, descending, ..last });
    };
    view! { <SortHeading label class=if is_text(column) { "" } else { "number" } descending sort=Callback::new(sort) /> }
}

fn cell(explorer: Explorer, row: &MarkerRow, column: MarkerColumn) -> AnyView {
    let (event, palette) = (&row.event, explorer.palette.read());
    let duration = |time: i64| format::duration(time as f64);
    let text = match (column, row.summary) {
        (MarkerColumn::Name, _) => {
            return view! {
                <span class="name" role="gridcell">
                    <span class="swatch" style:background=color::css(palette.of_event(event.category, &event.name))></span>
                    <span class="clip" title=event.name.clone()>{event.name.clone()}</span>
                </span>
            }
            .into_any();
        }
        (MarkerColumn::Category, _) => palette.label(event.category),
        (MarkerColumn::Thread, _) => event.thread.clone(),
        (MarkerColumn::Start, _) => {
            format::seconds(event.time.start.saturating_sub(explorer.origin()), 1_000)
        }
        (MarkerColumn::Count, Some(summary)) => format::number(summary.count.into()),
        _ if event.event.row.is_none() => "–".into(),
        (MarkerColumn::Duration, Some(summary)) => duration(summary.total),
        (MarkerColumn::SelfTime, Some(summary)) => duration(summary.self_time),
        (MarkerColumn::Median, Some(summary)) => duration(summary.median),
        (MarkerColumn::P95, Some(summary)) => duration(summary.p95),
        (MarkerColumn::SelfTime, None) => duration(event.self_time),
        _ => duration(axis::length(&event.time)),
    };
    view! { <span class=if is_text(column) { "clip muted" } else { "number" } role="gridcell">{text}</span> }.into_any()
}
