//! The button that fetches a library's debug file from the debuginfod servers.

use flamewatch_protocol::{DebugFetches, FetchRequest, FetchState};
use leptos::prelude::*;
use leptos::task::spawn_local;

use super::browser;
use super::link::{Link, shared};
use super::state::Explorer;

const POLL_MILLISECONDS: u64 = 300;

/// What the server is fetching. One list of libraries shares it.
#[derive(Clone, Copy)]
pub struct Fetches(RwSignal<DebugFetches>);

impl Fetches {
    pub fn watch() -> Self {
        let (link, all) = (expect_context::<Link>(), RwSignal::new(DebugFetches::default()));
        let refresh = move || {
            spawn_local(async move {
                if let Ok(latest) = link.get("/api/debuginfod").await {
                    all.try_set(latest);
                }
            });
        };
        if shared::contents().is_none() {
            refresh();
        }
        browser::every(POLL_MILLISECONDS, move || {
            if all.read_untracked().fetches.iter().any(|fetch| !fetch.state.is_over()) {
                refresh();
            }
        });
        Self(all)
    }

    pub fn count_over(self) -> usize {
        self.0.read().fetches.iter().filter(|fetch| fetch.state.is_over()).count()
    }
}

#[component]
pub fn FetchButton(fetches: Fetches, name: String, build_id: String) -> impl IntoView {
    let (Fetches(all), link) = (fetches, expect_context::<Link>());
    let route = format!("/api/profiles/{}/debuginfod", expect_context::<Explorer>().profile);
    let can_fetch = !build_id.is_empty() && !name.starts_with('[') && shared::contents().is_none();
    let request = FetchRequest { build_id: build_id.clone() };
    let state = Memo::new(move |_| {
        let all = all.read();
        all.fetches.iter().find(|fetch| fetch.build_id == build_id).map(|it| it.state.clone())
    });
    let fetch = move |_| {
        let (route, request) = (route.clone(), request.clone());
        spawn_local(async move {
            match link.post(&route, &request).await {
                Ok(latest) => _ = all.try_set(latest),
                Err(failure) => link.report(failure.to_string()),
            }
        });
    };
    let title = move || match all.read().servers.join(", ") {
        servers if servers.is_empty() => "Needs a server in DEBUGINFOD_URLS".into(),
        servers => format!("Sends this library's build id to {servers}"),
    };
    let is_offered = move || matches!(state.get(), None | Some(FetchState::Failed { .. }));
    can_fetch.then(|| view! {
        <button class="fetch" aria-label=format!("Fetch symbols of {name}") title=title hidden=move || !is_offered() on:click=fetch>
            "Fetch symbols"
        </button>
        {move || state.get().map(|state| view! { <span class="fetch-state muted" role="status">{state.label()}</span> })}
    })
}
