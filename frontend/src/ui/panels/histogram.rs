//! The strip with the count and the histogram of a function's calls, or of the slices of one name.

use flamewatch_protocol::control::Command;
use flamewatch_protocol::{Durations, Filter, Query};
use leptos::prelude::*;

use crate::format;
use crate::slow_calls::{bar_height, label_stride, timed_functions};
use crate::transforms::Target;
use crate::ui::link::{Link, LiveQuery};
use crate::ui::state::Explorer;
use crate::ui::widgets::{Icon, IconButton};

fn duration(time: i64) -> String {
    format::duration(time.max(0) as f64)
}

#[component]
pub fn HistogramStrip() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let timed = Memo::new(move |_| {
        explorer.summary.get().map(|it| timed_functions(&it)).unwrap_or_default()
    });
    let name = Memo::new(move |_| explorer.view.read().histogram_of(&timed.read()));
    move || name.get().map(|name| view! { <Histogram name timed /> })
}

/// The menu's items for a function of a running recording, and for a slice.
#[component]
pub fn TimingItems(target: Target) -> impl IntoView {
    let (explorer, link) = (expect_context::<Explorer>(), expect_context::<Link>());
    let name = StoredValue::new(target.name().to_owned());
    let was_timed =
        explorer.summary.get().is_some_and(|it| timed_functions(&it).contains(&name.read_value()));
    let has_slices = was_timed || matches!(target, Target::Slice { .. });
    let can_time = target.function().is_some() && explorer.is_live.get();
    // The histogram then follows the recording, which names the function once it is timed.
    let time = move |_| {
        link.send(&Command::TimeCalls { names: vec![name.get_value()] });
        explorer.view.update(|view| {
            view.select_all_durations();
            view.histogram = was_timed.then(|| name.get_value());
        });
    };
    let show = move |_| explorer.view.write().show_histogram(&name.read_value());
    view! {
        {can_time.then(|| view! { <button class="menu-item keyed closes" on:click=time>"Time each call"</button> })}
        {has_slices.then(|| view! { <button class="menu-item keyed closes" on:click=show>"Show a histogram of durations"</button> })}
    }
}

