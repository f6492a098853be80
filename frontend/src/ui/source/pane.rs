//! The state that the source side and the assembly side share.

use flamewatch_protocol::{CodeWeights, Cost, NodeLabel, Query};
use leptos::prelude::*;

use crate::ui::link::LiveQuery;
use crate::ui::state::Explorer;

#[derive(Clone, Copy)]
pub struct Pane {
    pub explorer: Explorer,
    pub function: u32,
    pub weights: LiveQuery<CodeWeights>,
    /// The code is fetched once the profile is known to have the function.
    pub label: Memo<Option<NodeLabel>>,
    /// The hottest line, until the user chooses.
    pub choice: Memo<Choice>,
    pub chosen: RwSignal<Option<Choice>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Choice {
    /// 0 for none.
    pub line: u32,
    /// The row, if an instruction was chosen.
    pub instruction: Option<u32>,
}

impl Pane {
    pub fn new(explorer: Explorer, function: u32) -> Self {
        let weights = LiveQuery::<CodeWeights>::new(explorer.profile, move || {
            Some(Query::Code { filter: explorer.filter.get(), function })
        });
        // Settled once for each filter, so that a live recording does not scroll under the reader.
        let hot_line = Memo::new(move |before: Option<&(_, u32)>| {
            let (before, filter) = (before.cloned().unwrap_or_default(), explorer.filter.get());
            let Some(weights) = weights.current().filter(|_| before.1 == 0 || before.0 != filter)
            else {
                return before;
            };
            let lines = weights.lines.iter().copied().filter(|(line, _)| *line > 0);
            (filter, hottest(lines).unwrap_or(before.1))
        });
        let chosen = RwSignal::new(None);
        Self {
            explorer,
            function,
            weights,
            label: Memo::new(move |_| weights.get()?.label.clone()),
            choice: Memo::new(move |_| {
                chosen.get().unwrap_or(Choice { line: hot_line.read().1, instruction: None })
            }),
            chosen,
        }
    }

    pub fn route(self, end: &str) -> String {
        format!("/api/profiles/{}/functions/{}/{end}", self.explorer.profile, self.function)
    }
}

/// By total, which for a caller is the call that takes the time. The first wins a tie.
pub fn hottest<T>(costs: impl DoubleEndedIterator<Item = (T, Cost)>) -> Option<T> {
    costs.rev().max_by(|a, b| a.1.total.total_cmp(&b.1.total)).map(|(item, _)| item)
}

pub fn note(text: String) -> AnyView {
    view! { <div class="code-note" role="status"><p class="muted">{text}</p></div> }.into_any()
}
