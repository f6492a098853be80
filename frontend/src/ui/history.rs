//! Keeps the view and the address bar in step.

use std::time::Duration;

use leptos::prelude::*;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{KeyboardEvent, UrlSearchParams};

use super::browser;
use super::link::shared;
use crate::view::{Move, View};

/// Browsers refuse a flood of history changes, such as a drag would make.
const BETWEEN_AMENDMENTS: Duration = Duration::from_millis(250);

/// The address's view, else the one that a shared page was saved at.
pub fn view_in_address() -> Option<View> {
    let Some(saved) = shared::contents() else { return view_in_hash() };
    let is_held = |view: &View| saved.profiles.iter().any(|open| Some(open.id) == view.profile);
    Some(view_in_hash().filter(is_held).unwrap_or_else(|| saved.view.clone()))
}

fn view_in_hash() -> Option<View> {
    let hash = location().hash().ok()?;
    let parameters = UrlSearchParams::new_with_str(hash.strip_prefix('#')?).ok()?;
    let fields = js_sys::try_iter(&parameters).ok()??.filter_map(|entry| {
        let pair = js_sys::Array::from(&entry.ok()?);
        pair.get(0).as_string().zip(pair.get(1).as_string())
    });
    View::from_fields(fields)
}

pub fn follow(view: RwSignal<View>) {
    let history = History {
        present: StoredValue::new(view.get_untracked()),
        is_behind: StoredValue::new(false),
        is_resting: StoredValue::new(false),
        is_moving_range: StoredValue::new(false),
    };
    Effect::new(move || history.go_to(view.get()));
    browser::on_window(leptos::ev::popstate, move |_| {
        history.present.set_value(view_in_address().unwrap_or_default());
        history.is_behind.set_value(false);
        history.is_moving_range.set_value(false);
        view.set(history.present.get_value());
    });
    browser::before_handlers(&["pointerdown", "keydown"], move |event| {
        if !event.dyn_ref::<KeyboardEvent>().is_some_and(KeyboardEvent::repeat) {
            history.is_moving_range.set_value(false);
        }
    });
}

#[derive(Clone, Copy)]
struct History {
    /// The view of the browser's present entry.
    present: StoredValue<View>,
    /// The address does not show it yet.
    is_behind: StoredValue<bool>,
    /// The address was amended a moment ago.
    is_resting: StoredValue<bool>,
    /// The gesture under way has made its step.
    is_moving_range: StoredValue<bool>,
}

impl History {
    fn go_to(self, view: View) {
        if view == *self.present.read_value() {
            return;
        }
        let change = view.move_from(&self.present.read_value());
        if change == Move::Step || change == Move::Range && !self.is_moving_range.get_value() {
            // Back must find the last step as it was left.
            self.catch_up();
            _ = window().history().and_then(|history| {
                history.push_state_with_url(&JsValue::NULL, "", Some(&address_of(&view)?))
            });
            self.is_moving_range.set_value(change == Move::Range);
            return self.present.set_value(view);
        }
        self.present.set_value(view);
        self.is_behind.set_value(true);
        if !self.is_resting.get_value() {
            self.amend();
        }
    }

    fn amend(self) {
        self.is_resting.set_value(self.is_behind.get_value());
        if self.is_behind.get_value() {
            self.catch_up();
            set_timeout(move || self.amend(), BETWEEN_AMENDMENTS);
        }
    }

    fn catch_up(self) {
        if std::mem::take(&mut *self.is_behind.write_value()) {
            _ = window().history().and_then(|history| {
                let address = address_of(&self.present.read_value())?;
                history.replace_state_with_url(&JsValue::NULL, "", Some(&address))
            });
        }
    }
}

pub fn address_of(view: &View) -> Result<String, JsValue> {
    let parameters = UrlSearchParams::new()?;
    view.to_fields().iter().for_each(|(name, json)| parameters.append(name, json));
    let address = format!("{}#{}", location().pathname()?, String::from(parameters.to_string()));
    Ok(address.trim_end_matches('#').into())
}