#[component]
fn Histogram(name: String, timed: Memo<Vec<String>>) -> impl IntoView {
    let (explorer, link) = (expect_context::<Explorer>(), expect_context::<Link>());
    let (view, name) = (explorer.view, StoredValue::new(name));
    let answer = LiveQuery::<Durations>::new(explorer.profile, move || {
        let Filter { threads, range, merge_kernel, .. } = explorer.filter.get();
        let filter = Filter { threads, range, merge_kernel, ..Filter::default() };
        Some(Query::Durations { filter, name: name.get_value() })
    });
    let all = Memo::new(move |_| answer.get().map(|it| Durations::clone(&it)).unwrap_or_default());
    let is_function = move || timed.read().contains(&name.read_value());
    let counted = move |count: u32| {
        format::counted(count.into(), if is_function() { "calls" } else { "slices" })
    };
    let limit = Memo::new(move |_| view.read().slower_than());
    let select = move |above: i64| {
        let (all, summary) = (all.get_untracked(), explorer.summary.get().unwrap_or_default());
        match limit.get_untracked() == Some(above) {
            true => view.write().select_all_durations(),
            false => view.write().select_slower(
                &name.read_value(),
                above,
                all.slower_than(above) < all.count,
                &summary,
            ),
        }
    };
    let bar = move |above: i64| {
        let place = move || all.read().bins.iter().position(|bin| bin.above == above).unwrap_or(0);
        let bin = Memo::new(move |_| all.read().bins.get(place()).copied().unwrap_or_default());
        let text = move || {
            format!(
                "{} to {}: {}",
                duration(above),
                duration(bin.get().up_to),
                counted(bin.get().count)
            )
        };
        view! {
            <button aria-label=text title=move || format!("{}. Click to see why these and all slower ones took so long.", text())
                aria-pressed=move || limit.get().is_some_and(|limit| above >= limit).to_string() on:click=move |_| select(above)
            >
                <i style:height=move || format!("{:.1}%", 100.0 * bar_height(bin.get().count, &all.read()))></i>
                <small>{move || place().is_multiple_of(label_stride(&all.read())).then(|| duration(above))}</small>
            </button>
        }
    };
    let limits = move || Vec::from_iter(all.read().bins.iter().map(|bin| bin.above));
    let figure = move |label: &'static str, of: fn(&Durations) -> i64| {
        view! { <div><dt>{label}</dt><dd>{move || duration(of(&all.read()))}</dd></div> }
    };
    let tail = Memo::new(move |_| all.read().tail());
    let is_timing = move || {
        let status = link.status.read();
        explorer.is_live.get()
            && status.settings.as_ref().is_some_and(|it| it.time_calls.contains(&name.read_value()))
    };
    let stop = move |_| {
        let mut names = link.status.get().settings.unwrap_or_default().time_calls;
        names.retain(|other| *other != name.get_value());
        link.send(&Command::TimeCalls { names });
    };
    let warning = move |kind: &str| {
        let summary = explorer.summary.get().filter(|_| is_function())?;
        summary.warnings.iter().rfind(|warning| warning.kind == kind).cloned()
    };
    let untimed = move || {
        let warning = warning("untimed_calls").filter(|_| timed.read().len() == 1)?;
        Some(
            view! { <span class="untimed" title=warning.message>{format!(" + {} untimed", format::number(warning.count as f64))}</span> },
        )
    };
    let switched_off = Memo::new(move |_| {
        let message = warning("calls_not_timed")?.message;
        Some(message).filter(|it| !is_timing() && it.contains(&format!("{:?}", name.get_value())))
    });
    let title = move || {
        match timed.get() {
        names if names.len() > 1 && is_function() => view! {
            <select aria-label="Timed function" on:change:target=move |event| view.write().show_histogram(&event.target().value())>
                {names.into_iter().map(|it| { let is_shown = it == name.get_value(); view! { <option selected=is_shown>{it}</option> } }).collect_view()}
            </select>
        }.into_any(),
        _ => view! { <b class="clip" title=name.get_value()>{name.get_value()}</b> }.into_any(),
    }
    };
    view! {
        <section class="histogram" aria-label="Durations" data-painted=move || (!answer.is_busy()).then_some("durations")>
            <div class="subject">{title}<span class="muted clip">{move || counted(all.read().count)}{untimed}</span></div>
            <Show when=move || { all.read().count > 0 } fallback=move || view! {
                <p class="muted">{move || if is_timing() { "Waiting for a call to return." } else { "None is in this selection." }}</p>
            }>
                <div class="bars" role="group" aria-label="Histogram"><For each=limits key=|above| *above children=bar /></div>
                <dl>{figure("Median", |it| it.median)}{figure("p99", |it| it.p99)}{figure("Max", |it| it.max)}</dl>
                <button class="tail" disabled=move || tail.get().or(limit.get()).is_none() on:click=move |_| _ = limit.get().or(tail.get()).map(select)>
                    {move || if limit.get().is_some() { "Show all" } else { "Why are some slow?" }}
                </button>
            </Show>
            <Show when=is_timing><button class="quiet" on:click=stop>"Stop timing"</button></Show>
            <Show when=move || !is_timing()><IconButton icon="close" label="Close the histogram" on:click=move |_| view.write().show_histogram("") /></Show>
            {move || switched_off.get().map(|text| view! { <p class="caution" role="alert"><Icon name="warning" />{text}</p> })}
        </section>
    }
}

/// In place of a comparison's two sides.
#[component]
pub fn SlowSides() -> impl IntoView {
    let view = expect_context::<Explorer>().view;
    let limit = move || duration(view.read().slower_than().unwrap_or(0));
    view! {
        <div>
            <span class="side clip"><span class="muted">"Usual "</span><b>"up to "{limit}</b></span>
            <Icon name="right" />
            <span class="side clip"><span class="muted">"Slow "</span><b>"over "{limit}</b></span>
            <span class="spacer"></span>
            <button class="chip" on:click=move |_| view.write().filter.compare = None>"Show only the slow ones"</button>
        </div>
    }
}
