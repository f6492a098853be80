//! A table of code with a weight on each row, for source and assembly alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use flamewatch_protocol::Cost;
use leptos::ev;
use leptos::prelude::*;

use super::pane::Pane;
use crate::format;
use crate::keys::Place;
use crate::ui::browser;
use crate::ui::widgets::{VirtualRows, VirtualScroll};

pub struct Listing {
    /// Its accessible name, and the start of its rows' ids.
    pub name: &'static str,
    pub place_heading: &'static str,
    pub title: String,
    pub row_count: u32,
    /// In characters: of a line number or address, and of the longest row.
    pub widths: (usize, usize),
    pub costs: Memo<BTreeMap<u32, Cost>>,
    /// Where the arrow keys start, and what is kept on screen.
    pub cursor: Memo<Option<u32>>,
    pub rows: Arc<dyn Rows>,
}

pub trait Rows: Send + Sync {
    /// The line number or address.
    fn place(&self, row: u32) -> String;
    fn code(&self, row: u32) -> AnyView;
    fn is_marked(&self, row: u32) -> bool;
    fn choose(&self, row: u32);
}

impl Listing {
    pub fn show(self, pane: Pane) -> AnyView {
        let Self { name, place_heading, title, row_count, widths, costs, cursor, rows } = self;
        let (scroll, rows) = (VirtualScroll::new(), StoredValue::new(rows));
        scroll.row_count.set(row_count);
        Effect::new(move || {
            if let Some(row) = cursor.get() {
                let always = pane.chosen.read_untracked().is_none();
                request_animation_frame(move || {
                    _ = scroll.row_count.try_get_untracked().map(|_| scroll.center(row, always))
                });
            }
        });
        let shown = Memo::new(move |_| {
            let wanted = scroll.wanted_rows();
            wanted.start..wanted.end.min(row_count)
        });
        let on_key = move |event: ev::KeyboardEvent| {
            let action = browser::key_action(Place::Panel, &event);
            if let Some(row) = action.and_then(|action| scroll.moved(cursor.get(), action)) {
                event.prevent_default();
                scroll.reveal(row);
                rows.get_value().choose(row);
            }
        };
        let figure = move |row: u32, part: fn(&Cost) -> f64| {
            let weight = move || costs.read().get(&row).map(part).filter(|&weight| weight != 0.0);
            let whole = move || pane.weights.get().map_or(0.0, |weights| weights.function.total);
            view! {
                <span class="number cost" role="gridcell"
                    style=("--share", move || weight().map_or(0.0, |weight| weight / whole()).to_string())
                    title=move || weight().map(|weight| format!("{} of this function", format::percent(weight, whole())))
                >
                    {move || weight().map(|weight| format::amount(weight, &pane.explorer.metric.read().unit))}
                </span>
            }
        };
        let row_view = move |row: u32| {
            view! {
                <div class="row" role="row" id=format!("{name}-{row}") aria-rowindex=row + 2
                    class:cursor=move || cursor.get() == Some(row)
                    aria-selected=move || rows.get_value().is_marked(row).to_string()
                    on:mousedown=move |_| rows.get_value().choose(row)
                >
                    {figure(row, |cost| cost.total)}
                    {figure(row, |cost| cost.own)}
                    <span class="number place" role="gridcell">{rows.get_value().place(row)}</span>
                    <code role="gridcell">{rows.get_value().code(row)}</code>
                </div>
            }
        };
        let active = move || cursor.get().filter(|row| shown.read().contains(row));
        view! {
            <div class="table listing" role="grid" aria-label=name aria-multiselectable="true" tabindex="0" on:keydown=on_key
                aria-rowcount=row_count + 1
                aria-activedescendant=move || active().map(|row| format!("{name}-{row}"))
                style=("--place", widths.0.max(place_heading.len()).to_string())
                style=("--code", widths.1.to_string())
            >
                <div class="row heading" role="row">
                    <span class="number" role="columnheader">"Total"</span>
                    <span class="number" role="columnheader">"Self"</span>
                    <span class="number" role="columnheader">{place_heading}</span>
                    <span class="clip title" role="columnheader" title=title.clone()><bdi>{title.clone()}</bdi></span>
                </div>
                <VirtualRows scroll first_row=Signal::derive(move || shown.read().start)>
                    <For each=move || shown.get() key=|row| *row children=row_view />
                </VirtualRows>
            </div>
        }
        .into_any()
    }
}
