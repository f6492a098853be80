//! What is known of the profile as a whole: its origin, its warnings and its libraries.

use flamewatch_protocol::control::{LibraryStatus, SymbolStatus};
use leptos::prelude::*;
use leptos::task::spawn_local;

use super::debug_files::{FetchButton, Fetches};
use super::link::Link;
use super::state::Explorer;
use super::warnings::Warnings;
use super::widgets::{Facts, Icon};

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
    let load = move || {
        spawn_local(async move {
            match link
                .get::<Vec<LibraryStatus>>(&format!("/api/profiles/{}/libraries", explorer.profile))
                .await
            {
                Ok(found) if libraries.try_get_untracked().flatten().as_ref() == Some(&found) => {}
                Ok(found) => _ = libraries.try_set(Some(found)),
                Err(failure) => link.report(failure.to_string()),
            }
        });
    };
    let fetches = Fetches::watch();
    // A fetched debug file changes its library's status when the profile has been renamed.
    Effect::new(move || {
        if fetches.count_over() > 0
            && explorer.summary.get().is_some()
            && libraries.read_untracked().is_some()
        {
            load();
        }
    });
    let library = move |LibraryStatus { name, path, build_id, status }| {
        let (title, label) = (format!("{path}\n{build_id}"), name.clone());
        let button = (status != SymbolStatus::Lines)
            .then(|| view! { <FetchButton fetches name build_id /> });
        view! { <span class="clip" title=title>{label}</span><span class="muted">{status.label()}</span>{button} }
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
        <Show when=has_warnings><h3>"Warnings"</h3><Warnings with_minor=true /></Show>
        <details><summary on:click=move |_| load()><Icon name="right" />"Libraries"</summary>{list}</details>
    }
}
