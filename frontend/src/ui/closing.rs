//! Closing a profile, which asks first if that would lose the only copy of a recording.

use flamewatch_protocol::control::{ProfileId, RecentList};
use leptos::prelude::*;
use leptos::task::spawn_local;

use super::dialogs::Modal;
use super::link::Link;
use super::save::Saving;
use super::state::{Dialog, Page};

pub async fn close_or_ask(page: Page, link: Link, profile: ProfileId) {
    match link.get::<RecentList>("/api/recent").await {
        Ok(kept) if kept.only_in_memory.contains(&profile) => {
            page.dialog.set(Some(Dialog::Close(profile)));
        }
        Ok(_) => close(link, profile).await,
        Err(failure) => link.report(failure.to_string()),
    }
}

async fn close(link: Link, profile: ProfileId) {
    if let Err(failure) = link.delete(&format!("/api/profiles/{profile}")).await {
        link.report(failure.to_string());
    }
}

#[component]
pub fn CloseDialog(profile: ProfileId) -> impl IntoView {
    let (page, link, saving) =
        (expect_context::<Page>(), expect_context::<Link>(), expect_context::<Saving>());
    let name = untrack(|| link.name_of(profile));
    let discard = move |_| {
        spawn_local(close(link, profile));
        page.dialog.set(None);
    };
    let save = move |_| {
        saving.save_whole(link, profile);
        page.dialog.set(None);
    };
    view! {
        <Modal title="Close the only copy?">
            <div class="question">
                <p>"The recording of "<b>{name}</b>" has no whole copy on the disk. If you close it without saving, it is lost."</p>
                <div class="answers">
                    <button on:click=discard>"Close without saving"</button>
                    <span class="spacer"></span>
                    <button on:click=move |_| page.dialog.set(None)>"Cancel"</button>
                    <button class="primary" on:click=save>"Save"</button>
                </div>
            </div>
        </Modal>
    }
}
