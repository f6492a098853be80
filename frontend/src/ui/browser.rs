//! Small pieces of the browser's API, in the shape that components need.

use leptos::ev::EventDescriptor;
use leptos::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::JsCast;
use wasm_bindgen::closure::Closure;
use web_sys::{Blob, Element, HtmlAnchorElement, KeyboardEvent, ResizeObserver, Storage, Url};

use super::link::shared;
use crate::keys::{self, Action, Place};

/// A shared page has none: all files on a disk would share it, and each starts as it was saved.
fn storage() -> Option<Storage> {
    shared::contents().is_none().then(|| window().local_storage().ok())??
}

pub fn load<T: DeserializeOwned>(key: &str) -> Option<T> {
    serde_json::from_str(&storage()?.get_item(key).ok()??).ok()
}

/// With storage switched off, choices last only as long as the page.
pub fn store(key: &str, value: &impl Serialize) {
    if let (Some(storage), Ok(json)) = (storage(), serde_json::to_string(value)) {
        _ = storage.set_item(key, &json);
    }
}

/// A signal that starts as it was left, and is stored on each change.
pub fn remembered<T>(key: &'static str, default: T) -> RwSignal<T>
where
    T: Serialize + DeserializeOwned + Send + Sync + 'static,
{
    let signal = RwSignal::new(load(key).unwrap_or(default));
    Effect::watch(
        move || signal.track(),
        move |_, _, _| signal.with_untracked(|value| store(key, value)),
        false,
    );
    signal
}

/// Lasts until the calling component is unmounted.
pub fn on_window<E: EventDescriptor + 'static>(event: E, handler: impl Fn(E::EventType) + 'static)
where
    E::EventType: JsCast,
{
    let handle = window_event_listener(event, handler);
    on_cleanup(move || handle.remove());
}

/// Sees these events anywhere, before the handlers of their targets do. It lasts as long as the page.
pub fn before_handlers(names: &[&str], handler: impl Fn(web_sys::Event) + 'static) {
    let handler = Closure::<dyn Fn(web_sys::Event)>::new(handler).into_js_value();
    for name in names {
        _ = window().add_event_listener_with_callback_and_bool(name, handler.unchecked_ref(), true);
    }
}

/// Lasts until the calling component is unmounted.
pub fn every(milliseconds: u64, tick: impl Fn() + 'static) {
    if let Ok(handle) =
        set_interval_with_handle(tick, std::time::Duration::from_millis(milliseconds))
    {
        on_cleanup(move || handle.clear());
    }
}

/// An element's inner width and height, without scroll bars.
pub fn size_of(element: NodeRef<leptos::html::Div>) -> RwSignal<(f64, f64)> {
    struct Observing {
        observer: ResizeObserver,
        _callback: Closure<dyn Fn()>,
    }
    impl Drop for Observing {
        fn drop(&mut self) {
            self.observer.disconnect();
        }
    }
    let size = RwSignal::new((0.0, 0.0));
    Effect::new(move |_: Option<Option<Observing>>| {
        let element = element.get()?;
        let measured = element.clone();
        let callback = Closure::<dyn Fn()>::new(move || {
            size.try_set((measured.client_width().into(), measured.client_height().into()));
        });
        let observer = ResizeObserver::new(callback.as_ref().unchecked_ref()).ok()?;
        observer.observe(&element);
        Some(Observing { observer, _callback: callback })
    });
    size
}

/// What a key means here. Keys typed into a field mean nothing, but for Escape and Ctrl+O.
pub fn key_action(place: Place, event: &KeyboardEvent) -> Option<Action> {
    let action = keys::action(place, &event.key(), event.ctrl_key() || event.meta_key())?;
    let is_typing = is_within(event, "input:not([type=checkbox]), select")
        && !matches!(action, Action::Clear | Action::Open);
    if event.alt_key()
        || event.default_prevented()
        || !shared::offers(action)
        || is_typing
        || is_within(event, "dialog")
    {
        return None;
    }
    Some(action)
}

pub fn is_within(event: &web_sys::Event, selector: &str) -> bool {
    let target = event.target().and_then(|target| target.dyn_into::<Element>().ok());
    target.is_some_and(|target| matches!(target.closest(selector), Ok(Some(_))))
}

/// Where the pointer is within an element.
pub fn position_in(element: &Element, event: &web_sys::MouseEvent) -> (f64, f64) {
    let frame = element.get_bounding_client_rect();
    (f64::from(event.client_x()) - frame.left(), f64::from(event.client_y()) - frame.top())
}

/// Scrolls no further than is needed to show a span of the content.
pub fn scroll_into_view(scroller: &Element, span: std::ops::Range<f64>) {
    let top = f64::from(scroller.scroll_top()).max(span.end - f64::from(scroller.client_height()));
    scroller.set_scroll_top(top.min(span.start).ceil() as i32);
}

pub fn copy(text: &str) {
    _ = window().navigator().clipboard().write_text(text);
}

/// Hands a file to the browser's downloads.
pub fn save_file(name: &str, file: &Blob) {
    let anchor = document().create_element("a").map(JsCast::unchecked_into::<HtmlAnchorElement>);
    if let (Ok(anchor), Ok(address)) = (anchor, Url::create_object_url_with_blob(file)) {
        anchor.set_href(&address);
        anchor.set_download(name);
        anchor.click();
        // Some browsers read the address only after the click has returned.
        set_timeout(
            move || _ = Url::revoke_object_url(&address),
            std::time::Duration::from_secs(60),
        );
    }
}

/// The address of the page's icon, which in a shared page is the icon itself.
pub fn icon() -> Option<String> {
    document().query_selector("link[rel=icon]").ok()??.get_attribute("href")
}

pub fn px(pixels: f64) -> String {
    format!("{pixels}px")
}

pub fn focus(selector: &str) {
    let element = document().query_selector(selector).ok().flatten();
    _ = element
        .and_then(|element| element.dyn_into::<web_sys::HtmlElement>().ok())
        .map(|element| element.focus());
}
