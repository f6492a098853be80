//! The settings of a recording, which fold away.

use leptos::prelude::*;

use super::{Field, Limits};
use crate::ui::link::Link;
use crate::ui::state::Page;
use crate::ui::widgets::Icon;

#[component]
pub fn Settings() -> impl IntoView {
    let (form, link) = (expect_context::<Page>().form, expect_context::<Link>());
    let changes = Memo::new(move |_| form.read().changed_settings().join(" · "));
    let feature = move |(name, description): (String, String)| {
        let is_allowed = link.capabilities.read().features.contains(&name);
        let name = StoredValue::new(name);
        let toggle = move |_| {
            let off = &mut form.write().features_off;
            if off.extract_if(.., |other| *other == name.get_value()).count() == 0 {
                off.push(name.get_value());
            }
        };
        view! {
            <label class:muted=!is_allowed>
                <input type="checkbox" disabled=!is_allowed on:change=toggle
                    prop:checked=move || is_allowed && !form.read().features_off.contains(&name.read_value())
                />
                <span>{name.get_value()}</span>
                <small>{description}{(!is_allowed).then_some(". This machine does not allow it.")}</small>
            </label>
        }
    };
    view! {
        <div class="settings">
            <details>
                <summary>
                    <Icon name="right" />"Settings"
                    <Show when=move || !changes.read().is_empty()>
                        <span class="chip on"><span class="clip">"Changed: "{changes}</span></span>
                    </Show>
                </summary>
                <div class="settings-fields">
                    <Field label="Rate (Hz)" hint="Default" get=|form| &form.rate set=|form, text| form.rate = text />
                    <Field label="Keep only the last (samples)" hint="All" get=|form| &form.entries set=|form, text| form.entries = text />
                    <Field label="Only threads named" hint="worker, io" get=|form| &form.threads set=|form, text| form.threads = text />
                    <Field label="Time each call of" hint="A function" get=|form| &form.time_calls set=|form, text| form.time_calls = text />
                </div>
                <div class="features" role="group" aria-label="Features">
                    {move || link.capabilities.get().all_features.into_iter().map(feature).collect_view()}
                </div>
                <Limits severe=false />
            </details>
            <Show when=move || !changes.read().is_empty()>
                <button type="button" class="quiet reset" on:click=move |_| form.write().reset_settings()>"Reset settings"</button>
            </Show>
        </div>
    }
}
