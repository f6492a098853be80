//! The top bar: open profiles, the recording's controls, and saving.

use flamewatch_protocol::control::{Command, Launched, OpenProfile};
use leptos::prelude::*;
use leptos::task::spawn_local;
use leptos::{ev, html};

use super::browser;
use super::closing::close_or_ask;
use super::compare::{CompareMenu, RecordAgain};
use super::link::Link;
use super::save::SaveMenu;
use super::state::{Dialog, Page};
use super::uploads::Uploads;
use super::widgets::{Icon, IconButton};
use crate::format;

#[component]
pub fn Header() -> impl IntoView {
    let (page, link, uploads) =
        (expect_context::<Page>(), expect_context::<Link>(), expect_context::<Uploads>());
    let shown = Memo::new(move |_| page.view.read().profile);
    let title = Memo::new(move |_| {
        let profiles = link.profiles.read();
        let open = profiles.iter().find(|open| Some(open.id) == shown.get());
        open.map_or("flamewatch".into(), |open| format!("{} – flamewatch", open.name))
    });
    Effect::new(move || document().set_title(&title.read()));
    view! {
        <header>
            <span class="brand"><img src=browser::icon() alt="" />"flamewatch"</span>
            <nav aria-label="Profiles">
                <For each=move || link.profiles.get() key=|open| open.id let:open>
                    <ProfileTab open />
                </For>
            </nav>
            <Show when=move || shown.read().is_some() && !link.is_shared()>
                <IconButton icon="plus" label="New recording" on:click=move |_| page.show(None) />
            </Show>
            <span class="spacer"></span>
            <UnseenPrograms />
            <Show when=move || link.status.read().active><RecordingControls /></Show>
            <RecordAgain />
            <Show when=move || shown.read().is_some()><CompareMenu /></Show>
            <Show when=move || { link.profiles.read().len() > 1 && !link.is_shared() }>
                <button class="quiet" title="Merge open profiles on one timeline" on:click=move |_| page.dialog.set(Some(Dialog::Merge))><Icon name="merge" />"Merge"</button>
            </Show>
            <Show when=move || !link.is_shared()>
                <button class="quiet" title="Open files" on:click=move |_| uploads.choose_files()><Icon name="folder" />"Open"</button>
            </Show>
            {move || shown.get().map(|profile| view! { <SaveMenu profile /> })}
            <IconButton icon="theme" label="Switch theme" on:click=move |_| page.chosen_dark.set(Some(!page.dark.get())) />
            <IconButton icon="help" label="Keys and gestures" on:click=move |_| page.dialog.set(Some(Dialog::Help)) />
        </header>
    }
}

#[component]
fn ProfileTab(open: OpenProfile) -> impl IntoView {
    let (page, link) = (expect_context::<Page>(), expect_context::<Link>());
    let OpenProfile { id, name, .. } = open;
    let is_shown = Memo::new(move |_| page.view.read().profile == Some(id));
    let is_live =
        Memo::new(move |_| link.profiles.read().iter().any(|open| open.id == id && open.live));
    // The second click of a double click would close the tab that has moved up.
    let close = move |click: ev::MouseEvent| {
        if click.detail() < 2 {
            spawn_local(close_or_ask(page, link, id));
        }
    };
    // A narrow tab keeps the number that tells it from its namesakes.
    let (head, tail) = name.split_at(name.rfind(" (").unwrap_or(name.len()));
    let (head, tail) = (head.to_owned(), tail.to_owned());
    let close_label = format!("Close {name}");
    let tab = NodeRef::<html::Div>::new();
    Effect::new(move |_| tab.get().filter(|_| is_shown.get()).map(|tab| tab.scroll_into_view()));
    view! {
        <div class="profile-tab" class:shown=is_shown node_ref=tab>
            <button title=name.clone() aria-label=name.clone() aria-current=move || is_shown.get().then_some("page") on:click=move |_| page.show(Some(id))>
                <span class="clip">{head}</span><span>{tail}</span>
            </button>
            {move || match is_live.get() {
                true => view! { <span class="live-dot" class:paused=move || link.status.read().paused></span> }.into_any(),
                false if link.is_shared() => ().into_any(),
                false => view! { <IconButton icon="close" label=close_label.clone() on:click=close /> }.into_any(),
            }}
        </div>
    }
}

/// Leads to the start page, where a program that outlives its profile can be read and ended.
#[component]
fn UnseenPrograms() -> impl IntoView {
    let (page, link) = (expect_context::<Page>(), expect_context::<Link>());
    let count = Memo::new(move |_| {
        let is_unseen = |it: &&Launched| it.running && link.name_of(it.profile).is_none();
        link.status.read().programs.iter().filter(is_unseen).count()
    });
    view! {
        <Show when=move || count.get() != 0 && page.view.read().profile.is_some()>
            <button class="chip" on:click=move |_| page.show(None)>
                {move || format!("{} still running", format::counted(count.get() as f64, "programs"))}
            </button>
        </Show>
    }
}

#[component]
fn RecordingControls() -> impl IntoView {
    let link = expect_context::<Link>();
    let is_paused = Memo::new(move |_| link.status.read().paused);
    view! {
        <div class="controls" role="group" aria-label="Recording">
            <button class="toggle" on:click=move |click| link.send_on_click(&click, if is_paused.get() { Command::Resume } else { Command::Pause })>
                {move || view! { <Icon name=if is_paused.get() { "play" } else { "pause" } /> }}
                {move || if is_paused.get() { "Resume" } else { "Pause" }}
            </button>
            <button class="primary" on:click=move |click| link.send_on_click(&click, Command::Stop)><Icon name="stop" />"Stop"</button>
            <button title="Mark this moment in the timeline" on:click=move |click| link.send_on_click(&click, Command::Marker { name: String::new() })><Icon name="flag" />"Marker"</button>
        </div>
    }
}
