//! The sidebar's account of one wait: what it waits on, where, and who keeps it waiting.

use std::ops::Range;

use flamewatch_protocol::{Filter, Party, WaitDetails, WaitInfo};
use leptos::prelude::*;

use super::state::Explorer;
use super::widgets::Facts;
use crate::view::Panel;
use crate::{axis, format};

/// The cause's rows come a few nanoseconds after the wait's end.
const MARGIN: i64 = 1000;

#[component]
pub fn WaitCard(details: WaitDetails) -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let WaitDetails { time, thread, wait } = details;
    let time = time?;
    let start = time.start.saturating_sub(untrack(|| explorer.origin()));
    let facts = [
        ("Duration", format::duration(axis::length(&time) as f64)),
        ("Start", format::seconds(start, 1_000)),
        ("Thread", thread),
    ];
    let target = wait.as_ref().map(|wait| &wait.target).filter(|target| !target.is_empty());
    let title = target.map_or("Blocked".into(), |target| format!("Waits on {target}"));
    let rest = match wait {
        None => note("This wait has no stack. Short waits are seldom caught, so try a longer one."),
        Some(WaitInfo { target, is_lock, waiters, holders }) => {
            let cause = match holders {
                Some(holders) => view! { <Cause holders target time /> }.into_any(),
                None if is_lock => note(
                    "Its holder is not known. For a lock that names none, record with --wakers.",
                ),
                None => note("No thread is known to be the cause."),
            };
            view! { <h3>"Waiting in"</h3>{stack("The waiter's stack", &waiters)}{cause} }.into_any()
        }
    };
    Some(view! {
        <h2>{title}</h2>
        <Facts rows=facts.map(|(name, value)| (name.to_owned(), value)).into() />
        {rest}
    })
}

#[component]
fn Cause(holders: Party, target: String, time: Range<i64>) -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let show = move |_| {
        let mut view = explorer.view.write();
        view.filter = Filter {
            metric: "caused".into(),
            range: Some(time.start..time.end.saturating_add(MARGIN)),
            tags: vec![("waits-on".into(), target.clone())],
            show_idle: view.filter.show_idle,
            ..Filter::default()
        };
        (view.steps, view.zoom) = Default::default();
        view.show_panel(Panel::FlameGraph);
    };
    let share = format::percent(holders.function_weight as f64, holders.weight as f64);
    let part = (holders.function_weight < holders.weight)
        .then(|| note(format!("For {share} of the time.")));
    view! {
        <h3>"Held up by "{holders.name.clone()}</h3>
        {stack("The holder's stack", &holders)}
        {part}
        <button class="look-inside" on:click=show>"Show all that held it up"</button>
    }
}

fn note(text: impl Into<String>) -> AnyView {
    view! { <p class="hint">{text.into()}</p> }.into_any()
}

fn stack(label: &'static str, party: &Party) -> AnyView {
    let lines = party.telling_lines().cloned().map(|line| {
        view! { <li class:muted=line.is_foreign title=line.name.clone()><span class="clip">{line.name.clone()}</span><small class="clip">{line.place}</small></li> }
    });
    view! { <ol class="stack" aria-label=label>{lines.collect_view()}</ol> }.into_any()
}
