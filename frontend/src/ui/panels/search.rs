//! The search box, and stepping through what it matches.

use flamewatch_protocol::{Match, Query};
use leptos::prelude::*;
use leptos::{ev, html};

use crate::keys::{Action, Place};
use crate::ui::link::LiveQuery;
use crate::ui::state::Explorer;
use crate::ui::widgets::{Icon, IconButton};
use crate::ui::{browser, focus};
use crate::view::Panel;

#[derive(Clone, Copy)]
pub struct Stepper {
    /// `None` until the first step.
    index: RwSignal<Option<i32>>,
    found: LiveQuery<Match>,
    is_possible: Memo<bool>,
}

impl Stepper {
    pub fn new(explorer: Explorer) -> Self {
        let (filter, index) = (explorer.filter, RwSignal::new(None));
        let found = LiveQuery::<Match>::new(explorer.profile, move || {
            Some(Query::Match {
                index: index.get()?,
                filter: filter.get(),
                shape: explorer.shape.get(),
            })
        });
        Effect::watch(
            move || (filter.track(), explorer.shape.track()),
            move |_, _, _| index.set(None),
            false,
        );
        // Once for each step: a growing recording must not keep moving the selection.
        Effect::new(move |shown: Option<Option<i32>>| {
            let Some(found) = found.current() else {
                return shown.flatten().filter(|_| index.get().is_some());
            };
            if shown.flatten() != index.get() && found.count > 0 {
                explorer.select_node(found.path.clone());
                explorer.reveal_node.notify();
            }
            index.get()
        });
        let is_possible = Memo::new(move |_| {
            matches!(explorer.view.read().panel, Panel::FlameGraph | Panel::CallTree)
                && !filter.read().search.trim().is_empty()
        });
        Self { index, found, is_possible }
    }

    fn step(self, by: i32) {
        if self.is_possible.get() {
            self.index.update(|index| *index = Some(index.map_or(by.min(0), |index| index + by)));
        }
    }
}

#[component]
pub fn SearchBox() -> impl IntoView {
    let (explorer, stepper) = (expect_context::<Explorer>(), expect_context::<Stepper>());
    let (view, input) = (explorer.view, NodeRef::<html::Input>::new());
    browser::on_window(ev::keydown, move |event| {
        if let Some((Action::Search, input)) =
            browser::key_action(Place::Anywhere, &event).zip(input.get_untracked())
        {
            event.prevent_default();
            _ = input.focus();
            input.select();
        }
    });
    let on_key = move |event: ev::KeyboardEvent| match event.key().as_str() {
        "Enter" => stepper.step(if event.shift_key() { -1 } else { 1 }),
        // The search stays, and a second Escape clears it.
        "Escape" => {
            event.prevent_default();
            focus::to_panel();
        }
        _ => {}
    };
    view! {
        <div class="search-box">
            <label class="search">
                <Icon name="search" />
                <input type="search" aria-label="Search" placeholder="Search" spellcheck="false" node_ref=input on:keydown=on_key
                    prop:value=move || explorer.filter.read().search.clone()
                    on:input:target=move |event| view.write().filter.search = event.target().value()
                />
            </label>
            <button class="regex" aria-label="Regular expression" title="Regular expression"
                aria-pressed=move || explorer.filter.read().regex.to_string() on:click=move |_| view.write().filter.regex ^= true
            >".*"</button>
        </div>
    }
}

#[component]
pub fn Matches() -> impl IntoView {
    let (explorer, stepper) = (expect_context::<Explorer>(), expect_context::<Stepper>());
    let fault = Memo::new(move |_| explorer.totals.get()?.search_fault.clone());
    let position = move || {
        let found = stepper.found.get().filter(|_| stepper.index.read().is_some())?;
        Some(if found.count == 0 {
            "None".into()
        } else {
            format!("{} of {}", found.index + 1, found.count)
        })
    };
    view! {
        {move || fault.get().map(|fault| view! { <span class="chip fault" role="status">"Not searched: "{fault}</span> })}
        <Show when=move || stepper.is_possible.get() && fault.read().is_none()>
            <div class="matches">
                <IconButton icon="up" label="Previous match (Shift+Enter)" on:click=move |_| stepper.step(-1) />
                <IconButton icon="down" label="Next match (Enter)" on:click=move |_| stepper.step(1) />
                <span class="muted number" role="status">{position}</span>
            </div>
        </Show>
    }
}
