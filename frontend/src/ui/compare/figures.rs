//! Before, after and change, in a table's row, on a card and in a box.

use flamewatch_protocol::{Change, Changes};
use leptos::prelude::*;

use crate::color;
use crate::comparison::{Look, amount, difference, look, relative, trend};
use crate::ui::canvas::{Canvas, Rect};
use crate::ui::state::Explorer;

fn unit(explorer: Explorer) -> String {
    explorer.verdict.read().as_ref().map(|verdict| verdict.unit.clone()).unwrap_or_default()
}

/// They go above the first two of [`change_cells`]. `weight` is "Self" or "Total".
pub fn change_headings(weight: &'static str) -> impl IntoView {
    view! {
        <span class="number" role="columnheader">{weight}" before"</span>
        <span class="number" role="columnheader">{weight}" after"</span>
    }
}

/// `main` before, after and changed, and how `other` changed. A weight of 0 is blank.
pub fn change_cells(explorer: Explorer, main: Change, other: Change) -> impl IntoView {
    let unit = unit(explorer);
    let weight = |value: f64| {
        let text = if value > 0.0 { amount(value, &unit) } else { String::new() };
        view! { <span class="number" role="gridcell">{text}</span> }
    };
    let changed = |change: Change| {
        let title = (trend(&change) == "noise" && change.amount() != 0.0).then_some("Within noise");
        [difference(&change, &unit), relative(&change)].map(|text| {
            view! { <span class=format!("number {}", trend(&change)) role="gridcell" title=title>{text}</span> }
        })
    };
    (weight(main.before), weight(main.after), changed(main), changed(other))
}

#[component]
pub fn ChangeFigures(changes: Changes) -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    move || {
        let unit = unit(explorer);
        let is_slow = explorer.view.read_untracked().compares_slow_with_usual();
        let [before, after] = if is_slow { ["Usual", "Slow"] } else { ["Before", "After"] };
        let both = [changes.total, changes.own];
        let side = |side: usize| {
            both.map(|change| {
                let (mean, spread) = ([change.before, change.after][side], change.spread[side]);
                let spread = (spread > 0.0).then(|| format!(" ± {}", amount(spread, &unit)));
                view! { <span>{amount(mean, &unit)}<small class="muted">{spread}</small></span> }
            })
        };
        let judged = |text: &dyn Fn(&Change) -> String| {
            both.map(|change| view! { <b class=trend(&change)>{text(&change)}</b> })
        };
        let in_words = |change: &Change| match change.significant {
            _ if change.amount() == 0.0 => "no change",
            Some(true) => "beyond noise",
            Some(false) => "within noise",
            None => "not judged",
        };
        view! {
            <div class="changes">
                <span></span><span class="muted">"Total"</span><span class="muted">"Self"</span>
                <span class="muted">{before}</span>{side(0)}
                <span class="muted">{after}</span>{side(1)}
                <span class="muted">"Change"</span>{judged(&|change| difference(change, &unit))}
                <span></span>{judged(&relative)}
                <span></span>{both.map(|change| view! { <small class="muted">{in_words(&change)}</small> })}
            </div>
        }
    }
}

pub fn paint_change(
    canvas: &Canvas,
    rect: Rect,
    name: &str,
    changes: &Changes,
    dark: bool,
    is_faded: bool,
) {
    const STRIP: f64 = 2.0;
    let Look { fill, strip, note } = look(changes, dark);
    canvas.context.set_global_alpha(if is_faded { 0.3 } else { 1.0 });
    canvas.fill(rect, &color::css(fill));
    if let Some((hue, share)) = strip {
        let y = rect.y + rect.height - STRIP;
        canvas.fill(Rect { y, width: rect.width * share, height: STRIP, ..rect }, &color::css(hue));
    }
    canvas.context.set_global_alpha(1.0);
    let text = match (is_faded, dark) {
        (true, _) => "#85858f",
        (false, true) => "#ffffff",
        (false, false) => "#15141a",
    };
    canvas.label(rect, name, || note, text);
}

#[component]
pub fn FlameLegend() -> impl IntoView {
    view! {
        <span class="change-legend muted" title="A box is as wide as the mean of before and after, so code that vanished shows too. Its underline is longer the more it changed.">
            <span class="swatch shrunk"></span>"Less"
            <span class="swatch noise"></span>"Same or noise"
            <span class="swatch grown"></span>"More"
        </span>
    }
}
