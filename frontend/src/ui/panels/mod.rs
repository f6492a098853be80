//! The panels below the timeline, and the toolbar that they share.

mod actions;
mod bar;
mod call_tree;
mod empty;
mod findings;
mod flame_graph;
mod flame_paint;
mod flame_view;
mod functions;
mod heat_map;
pub mod histogram;
mod markers;
mod metric_switch;
mod search;
mod stack_chart;

use flamewatch_protocol::Roots;
use leptos::ev;
use leptos::prelude::*;

use super::compare::ComparisonBar;
use super::sidebar::Sidebar;
use super::state::Explorer;
use super::widgets::IconButton;
use super::{browser, focus};
use crate::keys::{Action, Place};
use crate::view::Panel;

#[component]
pub fn Panels() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let view = explorer.view;
    let panel = Memo::new(move |_| view.read().panel);
    let has_sidebar = browser::remembered("flamewatch.sidebar", true);
    provide_context(search::Stepper::new(explorer));
    browser::on_window(ev::keydown, move |event| {
        match browser::key_action(Place::Anywhere, &event) {
            Some(Action::ShowPanel(index)) => {
                view.write().show_panel(Panel::ALL[index]);
                request_animation_frame(focus::to_panel);
            }
            Some(Action::Invert) => view.write().reshape(|shape| shape.inverted ^= true),
            Some(Action::Clear) => clear_one_step(explorer),
            _ => return,
        }
        event.prevent_default();
    });
    // Selecting a slice or a wait is asking for its details.
    Effect::watch(
        move || (explorer.event.get(), explorer.wait.get()),
        move |(event, wait), _, _| {
            has_sidebar.update(|shown| *shown |= event.is_some() || wait.is_some())
        },
        false,
    );

    let tab = move |own: Panel| {
        view! {
            <button role="tab" aria-controls="panel" aria-selected=move || (panel.get() == own).to_string()
                on:click=move |_| view.write().show_panel(own)
            >{own.label()}</button>
        }
    };
    // The function table needs the room for its two graphs.
    let has_room = move || {
        panel.get() != Panel::Functions
            || explorer.event.read().is_some()
            || explorer.wait.read().is_some()
    };
    // Figures that read every sample wait until the flame graph is on screen.
    let has_painted = RwSignal::new(false);
    let may_ask: Signal<bool> = Memo::new(move |asks: Option<&bool>| {
        asks == Some(&true) || has_painted.get() || panel.get() != Panel::FlameGraph
    })
    .into();
    view! {
        <histogram::HistogramStrip />
        <Show when=move || explorer.filter.read().compare.is_none()>
            <findings::FindingsStrip may_ask show_warnings=Callback::new(move |()| has_sidebar.set(true)) />
        </Show>
        <div class="toolbar">
            <div role="tablist" aria-label="Panels">{Panel::ALL.map(tab)}</div>
            <span class="spacer"></span>
            <Show when=move || panel.get() != Panel::Markers><metric_switch::MetricSwitch may_ask /></Show>
            <Show when=move || matches!(panel.get(), Panel::FlameGraph | Panel::CallTree)><ShapeOptions /></Show>
            <search::SearchBox />
            <IconButton icon="sidebar" label="Details sidebar" attr:aria-pressed=move || has_sidebar.get().to_string()
                attr:disabled=move || !has_room() on:click=move |_| has_sidebar.set(!has_sidebar.get()) />
        </div>
        <ComparisonBar />
        <div class="panels">
            <div id="panel" role="tabpanel" aria-label=move || panel.get().label()>
                {move || match panel.get() {
                    Panel::FlameGraph => view! { <flame_graph::FlameGraph has_painted /> }.into_any(),
                    Panel::CallTree => view! { <call_tree::CallTree /> }.into_any(),
                    Panel::Functions => view! { <functions::FunctionTable /> }.into_any(),
                    Panel::StackChart => view! { <stack_chart::StackChart /> }.into_any(),
                    Panel::Markers => view! { <markers::MarkerTable /> }.into_any(),
                    Panel::HeatMap => view! { <heat_map::HeatMapPanel /> }.into_any(),
                }}
            </div>
            <Show when=move || has_sidebar.get() && has_room()><Sidebar /></Show>
        </div>
        <actions::SelectionActions />
    }
}

fn clear_one_step(explorer: Explorer) {
    let mut view = explorer.view.get();
    if !view.filter.search.is_empty() {
        view.filter.search.clear();
    } else if view.source.is_some() {
        view.source = None;
    } else if view.panel == Panel::FlameGraph && !view.zoom.is_empty() {
        view.zoom.clear();
    } else if view.filter.range.take().is_none() {
        explorer.table_row.set(None);
        view.select_node(Vec::new());
    }
    explorer.view.set(view);
}

#[component]
fn ShapeOptions() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let (view, shape) = (explorer.view, explorer.shape);
    let choices = Memo::new(move |_| {
        let summary = explorer.summary.get().unwrap_or_default();
        let fixed = [
            (Roots::Merged, "Threads merged"),
            (Roots::Threads, "By thread"),
            (Roots::Processes, "By process"),
        ];
        let has_threads =
            summary.processes.iter().flat_map(|process| &process.threads).nth(1).is_some();
        let fixed = fixed
            .into_iter()
            .take(if has_threads { 3 } else { 1 })
            .map(|(roots, label)| (roots, label.to_owned()));
        fixed
            .chain(
                (0..)
                    .zip(&summary.tags)
                    .map(|(place, tag)| (Roots::Tag(place), format!("By {}", tag.key))),
            )
            .collect::<Vec<_>>()
    });
    let option = move |(roots, label)| view! { <option prop:selected=move || shape.get().roots == roots>{label}</option> };
    view! {
        <label title="Start from the functions that were running, and go to their callers">
            <input type="checkbox" prop:checked=move || shape.get().inverted on:change=move |_| view.write().reshape(|shape| shape.inverted ^= true) />
            "Invert"
        </label>
        <Show when=move || { choices.read().len() > 1 && explorer.filter.read().compare.is_none() }>
            <select aria-label="Roots" on:change:target=move |event| {
                let roots = choices.read()[event.target().selected_index() as usize].0;
                view.write().reshape(|shape| shape.roots = roots);
            }>
                {move || choices.get().into_iter().map(option).collect_view()}
            </select>
        </Show>
    }
}
