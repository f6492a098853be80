//! Details of the selected node, slice or marker. Tooltips show the same.

use std::ops::Range;

use flamewatch_protocol::control::Command;
use flamewatch_protocol::{
    CategoryShare, Changes, EventRow, Filter, FlowArrow, NodeDetails, NodeLabel, Query, Totals,
    WaitDetails,
};
use leptos::prelude::*;
use leptos::task::spawn_local;

use super::compare::ChangeFigures;
use super::link::Link;
use super::profile_info::ProfileInfo;
use super::state::Explorer;
use super::wait_card::WaitCard;
use super::widgets::{Facts, Icon};
use crate::view::Panel;
use crate::{arguments, axis, format, names};

/// The box that holds a recording's time in a kernel that it may not sample.
const HIDDEN_KERNEL: &str = "[kernel, no stack]";

#[component]
pub fn Sidebar() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let has_event =
        Memo::new(move |_| explorer.event.read().is_some() || explorer.wait.read().is_some());
    let wait = Memo::new(move |_| explorer.wait.get().and(explorer.wait_details.get()));
    let event = Memo::new(move |_| explorer.event_details.get());
    let node_part = move || {
        let details = explorer.details.get()?;
        let Some(label) = details.label.clone() else {
            return Some(view! { <p class="muted">"The selected function is not in this part of the profile."</p> }.into_any());
        };
        let is_hidden_kernel = label.name == HIDDEN_KERNEL;
        let card = view! {
            <NodeCard label inlined=details.inlined total=details.total own=details.own all=details.all changes=details.changes />
            <CategoryBars details=&details with_subcategories=true />
            {is_hidden_kernel.then(|| view! { <FindKernelCallers /> })}
        };
        Some(card.into_any())
    };
    let event_part = move || {
        let details = event.get().filter(|_| explorer.event.read().is_some())?;
        let flows =
            details.flows.iter().cloned().map(|flow| view! { <FlowLink flow /> }).collect_view();
        Some(view! {
            <EventCard row=details.row.clone()? />
            {(!details.flows.is_empty()).then(|| view! { <h3>"Flows"</h3>{flows} })}
        })
    };
    let wait_part =
        move || wait.get().map(|it| view! { <WaitCard details=WaitDetails::clone(&it) /> });
    view! {
        <aside class="sidebar" aria-label="Details" tabindex="0">
            <Show when=move || has_event.get() fallback=node_part>{event_part}{wait_part}</Show>
            <Show when=move || !has_event.get() && explorer.node.read().is_empty()>
                <ProfileInfo />
            </Show>
        </aside>
    }
}

#[component]
pub fn NodeCard(
    label: NodeLabel,
    inlined: bool,
    total: f64,
    own: f64,
    all: f64,
    changes: Option<Changes>,
) -> impl IntoView {
    let metric = expect_context::<Explorer>().metric;
    let figure = move |name: &'static str, weight: f64| {
        let amount = move || format::amount_with_unit(weight, &metric.read().unit);
        view! { <span class="muted">{name}</span><b>{format::percent(weight, all)}</b><span>{amount}</span> }
    };
    let places = [label.library, names::source(&label.source).into()]
        .into_iter()
        .filter(|place| !place.is_empty());
    let explanation = (label.name == HIDDEN_KERNEL).then(|| {
        view! { <p class="muted">"Time in system calls and page faults. This machine hides their callers from perf events."</p> }
    });
    view! {
        <h2>{label.name}{inlined.then(|| view! { <span class="badge">"inlined"</span> })}</h2>
        {places.map(|place| view! { <p class="place">{place}</p> }).collect_view()}
        {explanation}
        {match changes {
            Some(changes) => view! { <ChangeFigures changes /> }.into_any(),
            None => view! { <div class="weights">{figure("Total", total)}{figure("Self", own)}</div> }.into_any(),
        }}
    }
}

/// Only for the profile that this dashboard recorded last.
#[component]
fn FindKernelCallers() -> impl IntoView {
    let (explorer, link) = (expect_context::<Explorer>(), expect_context::<Link>());
    let is_last = move || link.status.read().profile == Some(explorer.profile);
    view! {
        <Show when=is_last>
            <button class="look-inside" title="Record the same program with the ptrace sampler, which sees the callers"
                on:click=move |_| link.send(&Command::FindKernelCallers)
            ><Icon name="record" />"Record again to find the callers"</button>
        </Show>
    }
}

