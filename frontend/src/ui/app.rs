//! The root of the page.

use flamewatch_protocol::control::ProfileId;
use leptos::ev;
use leptos::prelude::*;

use super::closing::CloseDialog;
use super::compare::RunsDialog;
use super::dialogs::{HelpDialog, MergeDialog};
use super::header::Header;
use super::link::{Link, LinkState};
use super::notices::Notices;
use super::profile_screen::ProfileScreen;
use super::save::Saving;
use super::start::StartPage;
use super::state::{Dialog, Page};
use super::uploads::{DropTarget, Uploads};
use super::{browser, focus, history};
use crate::keys::{Action, Place};

#[component]
pub fn App() -> impl IntoView {
    let (page, link) = (Page::new(), Link::open());
    let uploads = Uploads::new(link, page);
    provide_context(page);
    provide_context(link);
    provide_context(uploads);
    provide_context(Saving::default());
    history::follow(page.view);
    focus::keep();
    follow_profiles(page, link);
    Effect::new(move || _ = page.dark.get());
    browser::on_window(ev::keydown, move |event| {
        match browser::key_action(Place::Anywhere, &event) {
            Some(Action::Help) => page.dialog.set(Some(Dialog::Help)),
            Some(Action::Open) => uploads.choose_files(),
            _ => return,
        }
        event.prevent_default();
    });

    let is_ready =
        Memo::new(move |_| matches!(link.state.get(), LinkState::Online | LinkState::Lost));
    let shown = Memo::new(move |_| {
        let wanted = page.view.read().profile;
        wanted.filter(|&id| link.profiles.read().iter().any(|open| open.id == id))
    });
    let screen = move || match shown.get() {
        Some(profile) => view! { <ProfileScreen profile /> }.into_any(),
        None => view! { <StartPage /> }.into_any(),
    };
    view! {
        <Show when=move || link.state.get() == LinkState::Locked>
            <main class="locked">
                <img src="/icon.svg" alt="" />
                <h1>"This dashboard needs its link"</h1>
                <p>"flamewatch prints a link when it starts. Open that one: it holds a token that is new for each run."</p>
                <code>"http://127.0.0.1:" {location().port().unwrap_or_default()} "/?token=…"</code>
            </main>
        </Show>
        <Show when=move || is_ready.get()>
            <Header />
            <Show when=move || link.state.get() == LinkState::Lost>
                <p class="banner" role="alert">"flamewatch does not answer. If it has quit, start it again. Retrying…"</p>
            </Show>
            // Keyed, so that each profile gets a screen of its own.
            <For each=move || [shown.get()] key=|profile| *profile children=move |_| untrack(screen) />
            <Notices />
            <Show when=move || !link.is_shared()><DropTarget /></Show>
            {move || page.dialog.get().map(|dialog| match dialog {
                Dialog::Close(profile) => view! { <CloseDialog profile /> }.into_any(),
                Dialog::Help => view! { <HelpDialog /> }.into_any(),
                Dialog::Merge => view! { <MergeDialog /> }.into_any(),
                Dialog::Runs => view! { <RunsDialog /> }.into_any(),
            })}
        </Show>
    }
}

/// Shows a recording that starts, in every tab, and leaves a profile that is closed.
fn follow_profiles(page: Page, link: Link) {
    let open = Memo::new(move |_| {
        let profiles = link.profiles.read();
        let ids = profiles.iter().map(|open| (open.id, open.live)).collect::<Vec<_>>();
        (link.state.get() == LinkState::Online).then_some(ids)
    });
    Effect::new(move |before: Option<Option<Vec<ProfileId>>>| {
        let before = before.flatten();
        let Some(open) = open.get() else { return before };
        let ids: Vec<ProfileId> = open.iter().map(|&(id, _)| id).collect();
        let shown = page.view.read_untracked().profile;
        let started = open
            .iter()
            .find(|(id, live)| *live && before.as_ref().is_some_and(|ids| !ids.contains(id)));
        let is_gone = match shown {
            Some(id) => !ids.contains(&id) && before.as_ref().is_none_or(|ids| ids.contains(&id)),
            None => before.is_none(),
        };
        if let Some(&(id, _)) = started {
            link.errors.write().clear();
            page.show(Some(id));
        } else if is_gone {
            let live = open.iter().find(|(_, live)| *live).map(|&(id, _)| id);
            page.show(live.or(ids.last().copied()));
        }
        Some(ids)
    });
}
