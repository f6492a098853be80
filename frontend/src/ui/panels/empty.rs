//! What a panel says when it has nothing to show.

use leptos::prelude::*;

use crate::ui::state::Explorer;
use crate::ui::widgets::Empty;

/// Why there are no stacks to show.
#[component]
pub fn NoStacks() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    move || {
        let (totals, filter) = (explorer.totals.get().unwrap_or_default(), explorer.filter.read());
        let summary = explorer.summary.get().unwrap_or_default();
        let filters_threads = summary.facts.iter().any(|(name, _)| name == "Thread filters");
        let (cause, cure) = match () {
            () if filters_threads && summary.processes.iter().all(|it| it.threads.is_empty()) => (
                "No thread matches the thread filter.",
                "Clear “Only threads named” in the start page's Settings, and record again.",
            ),
            () if totals.weight > 0.0 && !filter.search.is_empty() => {
                ("No function matches the search.", "Press Esc to clear it.")
            }
            () if !filter.hidden_categories.is_empty() => (
                "All of this is in hidden categories.",
                "Click them in the legend to bring them back.",
            ),
            () if !filter.transforms.is_empty() || !filter.tags.is_empty() => (
                "The transforms and tags leave nothing.",
                "Click an earlier step of the breadcrumb, or remove a tag.",
            ),
            () if filter.metric == "leaked" => (
                "Nothing that was allocated here has stayed.",
                "Choose the metric “allocated” for what came and went, or “resident” for memory outside the heap.",
            ),
            () if totals.idle > 0.0 => (
                "The program was idle all this time.",
                "Click “Idle hidden” to see where it waited.",
            ),
            () if filter.range.is_some() || !filter.threads.is_empty() => (
                "Nothing was sampled in this selection.",
                "Widen the range, or select other threads.",
            ),
            () if explorer.is_live.get()
                && !summary.metrics.iter().any(|it| it.name == "blocked") =>
            {
                ("Waiting for the first samples.", "They come when the program uses the CPU.")
            }
            () if explorer.is_live.get() => (
                "Waiting for the first samples.",
                "They come when the program uses the CPU. To see where it waits, click Waiting.",
            ),
            () => (
                "This profile has no stacks for this metric.",
                "Its slices and markers, if any, are in the timeline and the Markers panel.",
            ),
        };
        view! { <Empty cause cure /> }
    }
}

/// For the panels that need a time axis.
#[component]
pub fn NothingInTime() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    view! {
        <Show when=move || explorer.limits().is_none() && !explorer.is_live.get() fallback=NoStacks>
            <Empty cause="This profile has no time axis." cure="Its format keeps only totals. The flame graph, call tree and function table show those." />
        </Show>
    }
}
