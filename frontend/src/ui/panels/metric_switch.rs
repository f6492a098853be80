//! What the weights measure: a switch for time and memory, and a list of every metric.

use std::time::Duration;

use flamewatch_protocol::{Filter, MetricInfo, MetricTotals, Query};
use leptos::prelude::*;

use crate::questions::{Question, questions};
use crate::ui::link::LiveQuery;
use crate::ui::state::Explorer;
use crate::{format, memory};

const WHILE_LIVE: Duration = Duration::from_secs(1);

/// The totals are asked for once `may_ask`.
#[component]
pub fn MetricSwitch(may_ask: Signal<bool>) -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let metrics = Memo::new(move |_| {
        explorer.summary.get().map(|summary| summary.metrics.clone()).unwrap_or_default()
    });
    let questions = Memo::new(move |_| questions(&metrics.read()));
    let of_memory = Memo::new(move |_| {
        let summary = explorer.summary.get().filter(|_| !questions.read().is_empty())?;
        memory::shown(&summary, &explorer.metric.read().name)
    });
    // A comparison has a total for each side, which its own bar gives.
    let has_totals = move || may_ask.get() && explorer.filter.read().compare.is_none();
    let totals = LiveQuery::<MetricTotals>::paced(explorer.profile, WHILE_LIVE, move || {
        let mut metrics: Vec<String> = questions.read().iter().map(|it| it.time.clone()).collect();
        metrics.extend(of_memory.get().map(|it| it.name));
        let filter =
            Filter { metric: String::new(), search: String::new(), ..explorer.followed.get() };
        (has_totals() && !metrics.is_empty()).then_some(Query::MetricTotals { filter, metrics })
    });
    let choose = move |name: String| explorer.view.write().filter.metric = name;
    let button = move |(place, question): (usize, Question)| {
        let (label, help, name) = (question.label, question.help, question.metric.clone());
        let is_on = move || question.is_answered_by(&explorer.metric.read().name).to_string();
        let total = move || totals.get().filter(|_| has_totals())?.totals.get(place).copied();
        // Most programs have no contention.
        let is_moot = {
            let (is_optional, is_on) = (name == "caused", is_on.clone());
            move || is_optional && is_on() == "false" && total().is_none_or(|total| total == 0.0)
        };
        view! {
            <button hidden=is_moot aria-pressed=is_on title=help on:click=move |_| choose(name.clone())>
                {label}" "<span class="muted">{move || total().map(format::duration)}</span>
            </button>
        }
    };
    let memory_button = move |MetricInfo { name, unit }| {
        let (help, is_on) = (memory::meaning(&name), explorer.metric.read().name == name);
        let total = move || totals.get().filter(|_| has_totals())?.totals.last().copied();
        view! {
            <button aria-pressed=is_on.to_string() title=help on:click=move |_| choose(name.clone())>
                "Memory "<span class="muted">{move || total().map(|it| format::amount(it, &unit))}</span>
            </button>
        }
    };
    let option = move |name: String| {
        let name = StoredValue::new(name);
        view! { <option value=name.get_value() title=memory::meaning(&name.read_value()) prop:selected=move || explorer.metric.read().name == *name.read_value()>{name.get_value()}</option> }
    };
    let is_on_switch =
        move || questions.read().iter().any(|it| it.is_answered_by(&explorer.metric.read().name));
    view! {
        <Show when=move || { metrics.read().len() > 1 }>
            <div class="metric-switch" role="group" aria-label="Weigh by">
                {move || questions.get().into_iter().enumerate().map(button).collect_view()}
                {move || of_memory.get().map(memory_button)}
                <select class:bare=is_on_switch aria-label="Metric" title="Every metric of this profile" on:change:target=move |event| choose(event.target().value())>
                    {move || metrics.get().into_iter().map(|info| option(info.name)).collect_view()}
                </select>
            </div>
        </Show>
    }
}
