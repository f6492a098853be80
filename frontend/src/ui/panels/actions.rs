//! What can be done to the selected function or slice, by key or by menu.

use leptos::prelude::*;
use leptos::{ev, html};
use wasm_bindgen::JsCast;

use super::histogram::TimingItems;
use crate::keys::{self, Action, Place};
use crate::transforms::Target;
use crate::ui::browser::{self, px};
use crate::ui::link::shared;
use crate::ui::state::Explorer;
use crate::view::Panel;

/// Where the keys work. In the timeline only the menu does, since `d` pans there.
const PANEL_BODIES: &str = ".flame, .table:not(.listing)";
const MENU_WIDTH: f64 = 300.0;
const MENU_HEIGHT: f64 = 380.0;

fn applies(target: &Target, action: Action) -> bool {
    match action {
        Action::Source => target.function().is_some_and(shared::offers_source),
        Action::Transform(operation) => target.transform(operation).is_some(),
        _ => true,
    }
}

fn perform(explorer: Explorer, target: &Target, action: Action) {
    match action {
        Action::Source => explorer.view.write().source = target.function(),
        Action::Transform(operation) => {
            if let Some((transform, step)) = target.transform(operation) {
                explorer.event.set(None);
                explorer.view.write().push_transform(transform, step);
            }
        }
        _ => browser::copy(target.name()),
    }
}

#[component]
pub fn ActionItems() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let target = Memo::new(move |_| explorer.target());
    let pans = Memo::new(move |_| explorer.view.read().panel == Panel::StackChart);
    move || {
        let Some(target) = target.get() else {
            return view! { <p class="menu-title muted">"Select a function or a slice to do more"</p> }.into_any();
        };
        let bindings = keys::BINDINGS.iter().filter(|binding| binding.place == Place::Selection);
        let items = bindings.filter(|binding| applies(&target, binding.keys[0].1)).map(|binding| {
            // The stack chart takes the timeline's keys.
            let is_free = |(key, _): &&(&str, Action)| !pans.get() || keys::action(Place::Timeline, key, false).is_none();
            let (&(key, action), target) = (binding.keys.iter().find(is_free).unwrap_or(&binding.keys[0]), target.clone());
            view! {
                <button class="menu-item keyed closes" on:click=move |_| perform(explorer, &target, action)>
                    {binding.help}<kbd aria-hidden="true">{keys::caption(key)}</kbd>
                </button>
            }
        });
        view! { <p class="menu-title clip">{target.name().to_owned()}</p><TimingItems target=target.clone() />{items.collect_view()} }
            .into_any()
    }
}

/// The keys and the context menu.
#[component]
pub fn SelectionActions() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    // A key may come before the details of what was just selected.
    let pressed = RwSignal::new(None::<Action>);
    Effect::new(move || {
        let is_waiting = if explorer.event.read().is_some() {
            explorer.event_details.is_busy()
        } else {
            explorer.details.is_busy() || explorer.is_locating.get()
        };
        if let Some(action) = pressed.get().filter(|_| !is_waiting) {
            pressed.set(None);
            if let Some(target) =
                untrack(|| explorer.target()).filter(|target| applies(target, action))
            {
                untrack(|| perform(explorer, &target, action));
            }
        }
    });
    browser::on_window(ev::keydown, move |event| {
        let is_in_body =
            browser::is_within(&event, PANEL_BODIES) && !browser::is_within(&event, "button");
        if let Some(action) = browser::key_action(Place::Selection, &event).filter(|_| is_in_body) {
            event.prevent_default();
            pressed.set(Some(action));
        }
    });

    let (place, menu) = (RwSignal::new(None::<(f64, f64)>), NodeRef::<html::Div>::new());
    let opener = StoredValue::new_local(None::<web_sys::HtmlElement>);
    let close = move || {
        if place.write().take().is_some() {
            _ = opener.get_value().map(|opener| opener.focus());
        }
    };
    browser::on_window(ev::contextmenu, move |event| {
        if browser::is_within(&event, PANEL_BODIES) || browser::is_within(&event, ".track-area") {
            event.prevent_default();
            opener
                .set_value(document().active_element().and_then(|element| element.dyn_into().ok()));
            let room = |size: Result<wasm_bindgen::JsValue, _>, needed: f64| {
                size.ok().and_then(|size| size.as_f64()).unwrap_or(0.0) - needed
            };
            let x = f64::from(event.client_x()).min(room(window().inner_width(), MENU_WIDTH));
            place.set(Some((
                x,
                f64::from(event.client_y())
                    .min(room(window().inner_height(), MENU_HEIGHT))
                    .max(0.0),
            )));
        }
    });
    browser::on_window(ev::pointerdown, move |event| {
        if place.read_untracked().is_some() && !browser::is_within(&event, ".context-menu") {
            place.set(None);
        }
    });
    Effect::new(move || _ = menu.get().map(|menu| menu.focus()));
    let on_key = move |event: ev::KeyboardEvent| {
        let action = browser::key_action(Place::Selection, &event)
            .filter(|_| !browser::is_within(&event, "button"));
        if event.key() == "Escape" || action.is_some() {
            event.prevent_default();
            pressed.set(action);
            close();
        }
    };
    move || {
        let (x, y) = place.get()?;
        Some(view! {
            <div class="menu-body context-menu" role="group" aria-label="Actions" tabindex="-1" node_ref=menu
                style:left=px(x) style:top=px(y) on:keydown=on_key on:click=move |_| close()
            ><ActionItems /></div>
        })
    }
}
