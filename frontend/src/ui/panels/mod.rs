//! The panels below the timeline, and the bar that they share.

mod call_tree;
mod flame_graph;
mod flame_paint;
mod markers;

use flamewatch_protocol::Roots;
use leptos::prelude::*;
use leptos::{ev, html};

use super::browser;
use super::explorer::Explorer;
use super::sidebar::Sidebar;
use super::widgets::{Empty, Icon, IconButton};
use crate::format;
use crate::keys::{Action, Place};
use crate::view::Panel;
use call_tree::CallTree;
use flame_graph::FlameGraph;
use markers::MarkerTable;

#[component]
pub fn Panels() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let view = explorer.view;
    let panel = Memo::new(move |_| view.read().panel);
    let has_sidebar = browser::remembered("flamewatch.sidebar", true);
    let search = NodeRef::<html::Input>::new();
    browser::on_window(ev::keydown, move |event| {
        match browser::key_action(Place::Anywhere, &event) {
            Some(Action::Search) => {
                _ = search.get().map(|search| (search.focus(), search.select()))
            }
            Some(Action::ShowPanel(index)) => view.write().panel = Panel::ALL[index],
            Some(Action::Invert) => view.write().reshape(|shape| shape.inverted ^= true),
            Some(Action::Clear) => {
                _ = search.get().map(|search| search.blur());
                clear_one_step(explorer);
            }
            _ => return,
        }
        event.prevent_default();
    });
    // Selecting a slice is asking for its details.
    Effect::watch(
        move || explorer.event.get(),
        move |event, _, _| has_sidebar.update(|shown| *shown |= event.is_some()),
        false,
    );

    let tab = move |own: Panel| {
        view! {
            <button role="tab" aria-controls="panel" aria-selected=move || (panel.get() == own).to_string()
                on:click=move |_| view.write().panel = own
            >{own.label()}</button>
        }
    };
    view! {
        <div class="toolbar">
            <div role="tablist" aria-label="Panels">{Panel::ALL.map(tab)}</div>
            <span class="spacer"></span>
            <Show when=move || panel.get() != Panel::Markers><StackOptions /></Show>
            <label class="search">
                <Icon name="search" />
                <input type="search" aria-label="Search" placeholder="Search" spellcheck="false" node_ref=search
                    prop:value=move || explorer.filter.read().search.clone()
                    on:input:target=move |event| view.write().filter.search = event.target().value()
                />
            </label>
            <IconButton icon="sidebar" label="Details sidebar" attr:aria-pressed=move || has_sidebar.get().to_string()
                on:click=move |_| has_sidebar.set(!has_sidebar.get()) />
        </div>
        <div class="panels">
            <div id="panel" role="tabpanel" aria-label=move || panel.get().label()>
                {move || match panel.get() {
                    Panel::FlameGraph => view! { <FlameGraph /> }.into_any(),
                    Panel::CallTree => view! { <CallTree /> }.into_any(),
                    Panel::Markers => view! { <MarkerTable /> }.into_any(),
                }}
            </div>
            <Show when=move || has_sidebar.get()><Sidebar /></Show>
        </div>
    }
}

fn clear_one_step(explorer: Explorer) {
    let mut view = explorer.view.get();
    if !view.filter.search.is_empty() {
        view.filter.search.clear();
    } else if view.panel == Panel::FlameGraph && !view.zoom.is_empty() {
        view.zoom.clear();
    } else if view.filter.range.take().is_none() {
        return explorer.select_node(Vec::new());
    }
    explorer.view.set(view);
}

