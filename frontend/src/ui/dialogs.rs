//! The help and merge dialogs.

use flamewatch_protocol::control::{Merge, Opened, ProfileId};
use flamewatch_protocol::{Query, Summary};
use leptos::prelude::*;
use leptos::task::spawn_local;
use leptos::{ev, html};

use super::link::{Link, LiveQuery, shared};
use super::state::Page;
use super::widgets::IconButton;
use crate::keys::{self, Place};

#[component]
pub fn Modal(title: &'static str, children: Children) -> impl IntoView {
    let page = expect_context::<Page>();
    let dialog = NodeRef::<html::Dialog>::new();
    Effect::new(move || _ = dialog.get().map(|dialog| dialog.show_modal()));
    view! {
        <dialog node_ref=dialog aria-label=title on:close=move |_: ev::Event| page.dialog.set(None)>
            <div class="dialog-title">
                <h2>{title}</h2>
                <IconButton icon="close" label="Close" on:click=move |_| page.dialog.set(None) />
            </div>
            {children()}
        </dialog>
    }
}

const GESTURES: &[(&str, &str)] = &[
    ("Drag", "Select a range in the timeline"),
    ("Ctrl+wheel", "Zoom the timeline at the pointer"),
    ("Shift+wheel", "Pan the timeline"),
    ("Double click", "Zoom to a box, or select a slice's range"),
    ("Ctrl+click", "Select several threads"),
    ("Shift+click", "Select the span to another marker"),
];

#[component]
pub fn HelpDialog() -> impl IntoView {
    let section = |title: &'static str, rows: Vec<(Vec<&'static str>, &'static str)>| {
        let rows = rows.into_iter().map(|(keys, help)| {
            view! { <dt>{keys.into_iter().map(|key| view! { <kbd>{key}</kbd> }).collect_view()}</dt><dd>{help}</dd> }
        });
        view! { <section><h3>{title}</h3><dl>{rows.collect_view()}</dl></section> }
    };
    let bound = |place: Place| {
        let bindings = keys::BINDINGS.iter().filter(|binding| binding.place == place);
        bindings
            .filter(|binding| shared::offers(binding.keys[0].1))
            .map(|binding| {
                (binding.keys.iter().map(|(key, _)| keys::caption(key)).collect(), binding.help)
            })
            .collect()
    };
    view! {
        <Modal title="Keys and gestures">
            <div class="help">
                <div>
                    {section("Anywhere", bound(Place::Anywhere))}
                    {section("In the timeline and the stack chart", bound(Place::Timeline))}
                    {section("In a panel", bound(Place::Panel))}
                </div>
                <div>
                    {section("On the selected function or slice", bound(Place::Selection))}
                    {section("With the pointer", GESTURES.iter().map(|&(gesture, help)| (vec![gesture], help)).collect())}
                </div>
            </div>
        </Modal>
    }
}

#[derive(Clone, Copy)]
struct Choice {
    profile: ProfileId,
    included: RwSignal<bool>,
    offset_ms: RwSignal<String>,
    summary: LiveQuery<Summary>,
}

#[component]
pub fn MergeDialog() -> impl IntoView {
    let (page, link) = (expect_context::<Page>(), expect_context::<Link>());
    let (mut choices, mut rows) = (Vec::new(), Vec::new());
    // The first of the chosen profiles that has no time axis.
    let untimed = RwSignal::new(None::<String>);
    let is_untimed = move || untimed.read().is_some();
    for open in link.profiles.get_untracked() {
        let choice = Choice {
            profile: open.id,
            included: RwSignal::new(true),
            offset_ms: RwSignal::default(),
            summary: LiveQuery::new(open.id, || Some(Query::Summary { merge_kernel: false })),
        };
        choices.push(choice);
        let offset_label = format!("Offset of {}", open.name);
        rows.push(view! {
            <label><input type="checkbox" bind:checked=choice.included /><span class="clip">{open.name}</span></label>
            <input type="number" step="any" placeholder="0" aria-label=offset_label bind:value=choice.offset_ms disabled=is_untimed />
        });
    }
    let choices = StoredValue::new(choices);
    let included = move || choices.get_value().into_iter().filter(|choice| choice.included.get());
    Effect::new(move || {
        let lacks_time =
            |choice: &Choice| choice.summary.get().is_some_and(|it| it.bounds.is_none());
        untimed.set(included().find(lacks_time).and_then(|choice| link.name_of(choice.profile)));
    });
    let align_starts = RwSignal::new(false);
    let merge = move |event: ev::SubmitEvent| {
        event.prevent_default();
        let request = Merge {
            profiles: included().map(|choice| choice.profile).collect(),
            offsets_ms: included()
                .map(|choice| choice.offset_ms.read().parse().unwrap_or(0.0))
                .collect(),
            align_starts: align_starts.get(),
        };
        page.dialog.set(None);
        spawn_local(async move {
            match link.post("/api/profiles/merge", &request).await {
                Ok(Opened { id }) => page.show(Some(id)),
                Err(failure) => link.report(failure.to_string()),
            }
        });
    };
    view! {
        <Modal title="Merge on one timeline">
            <form class="merge" on:submit=merge>
                <div class="merge-rows"><span class="muted">"Profile"</span><span class="muted">"Offset (ms)"</span>{rows}</div>
                <label><input type="checkbox" bind:checked=align_starts disabled=is_untimed />"Line up their starts, instead of using their own clocks"</label>
                {move || untimed.get().map(|name| view! { <p class="muted" role="status">{name}" has no time axis, so the merged profile will have totals only."</p> })}
                <button class="primary" type="submit" disabled=move || included().nth(1).is_none()>"Merge profiles"</button>
            </form>
        </Modal>
    }
}
