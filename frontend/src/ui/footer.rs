//! The bottom bar: the legend, which filters, and the profile's figures and warnings.

use flamewatch_protocol::MetricInfo;
use leptos::ev;
use leptos::prelude::*;

use super::link::Link;
use super::state::Explorer;
use super::warnings::Warnings;
use super::widgets::Menu;
use crate::{axis, format};

/// The rest are in the menu.
const IN_THE_BAR: usize = 8;

#[component]
pub fn Footer() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let categories = Memo::new(move |_| {
        let totals = explorer.totals.get();
        totals.iter().flat_map(|totals| &totals.categories).map(|&(id, _)| id).collect::<Vec<u16>>()
    });
    let warnings = Memo::new(move |_| {
        let summary = explorer.summary.get();
        summary.iter().flat_map(|it| &it.warnings).filter(|it| !it.is_minor()).count()
    });
    view! {
        <footer>
            <Menu icon="tracks" label="Categories" class="up">
                <div class="legend-list">
                    <For each=move || categories.get() key=|id| *id let:category>
                        <LegendItem category categories />
                    </For>
                </div>
                <button class="menu-item" disabled=move || explorer.filter.read().hidden_categories.is_empty()
                    on:click=move |_| explorer.view.write().filter.hidden_categories.clear()
                >"Show all"</button>
            </Menu>
            <div class="legend" role="group" aria-label="Legend">
                <For each=move || categories.get().into_iter().take(IN_THE_BAR) key=|id| *id let:category>
                    <LegendItem category categories />
                </For>
            </div>
            <Figures />
            <Show when=move || warnings.get() != 0>
                <Menu icon="warning" class="up right warnings" label=Signal::derive(move || format::counted(warnings.get() as f64, "warnings"))>
                    <Warnings with_minor=false />
                </Menu>
            </Show>
        </footer>
    }
}

#[component]
fn LegendItem(category: u16, categories: Memo<Vec<u16>>) -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let is_hidden =
        Memo::new(move |_| explorer.filter.read().hidden_categories.contains(&category));
    let share = move || {
        let totals = explorer.totals.get()?;
        let &(_, weight) = totals.categories.iter().find(|(id, _)| *id == category)?;
        (weight > 0.0 && !is_hidden.get()).then(|| format::percent(weight, totals.weight))
    };
    let toggle = move |event: ev::MouseEvent| {
        let was_hidden = is_hidden.get();
        let hidden = &mut explorer.view.write().filter.hidden_categories;
        if event.alt_key() {
            *hidden = categories.get();
        }
        hidden.retain(|&id| id != category);
        hidden.extend((!was_hidden && !event.alt_key()).then_some(category));
    };
    view! {
        <button class="legend-item" title="Click to hide or show. Alt+click shows only this one."
            aria-pressed=move || (!is_hidden.get()).to_string() on:click=toggle
        >
            <span class="swatch" style:background=move || explorer.palette.read().css(category)></span>
            <span class="clip">{move || explorer.palette.read().label(category)}</span>
            <span class="muted">{share}</span>
        </button>
    }
}

#[component]
fn Figures() -> impl IntoView {
    let (explorer, link) = (expect_context::<Explorer>(), expect_context::<Link>());
    let figures = move || {
        let (summary, totals) = explorer.summary.get().zip(explorer.totals.get())?;
        let status = link.status.read();
        let settings =
            status.settings.as_ref().filter(|_| status.profile == Some(explorer.profile));
        let is_ring = settings.is_some() && status.buffer.generation > 0;
        let span =
            summary.bounds.as_ref().map(|bounds| format::duration(axis::length(bounds) as f64));
        let MetricInfo { name, unit } = explorer.metric.get();
        let amount = format::amount_with_unit(totals.weight, &unit);
        let parts = [
            Some(if name == unit { amount } else { format!("{name}: {amount}") }),
            summary.interval.map(format::rate),
            span.map(
                |span| if is_ring { format!("last {span} kept") } else { format!("{span} long") },
            ),
            settings
                .filter(|settings| settings.sampler != "perf")
                .map(|settings| format!("by {}", settings.sampler)),
        ];
        Some(parts.into_iter().flatten().collect::<Vec<_>>().join(" · "))
    };
    view! { <span class="figures">{figures}</span> }
}
