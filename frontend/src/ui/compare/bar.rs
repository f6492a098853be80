//! The bar above the panels: what is compared, and what came of it.

use flamewatch_protocol::control::ProfileId;
use flamewatch_protocol::*;
use leptos::prelude::*;
use leptos::task::spawn_local;

use crate::comparison::{amount, difference, relative, trend};
use crate::ui::browser::px;
use crate::ui::link::{Link, LiveQuery};
use crate::ui::panels::histogram::SlowSides;
use crate::ui::state::{Explorer, Page};
use crate::ui::widgets::{Icon, IconButton};
use crate::view::Panel;
use crate::{axis, format, names};

/// In characters.
const NAME_IN_A_CHIP: f64 = 22.0;

#[component]
pub fn ComparisonBar() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    view! {
        <Show when=move || explorer.filter.read().compare.is_some() fallback=Offer>
            <section class="comparison" aria-label="Comparison">
                <Show when=move || explorer.view.read().compares_slow_with_usual() fallback=Sides><SlowSides /></Show>
                <Outcome />
            </section>
        </Show>
    }
}

/// Marks the range that is pinned as "before" on the timeline's ruler.
#[component]
pub fn PinnedRange(#[prop(into)] axis: Signal<axis::Axis>) -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let pinned = Memo::new(move |_| {
        let comparison = explorer.filter.read().compare.clone()?;
        comparison.part?.range.filter(|_| comparison.before.first() == Some(&explorer.profile))
    });
    move || {
        let (range, axis) = (pinned.get()?, axis.read());
        let [left, right] =
            [range.start, range.end].map(|time| axis.x(time).clamp(-1.0, axis.width + 1.0));
        Some(
            view! { <div class="pinned-range" style:left=px(left) style:width=px(right - left)><span>"Before"</span></div> },
        )
    }
}

/// After "Record again".
#[component]
fn Offer() -> impl IntoView {
    let (explorer, link) = (expect_context::<Explorer>(), expect_context::<Link>());
    let is_declined = RwSignal::new(false);
    let previous = Memo::new(move |_| {
        let status = link.status.read();
        let is_due =
            status.profile == Some(explorer.profile) && !status.active && !is_declined.get();
        let previous = status.previous.filter(|_| is_due)?;
        Some((previous, link.name_of(previous)?))
    });
    move || {
        let (id, name) = previous.get()?;
        Some(view! {
            <section class="comparison offer" aria-label="Comparison">
                <div>
                    <Icon name="compare" /><span>"Did your change help?"</span>
                    <button class="primary" on:click=move |_| explorer.view.write().compare_with(id, false)>
                        <span class="clip">"Compare with "{name}</span>
                    </button>
                    <span class="spacer"></span>
                    <IconButton icon="close" label="Not now" on:click=move |_| is_declined.set(true) />
                </div>
            </section>
        })
    }
}