#[component]
fn StackOptions() -> impl IntoView {
    const ROOTS: [(Roots, &str); 3] = [
        (Roots::Merged, "Threads merged"),
        (Roots::Threads, "By thread"),
        (Roots::Processes, "By process"),
    ];
    let explorer = expect_context::<Explorer>();
    let (view, shape) = (explorer.view, explorer.shape);
    let metrics = Memo::new(move |_| {
        explorer.summary.get().map(|summary| summary.metrics.clone()).unwrap_or_default()
    });
    let metric = move |name: String| {
        view! { <option value=name.clone() prop:selected={let name = name.clone(); move || explorer.metric.read().name == name}>{name.clone()}</option> }
    };
    let has_threads = move || {
        explorer
            .summary
            .get()
            .is_some_and(|s| s.processes.iter().flat_map(|p| &p.threads).nth(1).is_some())
    };
    view! {
        <Show when=move || { metrics.read().len() > 1 }>
            <select aria-label="Metric" title="What the widths measure" on:change:target=move |event| view.write().filter.metric = event.target().value()>
                {move || metrics.get().into_iter().map(|info| metric(info.name)).collect_view()}
            </select>
        </Show>
        <Show when=has_threads>
            <select aria-label="Roots" on:change:target=move |event| {
                view.write().reshape(|shape| shape.roots = ROOTS[event.target().selected_index() as usize].0);
            }>
                {ROOTS.map(|(roots, label)| view! { <option prop:selected=move || shape.get().roots == roots>{label}</option> })}
            </select>
        </Show>
        <label title="Start from the functions that were running, and go to their callers">
            <input type="checkbox" prop:checked=move || shape.get().inverted on:change=move |_| view.write().reshape(|shape| shape.inverted ^= true) />
            "Invert"
        </label>
    }
}

/// What the stacks on screen leave out, each with a way to bring it back.
#[component]
fn Omissions(#[prop(into)] has_folded: Signal<bool>) -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let (view, filter, shape) = (explorer.view, explorer.filter, explorer.shape);
    let idle = Memo::new(move |_| {
        let (summary, totals) = explorer.summary.get().zip(explorer.totals.get())?;
        let has_per_cpu = summary
            .processes
            .iter()
            .flat_map(|process| &process.threads)
            .any(|thread| thread.per_cpu);
        match () {
            () if filter.read().show_idle => Some("Idle shown".to_owned()),
            () if totals.idle > 0.0 => Some(format!(
                "Idle hidden ({})",
                format::percent(totals.idle, totals.idle + totals.weight)
            )),
            () => has_per_cpu.then(|| "Per-CPU threads hidden".into()),
        }
    });
    view! {
        <Show when=move || !filter.read().threads.is_empty()>
            <button class="chip on" title="Count all threads again" on:click=move |_| view.write().filter.threads.clear()>
                {move || format::counted(filter.read().threads.len() as f64, "threads")}" selected"<Icon name="close" />
            </button>
        </Show>
        <Show when=move || idle.read().is_some()>
            <button class="chip" class:on=move || filter.read().show_idle title="Show or hide Idle samples and per-CPU threads"
                on:click=move |_| view.write().filter.show_idle ^= true
            >{idle}</button>
        </Show>
        <Show when=move || has_folded.get() || shape.get().unfolded>
            <button class="chip" class:on=move || shape.get().unfolded title="A run of frames with no symbol, or of Rust's start-up code, is one box. Click to switch."
                on:click=move |_| view.write().reshape(|shape| shape.unfolded ^= true)
            >{move || if shape.get().unfolded { "Every frame shown" } else { "Some frames folded" }}</button>
        </Show>
    }
}

/// Why there are no stacks to show.
#[component]
fn NoStacks() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    move || {
        let (totals, filter) = (explorer.totals.get().unwrap_or_default(), explorer.filter.read());
        let (cause, cure) = match () {
            () if totals.weight > 0.0 && !filter.search.is_empty() => {
                ("No function matches the search.", "Press Esc to clear it.")
            }
            () if !filter.hidden_categories.is_empty() => (
                "All of this is in hidden categories.",
                "Click them in the legend to bring them back.",
            ),
            () if totals.idle > 0.0 => (
                "The program was idle all this time.",
                "Click “Idle hidden” to see where it waited.",
            ),
            () if filter.range.is_some() || !filter.threads.is_empty() => (
                "Nothing was sampled in this selection.",
                "Widen the range, or select other threads.",
            ),
            () if explorer.is_live.get() => (
                "Waiting for the first samples.",
                "They come when the program uses the CPU. To see where it waits, choose the metric “blocked”.",
            ),
            () => (
                "This profile has no stacks for this metric.",
                "Its slices and markers, if any, are in the timeline and the Markers panel.",
            ),
        };
        view! { <Empty cause cure /> }
    }
}
