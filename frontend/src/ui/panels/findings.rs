//! The strip of findings above the panels.

use std::time::Duration;

use flamewatch_protocol::{Finding, FindingPanel, Findings, Query};
use leptos::prelude::*;
use leptos::{ev, html};

use crate::findings;
use crate::ui::link::{LiveQuery, shared};
use crate::ui::state::Explorer;
use crate::ui::widgets::Icon;
use crate::ui::{browser, history};

/// Findings read every sample, and text that keeps changing cannot be read.
const WHILE_LIVE: Duration = Duration::from_secs(2);
/// In pixels. A list that is taller has more than one line.
const ONE_LINE: f64 = 32.0;

/// It asks once `may_ask`, so that it never delays the first paint. Its height is the same before
/// and after, so that nothing moves under the pointer.
#[component]
pub fn FindingsStrip(may_ask: Signal<bool>, show_warnings: Callback<()>) -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let answer = LiveQuery::<Findings>::paced(explorer.profile, WHILE_LIVE, move || {
        may_ask.get().then(|| Query::Findings { filter: findings::filter(&explorer.view.read()) })
    });
    let all = Memo::new(move |_| answer.get().map(|answer| answer.findings.clone()));
    let count = Memo::new(move |_| all.read().as_ref().map_or(0, Vec::len));
    let is_open = RwSignal::new(false);
    let list = NodeRef::<html::Div>::new();
    let size = browser::size_of(list);
    let has_more = move || is_open.get() || size.get().1 > ONE_LINE;
    // The keyboard can reach links that have wrapped out of sight.
    let on_focus = move |event: ev::FocusEvent| {
        if browser::is_within(&event, ":focus-visible") {
            is_open.set(true);
        }
    };
    // A link stays the same element while its figures change, so that it keeps the focus.
    let link = move |place: usize| {
        let finding = Memo::new(move |_| all.read().as_ref()?.get(place).cloned());
        view! { <FindingLink finding show_warnings /> }
    };
    view! {
        <section class="findings" class:open=is_open aria-label="Findings" data-painted=move || (!answer.is_busy()).then_some("findings")>
            <h2>"Findings"</h2>
            <div class="finding-list" node_ref=list on:focusin=on_focus>
                <For each={move || 0..count.get()} key=|place| *place children=link />
                <Show when=move || all.read().as_ref().is_some_and(Vec::is_empty)><span class="muted">"Nothing was sampled here"</span></Show>
            </div>
            <Show when=has_more>
                <button class="quiet" aria-expanded=move || is_open.get().to_string() on:click=move |_| is_open.set(!is_open.get())>
                    {move || format!("All {}", count.get())}<Icon name="down" />
                </button>
            </Show>
        </section>
    }
}

#[component]
fn FindingLink(finding: Memo<Option<Finding>>, show_warnings: Callback<()>) -> impl IntoView {
    let view = expect_context::<Explorer>().view;
    let destination = Memo::new(move |_| {
        Some(findings::destination(&view.read(), &finding.get()?.view, shared::offers_source))
    });
    let follow = move |event: ev::MouseEvent| {
        let (to, finding) = destination.get().zip(finding.get())?;
        // With a modifier, the browser opens the address in another tab.
        (!event.ctrl_key() && !event.meta_key() && !event.shift_key()).then_some(())?;
        event.prevent_default();
        view.set(to);
        (finding.view.panel == FindingPanel::Warnings).then(|| show_warnings.run(()))
    };
    let text = move || {
        let Finding { text, subject, .. } = finding.get()?;
        let (before, after) = findings::around(&text, &subject)?;
        Some(view! { {before.to_owned()}<b>{subject.clone()}</b>{after.to_owned()} })
    };
    view! {
        <a class="finding" href=move || history::address_of(&destination.get()?).ok() on:click=move |event| _ = follow(event)
            title=move || finding.get().map(|it| it.text) data-kind=move || finding.get().map(|it| it.kind)
        ><span class="clip">{text}</span><Icon name="right" /></a>
    }
}