#[component]
fn Sides() -> impl IntoView {
    let (page, explorer) = (expect_context::<Page>(), expect_context::<Explorer>());
    let (view, link) = (explorer.view, expect_context::<Link>());
    let comparison = Memo::new(move |_| explorer.filter.read().compare.clone().unwrap_or_default());
    let selected = Memo::new(move |_| view.read().selected_part());
    let first_before = Memo::new(move |_| comparison.read().before.first().copied());
    let is_within_one = move || first_before.get() == Some(explorer.profile);
    let before = move || {
        let profile = first_before.get()?;
        let runs = Signal::derive(move || comparison.read().before.len());
        let part = Signal::derive(move || comparison.read().part.clone().unwrap_or_default());
        Some(view! { <Side title="Before" profile runs part /> })
    };
    let runs_after = Signal::derive(move || comparison.read().more_after.len() + 1);
    let change =
        move |edit: &dyn Fn(&mut Comparison)| view.write().filter.compare.as_mut().map(edit);
    let swap = move |_| spawn_local(async move { _ = swap_sides(page, link).await });
    let may_be_weights = move || {
        explorer.limits().is_none()
            && !explorer.is_live.get()
            && explorer.metric.read().unit == "samples"
    };
    let has_selection = move || {
        let is_narrowed = |part: &ComparedPart| *part != ComparedPart::default();
        is_narrowed(&selected.read()) || comparison.read().part.as_ref().is_some_and(is_narrowed)
    };
    view! {
        <div>
            {before}
            <IconButton icon="swap" label="Swap before and after" on:click=swap />
            <Side title="After" profile=explorer.profile runs=runs_after part=selected.into() />
            <span class="spacer"></span>
            <Show when=move || !is_within_one() && has_selection()>
                <label title="Of the profile before, count only the threads of the same names, and the same time from its start">
                    <input type="checkbox" prop:checked=move || comparison.read().part.is_none()
                        on:change=move |_| _ = change(&|it| it.part = it.part.is_none().then(Default::default)) />
                    "Same selection"
                </label>
            </Show>
            <Show when=may_be_weights>
                <label title="A folded file does not say what it counts. Turn this off for bytes, microseconds and the like, whose noise cannot be told from the counts.">
                    <input type="checkbox" prop:checked=move || !comparison.read().are_weights on:change=move |_| _ = change(&|it| it.are_weights ^= true) />
                    "Counts are samples"
                </label>
            </Show>
            <label title="Compare shares of each side's total, for sides of unlike length">
                <input type="checkbox" prop:checked=move || comparison.read().normalize on:change=move |_| _ = change(&|it| it.normalize ^= true) />
                "Normalize"
            </label>
            <IconButton icon="close" label="Stop comparing" on:click=move |_| view.write().filter.compare = None />
        </div>
    }
}

async fn swap_sides(page: Page, link: Link) -> Option<()> {
    let present = page.view.get_untracked();
    let swapped =
        present.swapped(link.answer(present.profile?, present.swapping_query()).await?)?;
    // The profile that is left must not come back comparing the old way round.
    page.view.write().filter.compare = None;
    page.show(swapped.profile);
    page.view.set(swapped);
    Some(())
}

#[component]
fn Side(
    title: &'static str,
    profile: ProfileId,
    runs: Signal<usize>,
    part: Signal<ComparedPart>,
) -> impl IntoView {
    let link = expect_context::<Link>();
    let summary = LiveQuery::<Summary>::new(profile, move || {
        (*part.read() != ComparedPart::default()).then_some(Query::Summary { merge_kernel: false })
    });
    let text = Memo::new(move |_| {
        let mut words = vec![link.name_of(profile).unwrap_or("a closed profile".into())];
        words.extend((runs.get() > 1).then(|| format!("{} runs", runs.get())));
        words.extend(summary.get().iter().flat_map(|summary| describe(&part.read(), summary)));
        words.join(" · ")
    });
    view! { <span class="side clip" title=text><span class="muted">{title}" "</span><b>{text}</b></span> }
}

fn describe(part: &ComparedPart, summary: &Summary) -> Vec<String> {
    let mut all = summary.processes.iter().flat_map(|process| &process.threads);
    let threads = match part.threads[..] {
        [] => None,
        [only] => all.find(|thread| thread.id == only).map(|thread| thread.label.clone()),
        _ => Some(format::counted(part.threads.len() as f64, "threads")),
    };
    let range = part.range.as_ref().map(|range| {
        let step = axis::length(range) / 50;
        let time = |time: i64| format::seconds(time.saturating_sub(summary.origin), step);
        format!("{} to {}", time(range.start), time(range.end))
    });
    threads.into_iter().chain(range).collect()
}

