//! The pane that shows one function's source and assembly.

mod assembly;
mod listing;
mod pane;
mod text;

use flamewatch_protocol::Cost;
use leptos::html;
use leptos::prelude::*;

use super::browser;
use super::link::shared;
use super::state::Explorer;
use super::widgets::{IconButton, Splitter};
use crate::format;
use assembly::AssemblySide;
use pane::{Pane, note};
use text::SourceSide;

/// The pane's height, in percent of the screen's.
const USUAL_HEIGHT: f64 = 38.0;
const LEAST_HEIGHT: f64 = 15.0;
const GREATEST_HEIGHT: f64 = 75.0;

#[component]
pub fn SourceView() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let function = Memo::new(move |_| explorer.view.read().source);
    let height = browser::remembered("flamewatch.source-height", USUAL_HEIGHT);
    move || {
        function
            .get()
            .map(|function| view! { <FunctionPane pane=Pane::new(explorer, function) height /> })
    }
}

#[component]
fn FunctionPane(pane: Pane, height: RwSignal<f64>) -> impl IntoView {
    let Pane { explorer, weights, label, .. } = pane;
    let root = NodeRef::<html::Section>::new();
    let resize = move |y: f64| {
        if let Some((root, screen)) =
            root.get().and_then(|root| Some((root.clone(), root.parent_element()?)))
        {
            let percent = 100.0 * (root.get_bounding_client_rect().bottom() - y)
                / f64::from(screen.client_height());
            height.set(percent.clamp(LEAST_HEIGHT, GREATEST_HEIGHT));
        }
    };
    let close = move |_| {
        // The button is about to go, and the focus would go with it.
        browser::focus("[role=tab][aria-selected=true]");
        explorer.view.write().source = None;
    };
    let name = move || label.get().map(|label| label.name);
    let figures = move || {
        let (weights, metric) =
            (weights.get().filter(|it| it.label.is_some())?, explorer.metric.get());
        let figure = |weight| {
            let amount = format::amount_with_unit(weight, &metric.unit);
            format!("{amount} ({})", format::percent(weight, weights.all))
        };
        Some(match weights.function {
            Cost { total: 0.0, .. } => "Not in this selection".into(),
            Cost { total, own } => format!("Total {} · Self {}", figure(total), figure(own)),
        })
    };
    let is_unknown = Memo::new(move |_| weights.get().is_some_and(|it| it.label.is_none()));
    let has_machine_code =
        move || shared::contents().is_none() && !label.get().is_some_and(|it| it.is_script);
    view! {
        <section class="code-pane" aria-label="Source and assembly" node_ref=root
            style:flex-basis=move || format!("{}%", height.get())
            data-painted=move || (!weights.is_busy()).then_some("source")
            aria-busy=move || weights.is_busy().to_string()
        >
            <Splitter label="Height of the source" move_to=Callback::new(resize) reset=Callback::new(move |()| height.set(USUAL_HEIGHT)) />
            <div class="panel-bar">
                <h2 class="clip" title=name>{name}</h2>
                <span class="muted number">{figures}</span>
                <span class="spacer"></span>
                <IconButton icon="close" label="Close the source" on:click=close />
            </div>
            <div class="code-sides">
                <Show when=move || !is_unknown.get() fallback=|| note("This profile has no such function. Choose one above.".into())>
                    <SourceSide pane />
                    <Show when=has_machine_code><AssemblySide pane /></Show>
                </Show>
            </div>
        </section>
    }
}
