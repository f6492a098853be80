//! The profile's warnings, each with its share and its libraries.

use flamewatch_protocol::{LibraryShare, WarningInfo};
use leptos::prelude::*;

use super::debug_files::{FetchButton, Fetches};
use super::state::Explorer;
use crate::format;

/// Rows are keyed, so that a button stays under the pointer while a recording changes the figures.
#[component]
pub fn Warnings(with_minor: bool) -> impl IntoView {
    let (summary, fetches) = (expect_context::<Explorer>().summary, Fetches::watch());
    let warnings = Memo::new(move |_| {
        let all = summary.get().map(|summary| summary.warnings.clone()).unwrap_or_default();
        all.into_iter().filter(|it| with_minor || !it.is_minor()).collect::<Vec<_>>()
    });
    let row = move |first: WarningInfo| {
        let warning = Memo::new(move |_| {
            warnings.read().iter().find(|it| it.message == first.message).unwrap_or(&first).clone()
        });
        view! { <Warning warning fetches /> }
    };
    view! {
        <dl class="warning-list">
            <For each=move || warnings.get() key=|warning| warning.message.clone() children=row />
        </dl>
    }
}

#[component]
fn Warning(warning: Memo<WarningInfo>, fetches: Fetches) -> impl IntoView {
    let figure = move || {
        let WarningInfo { share, count, .. } = *warning.read();
        share.map_or_else(|| format::number(count as f64), WarningInfo::percent)
    };
    let lacks_names = warning.read_untracked().kind != "truncated_stacks";
    let library = move |LibraryShare { name, build_id, .. }| {
        let button = lacks_names.then(|| {
            let (name, build_id) = (name.clone(), build_id.clone());
            view! { <FetchButton fetches name build_id /> }
        });
        let label = name.clone();
        let share = move || {
            let warning = warning.read();
            let own =
                warning.libraries.iter().find(|it| it.name == name && it.build_id == build_id);
            own.map(|library| WarningInfo::percent(library.share))
        };
        view! { <li><span class="clip">{label}</span><span class="muted">{share}</span>{button}</li> }
    };
    view! {
        <dt class:minor=move || warning.read().is_minor()>{figure}</dt>
        <dd>
            {warning.read_untracked().message.clone()}
            <ul>
                <For each=move || warning.read().libraries.clone() key=|it| (it.name.clone(), it.build_id.clone()) children=library />
            </ul>
        </dd>
    }
}
