//! The state that outlives any one profile.

use std::collections::HashMap;

use flamewatch_protocol::control::ProfileId;
use leptos::prelude::*;
use wasm_bindgen::JsCast;
use wasm_bindgen::closure::Closure;

use crate::start_form::StartForm;
use crate::ui::{browser, history};
use crate::view::View;

#[derive(Clone, Copy)]
pub struct Page {
    pub view: RwSignal<View>,
    pub dark: Memo<bool>,
    /// Overrides the system's theme.
    pub chosen_dark: RwSignal<Option<bool>>,
    pub dialog: RwSignal<Option<Dialog>>,
    /// Kept here so that a failed start, or the next one, finds it filled in.
    pub form: RwSignal<StartForm>,
    /// How the profiles that are not on screen were left.
    left: StoredValue<HashMap<Option<ProfileId>, View>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialog {
    /// Asks whether to close this profile.
    Close(ProfileId),
    Help,
    Merge,
    Runs,
}

impl Page {
    pub fn new() -> Self {
        let chosen_dark = browser::remembered("flamewatch.dark", None);
        let system_dark = system_dark();
        Self {
            view: RwSignal::new(history::view_in_address().unwrap_or_default()),
            dark: Memo::new(move |_| {
                let dark = chosen_dark.get().unwrap_or(system_dark.get());
                // Set here, so that a canvas never reads the last theme's colours.
                if let Some(root) = document().document_element() {
                    _ = root.set_attribute("data-theme", if dark { "dark" } else { "light" });
                }
                dark
            }),
            chosen_dark,
            dialog: RwSignal::new(None),
            form: RwSignal::default(),
            left: StoredValue::default(),
        }
    }

    /// `None` is the start page.
    pub fn show(self, profile: Option<ProfileId>) {
        let present = self.view.get_untracked();
        let mut left = self.left.write_value();
        left.insert(present.profile, present);
        self.view.set(left.remove(&profile).unwrap_or_else(|| View::of(profile)));
    }
}

fn system_dark() -> RwSignal<bool> {
    let dark = RwSignal::new(false);
    if let Ok(Some(query)) = window().match_media("(prefers-color-scheme: dark)") {
        dark.set(query.matches());
        let watched = query.clone();
        let on_change = Closure::<dyn Fn()>::new(move || dark.set(watched.matches()));
        query.set_onchange(Some(on_change.into_js_value().unchecked_ref()));
    }
    dark
}
