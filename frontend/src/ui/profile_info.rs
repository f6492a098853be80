//! What is known of the profile as a whole: its origin, its warnings and its libraries.

use flamewatch_protocol::WarningInfo;
use flamewatch_protocol::control::LibraryStatus;
use leptos::prelude::*;
use leptos::task::spawn_local;

use super::link::Link;
use super::state::Explorer;
use super::widgets::{Facts, Icon};
use crate::format;

#[component]
pub fn ProfileInfo() -> impl IntoView {
    let (explorer, link) = (expect_context::<Explorer>(), expect_context::<Link>());
    let facts = Memo::new(move |_| {
        explorer.summary.get().map(|summary| summary.facts.clone()).unwrap_or_default()
    });
    let has_warnings =
        move || explorer.summary.get().is_some_and(|summary| !summary.warnings.is_empty());
    let libraries = RwSignal::new(None::<Vec<LibraryStatus>>);
    // Finding each library's binary takes a while, so it waits until someone looks.
    let load = move |_| {
        spawn_local(async move {
            match link.get(&format!("/api/profiles/{}/libraries", explorer.profile)).await {
                Ok(found) => _ = libraries.try_set(Some(found)),
                Err(failure) => link.report(failure.to_string()),
            }
        });
    };
    let library = |LibraryStatus { name, path, build_id, status }| {
        view! { <span class="clip" title=format!("{path}\n{build_id}")>{name}</span><span class="muted">{status.label()}</span> }
    };
    let list = move || match libraries.get() {
        None => view! { <p class="muted">"Looking…"</p> }.into_any(),
        Some(found) if found.is_empty() => {
            view! { <p class="muted">"The profile names none."</p> }.into_any()
        }
        Some(found) => {
            view! { <div class="libraries">{found.into_iter().map(library).collect_view()}</div> }
                .into_any()
        }
    };
    view! {
        <h3>"Profile"</h3>
        {move || view! { <Facts rows=facts.get() /> }}
        <Show when=has_warnings><h3>"Warnings"</h3><Warnings /></Show>
        <details><summary on:click=load><Icon name="right" />"Libraries"</summary>{list}</details>
    }
}

#[component]
pub fn Warnings() -> impl IntoView {
    let summary = expect_context::<Explorer>().summary;
    let warnings = Memo::new(move |_| {
        summary.get().map(|summary| summary.warnings.clone()).unwrap_or_default()
    });
    let warning = |WarningInfo { count, message }| view! { <dt>{format::number(count as f64)}</dt><dd>{message}</dd> };
    view! { <dl class="warning-list">{move || warnings.get().into_iter().map(warning).collect_view()}</dl> }
}
