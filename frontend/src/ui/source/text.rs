//! The source side of the pane.

use std::sync::Arc;

use flamewatch_protocol::{Consent, Source};
use leptos::prelude::*;
use leptos::task::spawn_local;

use super::listing::{Listing, Rows};
use super::pane::{Choice, Pane, note};
use crate::highlight::Highlighted;
use crate::ui::link::Link;
use crate::ui::widgets::Icon;

#[component]
pub(super) fn SourceSide(pane: Pane) -> impl IntoView {
    let (link, source) = (expect_context::<Link>(), RwSignal::new(None::<Source>));
    let fetch = move |consent: Option<Consent>| {
        let (route, label) = (pane.route("source"), pane.label.get_untracked());
        spawn_local(async move {
            let answer = match consent {
                Some(consent) => link.post(&route, &consent).await,
                None => link.get(&route).await,
            };
            let refused = |failure| Source::Unavailable { reason: format!("{failure}") };
            if let Ok(Source::Renamed { function }) = answer {
                pane.explorer.view.try_update(|view| view.source = Some(function));
            } else if pane.label.try_get_untracked() == Some(label) {
                source.set(Some(answer.unwrap_or_else(refused)));
            }
        });
    };
    Effect::new(move || {
        if pane.label.read().is_some() {
            fetch(None);
        }
    });
    let content = move || match source.get() {
        None | Some(Source::Renamed { .. }) => note("Looking for the source…".into()),
        Some(Source::Unavailable { reason }) => note(reason),
        Some(Source::NeedsConsent { path }) => {
            let consent = Consent { path: path.clone() };
            view! {
                <div class="code-note">
                    <p>"This profile was opened from a file, and says that the source is"</p>
                    <code>{path}</code>
                    <button on:click=move |_| fetch(Some(consent.clone()))>"Read this file"</button>
                    <p class="muted">"Files in a folder given with --source-dir open without asking."</p>
                </div>
            }
            .into_any()
        }
        Some(Source::Found { path, text, warning }) => file_view(pane, path, text, warning),
    };
    view! { <div class="code-side">{content}</div> }
}

fn file_view(pane: Pane, path: String, text: String, warning: Option<String>) -> AnyView {
    let file = Highlighted::new(&path, text);
    let row_count = file.line_count();
    let costs = Memo::new(move |_| {
        let lines = pane.weights.get().map(|weights| weights.lines.clone()).unwrap_or_default();
        lines.into_iter().filter_map(|(line, cost)| Some((line.checked_sub(1)?, cost))).collect()
    });
    let caution = Memo::new(move |_| {
        let last = pane.weights.get().and_then(|weights| Some(weights.lines.last()?.0));
        warning.clone().or(match last {
            // A script's profile seldom has lines, and the pane then opens at the declaration.
            Some(0) if pane.label.get().is_some_and(|label| label.is_script) => None,
            Some(0) => Some("The profile has no line numbers for this function.".into()),
            Some(line) if line > row_count => Some(format!(
                "The profile has line {line}, and this file does not. It has changed."
            )),
            _ => None,
        })
    });
    // With no line to choose, the place where the function is declared.
    let declared = move || crate::names::file_and_line(&pane.label.get()?.source).1;
    let cursor = Memo::new(move |_| {
        let Choice { line, instruction } = pane.choice.get();
        let line = if line == 0 && instruction.is_none() { declared()? } else { line };
        line.checked_sub(1).filter(|&row| row < row_count)
    });
    let listing = Listing {
        name: "Source",
        place_heading: "Line",
        title: path,
        row_count,
        widths: (row_count.to_string().len(), file.width()),
        costs,
        cursor,
        rows: Arc::new(Lines { pane, file, cursor }),
    };
    view! {
        {move || caution.get().map(|text| view! { <p class="banner" role="status"><Icon name="warning" />{text}</p> })}
        {listing.show(pane)}
    }
    .into_any()
}

struct Lines {
    pane: Pane,
    file: Highlighted,
    cursor: Memo<Option<u32>>,
}

impl Rows for Lines {
    fn place(&self, row: u32) -> String {
        (row + 1).to_string()
    }

    fn code(&self, row: u32) -> AnyView {
        let pieces = self.file.line(row).into_iter();
        pieces
            .map(|(token, text)| view! { <span class=token.class()>{text}</span> })
            .collect_view()
            .into_any()
    }

    fn is_marked(&self, row: u32) -> bool {
        self.cursor.get() == Some(row)
    }

    fn choose(&self, row: u32) {
        self.pane.chosen.set(Some(Choice { line: row + 1, instruction: None }));
    }
}
