//! Keeps the keyboard's focus on the page when the element that has it goes.

use leptos::prelude::*;
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement};

use super::browser;

const PANEL_BODY: &str = "#panel [tabindex='0']";

pub fn to_panel() {
    browser::focus(PANEL_BODY);
}

/// Menu items, chips and rows go when they are used or scrolled away, and a browser then starts
/// over at the top of the page.
pub fn keep() {
    // The element that was last focused, and then its heir if it has one.
    let last = StoredValue::new_local(None::<(Element, Option<Element>)>);
    browser::before_handlers(&["focusin"], move |event| {
        let element = event_target::<Element>(&event);
        last.set_value(Some((element.clone(), heir_of(&element))));
    });
    browser::before_handlers(&["keydown", "keyup", "click", "scroll"], move |_| {
        request_animation_frame(move || _ = last.get_value().and_then(hand_on));
    });
}

/// The scrolling area that it is in, or the button of its menu. A panel's menus leave it to the panel.
fn heir_of(element: &Element) -> Option<Element> {
    let around = element.parent_element()?.closest("[tabindex='0'], #panel, .menu:not(#panel *)");
    let around = around.ok()??;
    match around.has_attribute("tabindex") {
        true => Some(around),
        false => around.query_selector(":scope > button").ok()?,
    }
}

fn hand_on((element, heir): (Element, Option<Element>)) -> Option<()> {
    let is_gone = !element.is_connected() || element.has_attribute("disabled");
    let active = document().active_element();
    if is_gone && active.is_none_or(|active| active == element || active.tag_name() == "BODY") {
        match heir.filter(|heir| heir.is_connected()) {
            Some(heir) => heir.dyn_ref::<HtmlElement>()?.focus().ok()?,
            None => to_panel(),
        }
    }
    Some(())
}
