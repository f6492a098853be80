//! The bar at the top of each panel: the transforms so far, and what the panel leaves out.

use flamewatch_protocol::{TagInfo, Transform};
use leptos::prelude::*;

use super::actions::ActionItems;
use super::search::Matches;
use crate::ui::state::Explorer;
use crate::ui::widgets::{Icon, Menu};
use crate::{format, names};

/// In characters.
const NAME_IN_A_CRUMB: f64 = 40.0;

/// `children` are the panel's own controls.
#[component]
pub fn PanelBar(
    #[prop(into)] has_folded: Signal<bool>,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    let view = expect_context::<Explorer>().view;
    let steps = Memo::new(move |_| view.read().steps.clone());
    let crumb = move |count: usize, label: String| {
        let is_last = move || view.read().steps.len() == count && view.read().zoom.is_empty();
        let short =
            |name| names::shorten(name, NAME_IN_A_CRUMB, |text| text.chars().count() as f64);
        let text = label
            .split_once(": ")
            .map_or(label.clone(), |(verb, name)| format!("{verb}: {}", short(name)));
        view! { <button title=label.clone() disabled=is_last on:click=move |_| view.write().keep_transforms(count)>{text}</button> }
    };
    let crumbs = move || {
        (1..)
            .zip(steps.get())
            .map(|(count, step)| view! { <Icon name="right" />{crumb(count, step)} })
            .collect_view()
    };
    view! {
        <div class="panel-bar">
            <div class="crumbs">{crumb(0, "All".into())}{crumbs}</div>
            <Matches />
            <span class="spacer"></span>
            <Omissions has_folded />
            {children.map(|children| children())}
            <TransformMenu />
        </div>
    }
}

/// Each with a way to bring it back.
#[component]
fn Omissions(has_folded: Signal<bool>) -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let (view, filter) = (explorer.view, explorer.filter);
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
    let estimate = Memo::new(move |_| explorer.summary.get()?.estimate.clone());
    let tag = move |(key, value): (String, String)| {
        let label = format!("{key}={value}");
        view! {
            <button class="chip on" title="Stop filtering by this tag" on:click=move |_| view.write().filter.tags.retain(|(other, _)| *other != key)>
                {label}<Icon name="close" />
            </button>
        }
    };
    let unfold = move |_| {
        view.write()
            .refold(|filter| (filter.unfolded, filter.opened) = (!filter.unfolded, Vec::new()))
    };
    view! {
        {move || estimate.get().map(|how| view! { <span class="chip caution" role="note" title=how>"Estimated tree; self costs are exact"</span> })}
        {move || filter.get().tags.into_iter().map(tag).collect_view()}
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
        <Show when=move || !filter.read().opened.is_empty()>
            <button class="chip on" title="Fold them again" on:click=move |_| view.write().refold(|filter| filter.opened.clear())>
                {move || format::counted(filter.read().opened.len() as f64, "folds")}" opened"<Icon name="close" />
            </button>
        </Show>
        <Show when=move || has_folded.get() || filter.read().unfolded>
            <button class="chip" class:on=move || filter.read().unfolded on:click=unfold
                title="A run of runtime frames, or of frames with no symbol, is one box. Click to switch."
            >{move || if filter.read().unfolded { "Every frame shown" } else { "Frames folded" }}</button>
        </Show>
    }
}

#[component]
fn TransformMenu() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let view = explorer.view;
    let hide = move |label: &'static str, transform: Transform| {
        let transform = StoredValue::new(transform);
        view! {
            <button class="menu-item keyed closes" disabled=move || explorer.filter.read().transforms.contains(&transform.read_value())
                on:click=move |_| view.write().push_transform(transform.get_value(), label.into())
            >{label}</button>
        }
    };
    let tags = Memo::new(move |_| {
        explorer.summary.get().map(|summary| summary.tags.clone()).unwrap_or_default()
    });
    let tag = move |TagInfo { key, values }| {
        let item = |value: String| {
            let tag = (key.clone(), value.clone());
            let keep = move |_| {
                let tags = &mut view.write().filter.tags;
                tags.retain(|(key, _)| *key != tag.0);
                tags.push(tag.clone());
            };
            view! { <button class="menu-item keyed closes" on:click=keep>{format!("Only {key}={value}")}</button> }
        };
        view! { <hr />{values.into_iter().map(item).collect_view()} }
    };
    view! {
        <Menu icon="filter" label="Transform" class="right">
            {hide("Hide native frames", Transform::HideNative)}
            {hide("Hide script frames", Transform::HideScript)}
            {hide("Hide inline frames", Transform::HideInlined)}
            <hr />
            <ActionItems />
            {move || tags.get().into_iter().map(tag).collect_view()}
        </Menu>
    }
}
