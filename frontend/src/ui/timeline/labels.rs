//! The names beside the tracks, with their controls. Only those on screen exist.

use leptos::ev;
use leptos::prelude::*;

use super::state::{OVERSCAN, RULER, TimelineState};
use crate::tracks::{Kind, Track};
use crate::ui::browser::px;
use crate::ui::widgets::Icon;

#[component]
pub fn TrackLabels(state: TimelineState, height: Signal<f64>) -> impl IntoView {
    let visible = Memo::new(move |_| {
        let top = state.scrolled.get();
        state.layout.read().tracks_around(&(top - OVERSCAN..top + height.get() + OVERSCAN)).to_vec()
    });
    let keys = move || visible.read().iter().map(|track| track.key.clone()).collect::<Vec<_>>();
    // A label keeps its elements while the timeline scrolls, so the focus stays on its track.
    let follow = move |key: String| {
        let track = Memo::new(move |_| visible.read().iter().find(|it| it.key == key).cloned());
        move || track.get().map(|track| label(state, track))
    };
    view! { <For each=keys key=String::clone children=follow /> }
}

fn label(state: TimelineState, track: Track) -> impl IntoView {
    let (name, can_be_pinned) = (track.name(), track.can_be_pinned());
    let Track {
        key,
        kind,
        label,
        id,
        detail,
        note,
        tooltip,
        indent,
        threads,
        collapsed,
        pinned,
        top,
        height,
        ..
    } = track;
    let explorer = state.explorer;
    let is_selectable = !threads.is_empty();
    let is_selected = {
        let threads = threads.clone();
        move || {
            is_selectable
                && threads.iter().all(|thread| explorer.filter.read().threads.contains(thread))
        }
    };
    let is_pressed = is_selected.clone();
    let select = move |event: ev::MouseEvent| {
        explorer.view.write().toggle_threads(&threads, event.ctrl_key() || event.meta_key())
    };
    let (fold_key, pin_key) = (key.clone(), key.clone());
    let twisty = collapsed.map(|collapsed| {
        view! {
            <button class="twisty" class:open=!collapsed aria-label=format!("{} {name}", if collapsed { "Expand" } else { "Collapse" })
                on:click=move |_| state.prefer(&fold_key, |preference| preference.collapsed = Some(!collapsed))
            ><Icon name="right" /></button>
        }
    });
    let pin = can_be_pinned.then(|| {
        action("pin", format!("{} {name}", if pinned { "Unpin" } else { "Pin" }), move || {
            state.prefer(&pin_key, |preference| preference.pinned = !pinned);
        })
    });
    let hide = action("hide", format!("Hide {name}"), move || {
        state.prefer(&key, |preference| preference.hidden = Some(true))
    });
    view! {
        <div class="track-label" class:process=kind == Kind::Process class:selected=is_selected style:top=px(top + RULER) style:height=px(height)>
            <div class="track-label-row" style:padding-left=px(f64::from(indent) * 8.0 + if collapsed.is_some() { 2.0 } else { 18.0 })>
                {twisty}
                <button class="track-name clip" title=tooltip aria-label=name disabled=!is_selectable aria-pressed=move || is_pressed().to_string() on:click=select>
                    {label}
                </button>
                <span class="track-detail clip muted">{detail}</span>
                <span class="track-id muted">{id}</span>
                <span class="track-note muted">{pinned.then(|| view! { <Icon name="pin" /> })}{note}</span>
                <span class="track-actions">
                    {pin}
                    {hide}
                </span>
            </div>
        </div>
    }
}

/// Not an `IconButton`: a label is rebuilt in place, and a listener that was put on a component
/// would stay as it first was.
fn action(icon: &'static str, label: String, act: impl Fn() + 'static) -> impl IntoView {
    view! { <button class="icon-button" aria-label=label.clone() title=label on:click=move |_| act()><Icon name=icon /></button> }
}