#[component]
pub fn CategoryBars<'a>(
    details: &'a NodeDetails,
    with_subcategories: bool,
) -> impl IntoView + use<> {
    const IN_A_TOOLTIP: usize = 5;
    let (palette, total) = (expect_context::<Explorer>().palette, details.total);
    let bar = move |CategoryShare { category, weight, subcategories }| {
        let parts = subcategories.into_iter().filter(|_| with_subcategories).map(|(name, weight)| {
            view! { <span class="clip muted subcategory">{name}</span><span class="number muted">{format::percent(weight, total)}</span> }
        });
        view! {
            <span class="clip" title=move || palette.read().label(category)>{move || palette.read().label(category)}</span>
            <span class="bar"><span style:width=format!("{}%", 100.0 * weight / total) style:background=move || palette.read().css(category)></span></span>
            <span class="number">{format::percent(weight, total)}</span>
            {parts.collect_view()}
        }
    };
    let shown =
        details.categories.iter().take(if with_subcategories { usize::MAX } else { IN_A_TOOLTIP });
    view! { <div class="category-bars">{shown.cloned().map(bar).collect_view()}</div> }
}

#[component]
fn EventCard(row: EventRow) -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let is_slice = row.event.row.is_some();
    let for_slices =
        |time: i64| if is_slice { format::duration(time as f64) } else { String::new() };
    let facts = [
        ("Duration", for_slices(axis::length(&row.time))),
        ("Self time", for_slices(row.self_time)),
        (
            "Start",
            format::seconds(row.time.start.saturating_sub(untrack(|| explorer.origin())), 1_000),
        ),
        ("Category", explorer.palette.read_untracked().label(row.category)),
        ("Thread", row.thread),
    ];
    let arguments = arguments::flatten(&row.args);
    let (time, thread) = (row.time.clone(), row.event.thread);
    let link = expect_context::<Link>();
    let look_inside = move |_| spawn_local(look_inside(explorer, link, thread, time.clone()));
    view! {
        <h2>{row.name}{row.unfinished.then(|| view! { <span class="badge">"unfinished"</span> })}</h2>
        <Facts rows=facts.map(|(name, value)| (name.to_owned(), value)).into() />
        {(!row.time.is_empty()).then(|| view! { <button class="look-inside" on:click=look_inside>"Show what ran in it"</button> })}
        {(!arguments.is_empty()).then(|| view! { <h3>"Arguments"</h3><Facts rows=arguments /> })}
    }
}

/// Shows one thread's time in the flame graph: by its slices, if it has no samples there.
async fn look_inside(explorer: Explorer, link: Link, thread: u32, time: Range<i64>) {
    let mut view = explorer.view.get_untracked();
    (view.filter.range, view.filter.threads) = (Some(time), vec![thread]);
    view.filter.search.clear();
    view.select_node(Vec::new());
    view.show_panel(Panel::FlameGraph);
    for metric in [view.filter.metric.clone(), "slices".into(), String::new()] {
        let filter = Filter { metric, ..view.filter.clone() };
        let totals =
            link.answer::<Totals>(explorer.profile, Query::Totals { filter: filter.clone() });
        if totals.await.is_some_and(|totals| totals.weight > 0.0) {
            view.filter = filter;
            break;
        }
    }
    explorer.view.set(view);
}

#[component]
fn FlowLink(flow: FlowArrow) -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let FlowArrow { name, outgoing, other, from_time, to_time, .. } = flow;
    let text = other
        .as_ref()
        .map_or("no slice".into(), |other| format!("{} on {}", other.name, other.thread));
    let delay = format::duration(to_time.saturating_sub(from_time) as f64);
    view! {
        <button class="menu-item flow" disabled=other.is_none() on:click=move |_| _ = other.as_ref().map(|row| explorer.show_event(row, false))>
            <span><Icon name="right" />{if outgoing { "To " } else { "From " }}{text}</span>
            <small>{name}" · "{delay}</small>
        </button>
    }
}
