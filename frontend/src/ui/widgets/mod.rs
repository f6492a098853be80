//! Parts that several screens use.

mod icons;
mod splitter;
mod virtual_rows;

use leptos::prelude::*;
use leptos::{ev, html};
use wasm_bindgen::JsCast;

pub use icons::Icon;
pub use splitter::Splitter;
pub use virtual_rows::{VirtualRows, VirtualScroll};

use super::browser::{self, px};
use crate::format;

const MENU_MARGIN: f64 = 12.0;

#[component]
pub fn IconButton(icon: &'static str, #[prop(into)] label: String) -> impl IntoView {
    view! { <button type="button" class="icon-button" aria-label=label.clone() title=label><Icon name=icon /></button> }
}

/// A button with a drop-down. A link or a `closes` item in it, clicking elsewhere or Escape closes it.
#[component]
pub fn Menu(
    icon: &'static str,
    #[prop(into)] label: Signal<String>,
    /// Which way it opens: `right`, `up`, or both.
    class: &'static str,
    children: ChildrenFn,
) -> impl IntoView {
    let (is_open, root) = (RwSignal::new(false), NodeRef::<html::Div>::new());
    let button = NodeRef::<html::Button>::new();
    // Between the button and the window's edge. A longer menu scrolls.
    let room = move || {
        let frame = button.get_untracked()?.get_bounding_client_rect();
        let below = window().inner_height().ok()?.as_f64()? - frame.bottom();
        Some(px(if class.contains("up") { frame.top() } else { below } - MENU_MARGIN))
    };
    browser::on_window(ev::pointerdown, move |event| {
        let target = event.target().and_then(|target| target.dyn_into::<web_sys::Node>().ok());
        if is_open.get_untracked()
            && root.get_untracked().is_some_and(|root| !root.contains(target.as_ref()))
        {
            is_open.set(false);
        }
    });
    let on_key = move |event: ev::KeyboardEvent| {
        if event.key() == "Escape" && is_open.get() {
            event.prevent_default();
            _ = button.get().map(|button| button.focus());
            is_open.set(false);
        }
    };
    let on_click = move |event: ev::MouseEvent| {
        if browser::is_within(&event, "a, .closes") {
            is_open.set(false);
        }
    };
    view! {
        <div class=format!("menu {class}") node_ref=root on:keydown=on_key>
            <button class="quiet" node_ref=button aria-expanded=move || is_open.get().to_string() on:click=move |_| is_open.set(!is_open.get())>
                <Icon name=icon />{label}<Icon name="down" />
            </button>
            {move || is_open.get().then(|| view! { <div class="menu-body" style:max-height=room() on:click=on_click>{children()}</div> })}
        </div>
    }
}

/// Follows the pointer, on whichever side has more room.
#[component]
pub fn Tooltip(#[prop(into)] at: Signal<(f64, f64)>, children: Children) -> impl IntoView {
    let share = |place: f64, size: Result<wasm_bindgen::JsValue, _>| {
        place / size.ok().and_then(|size| size.as_f64()).unwrap_or(1.0)
    };
    view! {
        <div class="tooltip" role="tooltip"
            class:leftward=move || { share(at.get().0, window().inner_width()) > 0.6 }
            class:upward=move || { share(at.get().1, window().inner_height()) > 0.6 }
            style:left=move || px(at.get().0)
            style:top=move || px(at.get().1)
        >
            {children()}
        </div>
    }
}

/// A table's heading that sorts. `descending` is `None` while another column sorts.
#[component]
pub fn SortHeading(
    label: &'static str,
    class: &'static str,
    #[prop(into)] descending: Signal<Option<bool>>,
    sort: Callback<()>,
) -> impl IntoView {
    let direction = move || {
        descending.get().map(|descending| if descending { "descending" } else { "ascending" })
    };
    view! {
        <span role="columnheader" class=class aria-sort=direction>
            <button on:click=move |_| sort.run(())>{label}<Icon name="down" /></button>
        </span>
    }
}

/// The cells of a weight and its share. They are blank for 0, so that the others stand out.
pub fn weight_cells(weight: f64, all: f64, unit: &str) -> impl IntoView + use<> {
    let [amount, share] = if weight > 0.0 {
        [format::amount(weight, unit), format::percent(weight, all)]
    } else {
        Default::default()
    };
    view! { <span class="number" role="gridcell">{amount}</span><span class="number muted" role="gridcell">{share}</span> }
}

/// Rows of a name and a value. Those with no value are left out.
#[component]
pub fn Facts(rows: Vec<(String, String)>) -> impl IntoView {
    let rows = rows.into_iter().filter(|(_, value)| !value.is_empty());
    view! { <dl class="facts">{rows.map(|(name, value)| view! { <dt>{name}</dt><dd>{value}</dd> }).collect_view()}</dl> }
}

/// Says why a panel has nothing to show, and what to do.
#[component]
pub fn Empty(cause: &'static str, cure: &'static str) -> impl IntoView {
    view! { <div class="empty"><p>{cause}</p><p class="muted">{cure}</p></div> }
}
