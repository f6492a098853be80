//! The recordings that are kept in the user's data folder.

use flamewatch_protocol::control::{Opened, RecentList, RecentRecording};
use leptos::prelude::*;
use leptos::task::spawn_local;

use crate::format;
use crate::ui::link::Link;
use crate::ui::state::Page;
use crate::ui::widgets::Icon;

/// One row of them, so that the form below stays on a small screen.
const FIRST_SHOWN: usize = 4;

#[component]
pub fn RecentProfiles() -> impl IntoView {
    let (page, link) = (expect_context::<Page>(), expect_context::<Link>());
    let (list, shows_all) = (RwSignal::new(RecentList::default()), RwSignal::new(false));
    let refresh = move || async move {
        if let Ok(fresh) = link.get("/api/recent").await {
            list.try_set(fresh);
        }
    };
    let is_recording = Memo::new(move |_| link.status.read().active);
    Effect::new(move || {
        // Read, since a memo that is only tracked never computes, and so never changes.
        _ = is_recording.get();
        spawn_local(refresh());
    });
    let tile = move |RecentRecording { id, name, started_ms, ended_ms, bytes }| {
        let address =
            StoredValue::new(format!("/api/recent/{}", js_sys::encode_uri_component(&id)));
        let is_opening = RwSignal::new(false);
        let open = move |_| {
            let address = format!("{}/open", address.get_value());
            is_opening.set(true);
            spawn_local(async move {
                match link.post(&address, &()).await {
                    Ok(Opened { id }) => page.show(Some(id)),
                    Err(failure) => {
                        link.report(failure.to_string());
                        refresh().await;
                    }
                }
                is_opening.try_set(false);
            });
        };
        let remove_label = format!("Delete {name}");
        let question = format!("Delete this recording of {name} from the disk?");
        let remove = move |_| {
            if window().confirm_with_message(&question) != Ok(true) {
                return;
            }
            let address = address.get_value();
            spawn_local(async move {
                if let Err(failure) = link.delete(&address).await {
                    link.report(failure.to_string());
                }
                refresh().await;
            });
        };
        let details = [
            format::ago(js_sys::Date::now() - started_ms as f64),
            format::clock((ended_ms - started_ms + 500) / 1000),
            format::bytes(bytes as f64),
        ];
        let started = js_sys::Date::new(&(started_ms as f64).into());
        let time_of_day = format!(
            "{:02}:{:02}:{:02}",
            started.get_hours(),
            started.get_minutes(),
            started.get_seconds()
        );
        let title = format!("{name}, {}", started.to_locale_string("default", &Default::default()));
        view! {
            <li>
                <button class="recent-open" title=title disabled=is_opening on:click=open>
                    <span class="recent-name"><b class="clip">{name}</b>" "<small>{time_of_day}</small></span>
                    <small class="clip">{details.join(" · ")}</small>
                </button>
                <button class="icon-button" aria-label=remove_label.clone() title=remove_label on:click=remove><Icon name="close" /></button>
            </li>
        }
    };
    let shown = move || {
        let count = if shows_all.get() { usize::MAX } else { FIRST_SHOWN };
        list.read().recordings.iter().take(count).cloned().collect::<Vec<_>>()
    };
    let count = Memo::new(move |_| list.read().recordings.len());
    let place = move || {
        let RecentList { folder, limit_bytes, .. } = &*list.read();
        format!("Up to {} of recordings are kept in {folder}", format::bytes(*limit_bytes as f64))
    };
    view! {
        {move || list.get().trouble.map(|trouble| view! { <div class="limit severe"><Icon name="warning" /><p>{trouble}</p></div> })}
        <Show when=move || count.get() != 0>
            <section class="recent" aria-labelledby="recent-title">
                <div class="section-title">
                    <h2 id="recent-title">"Recent profiles"</h2>
                    <small class="clip" title=place>{place}</small>
                    <Show when=move || { count.get() > FIRST_SHOWN }>
                        <button class="quiet" on:click=move |_| shows_all.set(!shows_all.get())>
                            {move || if shows_all.get() { "Show fewer".into() } else { format!("Show all {}", count.get()) }}
                        </button>
                    </Show>
                </div>
                <ul><For each=shown key=|recording| recording.id.clone() children=tile /></ul>
                {move || list.get().warning.map(|warning| view! { <div class="limit"><Icon name="warning" /><p>{warning}</p></div> })}
            </section>
        </Show>
    }
}
