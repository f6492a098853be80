//! Uploads under way, and errors, in a corner of the page.

use std::time::Duration;

use leptos::ev;
use leptos::prelude::*;

use super::browser;
use super::link::Link;
use super::uploads::UploadList;
use super::widgets::{Icon, IconButton};

/// After this long, an error goes at the user's next click elsewhere. It never goes unseen.
const TIME_TO_READ: Duration = Duration::from_secs(4);

#[component]
pub fn Notices() -> impl IntoView {
    let errors = expect_context::<Link>().errors;
    view! {
        <div class="notices">
            <UploadList />
            <For each=move || errors.get() key=String::clone let:error><ErrorNotice error /></For>
        </div>
    }
}

#[component]
fn ErrorNotice(error: String) -> impl IntoView {
    let (errors, text) = (expect_context::<Link>().errors, StoredValue::new(error.clone()));
    let dismiss = move || errors.write().retain(|shown| *shown != *text.read_value());
    let is_old = StoredValue::new(false);
    set_timeout(move || _ = is_old.try_set_value(true), TIME_TO_READ);
    browser::on_window(ev::pointerdown, move |event| {
        if is_old.get_value() && !browser::is_within(&event, ".notices") {
            dismiss();
        }
    });
    browser::on_window(ev::keydown, move |event| {
        if event.key() == "Escape" {
            dismiss();
        }
    });
    view! {
        <div class="notice error" role="alert">
            <Icon name="warning" />
            <p>{error}</p>
            <IconButton icon="close" label="Dismiss" on:click=move |_| dismiss() />
        </div>
    }
}
