//! Keeps the view and the address bar in step.

use std::time::Duration;

use leptos::prelude::*;
use wasm_bindgen::JsValue;
use web_sys::UrlSearchParams;

use super::browser;
use super::link::shared;
use crate::view::View;

/// Browsers refuse a flood of history changes, such as a drag would make.
const SETTLE: Duration = Duration::from_millis(250);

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
    let written = StoredValue::new(view.get_untracked());
    let timer = StoredValue::new(None::<TimeoutHandle>);
    let write = move || {
        let (now, before) = (view.get_untracked(), written.get_value());
        let (Ok(history), Ok(parameters)) = (window().history(), UrlSearchParams::new()) else {
            return;
        };
        now.to_fields().iter().for_each(|(name, json)| parameters.append(name, json));
        let path = location().pathname().unwrap_or_default();
        let address = format!("{path}#{}", String::from(parameters.to_string()));
        let address = Some(address.trim_end_matches('#'));
        if now.is_a_step_from(&before) {
            _ = history.push_state_with_url(&JsValue::NULL, "", address);
        } else if now != before {
            _ = history.replace_state_with_url(&JsValue::NULL, "", address);
        }
        written.set_value(now);
    };
    Effect::new(move || {
        timer.get_value().inspect(|timer| timer.clear());
        if view.read().is_a_step_from(&written.read_value()) {
            write();
        } else {
            timer.set_value(set_timeout_with_handle(write, SETTLE).ok());
        }
    });
    browser::on_window(leptos::ev::popstate, move |_| {
        written.set_value(view_in_address().unwrap_or_default());
        view.set(written.get_value());
    });
}
