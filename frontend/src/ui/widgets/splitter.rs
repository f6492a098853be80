//! The line between two panes, moved by the pointer or the arrow keys.

use leptos::prelude::*;
use leptos::{ev, html};

const STEP: f64 = 32.0;

/// `move_to` is given the new place, in pixels from the top of the window.
#[component]
pub fn Splitter(label: &'static str, move_to: Callback<f64>, reset: Callback<()>) -> impl IntoView {
    let (line, percent) = (NodeRef::<html::Div>::new(), RwSignal::new(0.0));
    let place = move || {
        line.get_untracked()
            .map(|line| line.get_bounding_client_rect())
            .map_or(0.0, |rect| rect.top() + rect.height() / 2.0)
    };
    let announce = move |y: f64| {
        let height = document().body().map_or(1, |body| body.client_height().max(1));
        percent.set((100.0 * y / f64::from(height)).clamp(0.0, 100.0).round());
    };
    let drag = move |event: ev::PointerEvent| {
        if line.get().is_some_and(|line| line.has_pointer_capture(event.pointer_id())) {
            move_to.run(event.client_y().into());
        }
    };
    let on_key = move |event: ev::KeyboardEvent| {
        let y = match event.key().as_str() {
            "ArrowUp" => place() - STEP,
            "ArrowDown" => place() + STEP,
            _ => return,
        };
        move_to.run(y);
        announce(y);
    };
    view! {
        <div class="splitter" role="separator" tabindex="0" title="Drag to resize" aria-label=label aria-valuenow=percent node_ref=line
            on:pointerdown=move |event| _ = line.get().map(|line| line.set_pointer_capture(event.pointer_id()))
            on:pointermove=drag
            on:dblclick=move |_| reset.run(())
            on:focus=move |_| announce(place())
            on:keydown=on_key
        ></div>
    }
}
