//! Above the tracks: the breadcrumb of ranges, the recording's clock, and the Tracks menu.

use std::collections::HashMap;

use leptos::prelude::*;

use super::state::TimelineState;
use crate::tracks::{Kind, Track};
use crate::ui::link::Link;
use crate::ui::widgets::{Icon, Menu};
use crate::{axis, format};

/// "Show all" reaches the rest.
const LISTED: usize = 100;

#[component]
pub fn TimelineBar(state: TimelineState) -> impl IntoView {
    let (explorer, link) = (state.explorer, expect_context::<Link>());
    let view = explorer.view;
    let ranges = Memo::new(move |_| view.read().ranges.clone());
    let crumb = move |depth: usize, label: String| {
        let go_back = move |_| view.write().keep_ranges(depth);
        view! { <button disabled=move || view.read().ranges.len() == depth && view.read().filter.range.is_none() on:click=go_back>{label}</button> }
    };
    let crumbs = move || {
        let lengths =
            ranges.get().into_iter().map(|range| format::duration(axis::length(&range) as f64));
        (1..)
            .zip(lengths)
            .map(|(depth, length)| view! { <Icon name="right" />{crumb(depth, length)} })
            .collect_view()
    };
    let clock = move || {
        let summary = explorer.summary.get()?;
        let seconds =
            summary.bounds.as_ref().map_or(0, |bounds| bounds.end.saturating_sub(summary.origin))
                / 1_000_000_000;
        Some(format!(
            "{} {}",
            if link.status.read().paused { "Paused" } else { "Recording" },
            format::clock(seconds as u64)
        ))
    };
    let per_cpu_count = Memo::new(move |_| {
        state
            .layout
            .read()
            .hidden
            .iter()
            .filter(|track| track.per_cpu)
            .map(|track| track.threads.len())
            .sum::<usize>()
    });
    let can_merge = move || {
        explorer.summary.get().is_some_and(|s| s.can_merge_kernel)
            || explorer.filter.read().merge_kernel
    };
    view! {
        <div class="panel-bar">
            <div class="crumbs">{crumb(0, "Full range".into())}{crumbs}</div>
            <Show when=move || state.viewport.read().is_some()>
                <button class="chip on" on:click=move |_| state.viewport.set(None)>
                    {move || match explorer.is_live.get() {
                        true => "Follow the recording".to_owned(),
                        false => format!("Viewing {}", format::duration(axis::length(&state.axis.read().range) as f64)),
                    }}
                    <Icon name="close" />
                </button>
            </Show>
            <span class="spacer"></span>
            <Show when=move || explorer.is_live.get()>
                <span class="clock"><span class="live-dot" class:paused=move || link.status.read().paused></span>{clock}</span>
            </Show>
            <Show when=can_merge>
                <label>
                    <input type="checkbox" prop:checked=move || explorer.filter.read().merge_kernel on:change=move |_| view.write().toggle_kernel_nesting() />
                    "Nest kernel slices"
                </label>
            </Show>
            <Show when=move || per_cpu_count.get() != 0 || state.show_per_cpu.get()>
                <button class="chip" class:on=state.show_per_cpu on:click=move |_| state.show_per_cpu.set(!state.show_per_cpu.get())>
                    {move || match state.show_per_cpu.get() {
                        true => "Per-CPU tracks shown".to_owned(),
                        false => format!("{} hidden", format::counted(per_cpu_count.get() as f64, "per-CPU tracks")),
                    }}
                </button>
            </Show>
            <TracksMenu state />
        </div>
    }
}

#[component]
fn TracksMenu(state: TimelineState) -> impl IntoView {
    let hidden = Memo::new(move |_| {
        let layout = state.layout.read();
        let mut namesakes = HashMap::<String, usize>::new();
        layout.hidden.iter().for_each(|track| *namesakes.entry(track.name()).or_default() += 1);
        let named = |track: &Track| {
            let name =
                if namesakes[&track.name()] > 1 { track.identity().into() } else { track.name() };
            (track.key.clone(), name, track.tooltip.clone())
        };
        let mut hidden: Vec<_> =
            layout.hidden.iter().map(|track| (track.per_cpu, named(track))).collect();
        hidden.sort_by_key(|(per_cpu, _)| *per_cpu);
        hidden
    });
    let label = Signal::derive(move || {
        match hidden.read().iter().filter(|(per_cpu, _)| !per_cpu).count() {
            0 => "Tracks".to_owned(),
            count => format!("Tracks ({count} hidden)"),
        }
    });
    let fold_threads = move |collapsed: bool| {
        let layout = state.layout.get();
        let threads = layout
            .tracks
            .iter()
            .filter(|track| matches!(track.kind, Kind::Thread { .. }) && track.collapsed.is_some());
        threads.for_each(|track| {
            state.prefer(&track.key, |preference| preference.collapsed = Some(collapsed))
        });
    };
    let show_all = move |_| {
        state.show_per_cpu.set(true);
        state
            .layout
            .get()
            .hidden
            .iter()
            .for_each(|track| state.prefer(&track.key, |preference| preference.hidden = None));
    };
    let item = move |(per_cpu, (key, label, tooltip)): (bool, (String, String, String))| {
        let show =
            move |_| state.prefer(&key, |preference| preference.hidden = per_cpu.then_some(false));
        view! { <button class="menu-item" title=tooltip on:click=show>"Show "{label}</button> }
    };
    view! {
        <Menu icon="tracks" label class="right">
            <button class="menu-item" on:click=move |_| fold_threads(false)>"Expand all threads"</button>
            <button class="menu-item" on:click=move |_| fold_threads(true)>"Collapse all threads"</button>
            <button class="menu-item" disabled=move || hidden.read().is_empty() on:click=show_all>"Show all tracks"</button>
            <button class="menu-item" disabled=move || state.preferences.read().is_empty() on:click=move |_| state.preferences.write().clear()>
                "Forget my track choices"
            </button>
            <Show when=move || !hidden.read().is_empty()><hr /></Show>
            {move || hidden.get().into_iter().take(LISTED).map(item).collect_view()}
        </Menu>
    }
}