#[component]
fn Outcome() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let view = explorer.view;
    let hint = Memo::new(move |_| {
        let view = view.read();
        let comparison = view.filter.compare.as_ref()?;
        let is_against_itself = comparison.before == [explorer.profile]
            && !comparison.with_faster_slices
            && comparison.part.as_ref().is_none_or(|part| *part == view.selected_part());
        match () {
            () if is_against_itself => {
                Some("Now drag another range, or click another thread, in the timeline.")
            }
            () if !view.panel.compares() => {
                Some("This panel shows only the profile after. The first three compare.")
            }
            () => None,
        }
    });
    let verdict = Memo::new(move |_| explorer.verdict.get().unwrap_or_default());
    let refusal = Memo::new(move |_| verdict.read().refusal.clone());
    let notes = Memo::new(move |_| verdict.read().notes.clone());
    let warning =
        |text: String| view! { <p class="caution" role="alert"><Icon name="warning" />{text}</p> };
    view! {
        {move || match (refusal.get(), hint.get()) {
            (Some(refusal), _) => warning(refusal).into_any(),
            (None, Some(hint)) => view! { <div role="status">{hint}</div> }.into_any(),
            (None, None) => view! { <Findings verdict /> }.into_any(),
        }}
        {move || notes.get().into_iter().map(warning).collect_view()}
    }
}

#[component]
fn Findings(verdict: Memo<Verdict>) -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let total = move || {
        let Verdict { total, unit, .. } = verdict.get();
        // Shares of the whole say nothing until a transform narrows it.
        let is_telling = unit != "percent" || (total.before, total.after) != (100.0, 100.0);
        is_telling.then(|| {
            view! {
                <span class="total">
                    "Total "{amount(total.before, &unit)}" → "{amount(total.after, &unit)}" "
                    <b class=trend(&total)>{relative(&total)}</b>
                </span>
            }
        })
    };
    // Keyed by function, so that a live comparison does not replace a button while it is pressed.
    let largest = move || verdict.get().largest.into_iter().map(|(label, _)| label);
    let finding = move |label: NodeLabel| {
        let key = label.key;
        let change = move || {
            let verdict = verdict.read();
            verdict
                .largest
                .iter()
                .find(|(label, _)| label.key == key)
                .map(|it| it.1)
                .unwrap_or_default()
        };
        let name = label.name;
        let show = move |_| {
            explorer.view.update(|view| {
                view.show_panel(Panel::Functions);
                view.grouping = Grouping::Function;
                view.select_function(Some(key));
            });
        };
        view! {
            <button class=move || format!("chip {}", trend(&change())) title=format!("Self weight of {name}. Click to see its callers.") on:click=show>
                <span class="clip">{names::shorten(&name, NAME_IN_A_CHIP, |text| text.chars().count() as f64)}</span>
                <b>{move || difference(&change(), &verdict.read().unit)}</b>
                <span>{move || relative(&change())}</span>
            </button>
        }
    };
    let rest = move || {
        let verdict = verdict.read();
        match (verdict.grown + verdict.shrunk) as usize - verdict.largest.len() {
            0 if !verdict.largest.is_empty() => String::new(),
            0 if verdict.test == NoiseTest::None => "No function changed.".into(),
            0 => "No function changed beyond noise.".into(),
            more => format!("and {} more", format::number(more as f64)),
        }
    };
    let method = move || match verdict.read().test {
        _ if explorer.view.read().compares_slow_with_usual() => (
            "The mean of one call",
            "Each side's weight is divided by its number of calls or slices. A few slow ones give only a few samples.",
        ),
        NoiseTest::Welch => {
            ("Noise judged across runs", "Welch's test across the runs, with Holm's correction")
        }
        NoiseTest::SampleCounts => (
            "Noise judged by sample counts",
            "Runs differ by more than sampling explains. To be sure of a small change, compare several runs.",
        ),
        NoiseTest::None => (
            "Noise not judged",
            "These weights are not sample counts. Compare several runs to tell changes from noise.",
        ),
    };
    view! {
        <div class="findings">
            <Show when=move || explorer.verdict.read().is_some()>
                {total}
                <For each=largest key=|label| label.key children=finding />
                <span class="muted">{rest}</span>
                <span class="spacer"></span>
                <span class="muted method" title=move || method().1>{move || method().0}</span>
            </Show>
        </div>
    }
}
