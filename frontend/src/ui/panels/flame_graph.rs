//! The flame graph panel.

use flamewatch_protocol::{FlameWindow, Query};
use leptos::prelude::*;

use super::bar::PanelBar;
use super::empty::NoStacks;
use super::flame_view::{self, FlameArea, FlameView};
use crate::ui::compare::FlameLegend;
use crate::ui::sidebar::CategoryBars;
use crate::ui::state::Explorer;
use crate::ui::widgets::{Icon, Menu};
use crate::view::View;
use crate::{flame_boxes, format};

#[component]
pub fn FlameGraph(has_painted: RwSignal<bool>) -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let view = explorer.view;
    let upwards = Memo::new(move |_| view.read().root_at_bottom);
    let area = FlameArea::new(explorer, upwards.into(), move |width, depth| {
        let window = FlameWindow {
            zoom: view.read().zoom.clone(),
            width,
            depth,
            heaviest_first: view.read().heaviest_first,
            skips_root: false,
        };
        Some(Query::Flame { filter: explorer.followed.get(), shape: explorer.shape.get(), window })
    });
    let flame = area.flame;
    Effect::new(move || {
        if !has_painted.get() && flame.get().is_some() {
            request_animation_frame(move || _ = has_painted.try_set(true));
        }
    });
    let selected = Memo::new(move |_| {
        flame
            .get()
            .map(|flame| flame_boxes::with_path(&flame, &explorer.node.read()))
            .unwrap_or_default()
    });
    reveal_on_request(explorer, area, selected);
    let details = explorer.node_details(move || {
        let (flame, index) = flame.get().zip(area.hovered.get())?;
        flame.boxes.get(index)?.label.map(|_| flame_boxes::path_of(&flame, index))
    });
    let zoomed = Memo::new(move |_| {
        let flame = flame.get().filter(|flame| flame.zoomed > 0)?;
        Some(flame.labels[flame.boxes[flame.zoomed as usize].label? as usize].name.clone())
    });
    let matched = move || {
        let flame = flame.get()?;
        let share = format::percent(flame.matched?, flame.boxes.first()?.total);
        Some(view! { <span class="chip on" role="status">{share}" matched"</span> })
    };
    let zoom_chip = move || {
        let name = zoomed.get()?;
        Some(view! {
            <button class="chip on zoomed" title="Zoom out" on:click=move |_| view.write().zoom.clear()>
                <span class="clip">"Zoomed to "{name}</span><Icon name="close" />
            </button>
        })
    };
    view! {
        <section class="panel" data-painted=move || (!flame.is_busy()).then_some("flame-graph") aria-busy=move || flame.is_busy().to_string()>
            <PanelBar has_folded=area.has_folded()>{zoom_chip}{matched}<LooksMenu /></PanelBar>
            <FlameView area label="Flame graph" selected
                select=Callback::new(move |chosen| explorer.select_node(flame_view::path_of(chosen)))
                enter=Callback::new(move |chosen| view.write().zoom = flame_view::path_of(chosen))
            >
                {move || area.card()}
                {move || details.current().map(|details| view! { <CategoryBars details=&details with_subcategories=false /> })}
                {move || area.hint("Double-click to zoom, right-click for more")}
            </FlameView>
            <Show when=move || area.is_empty()><NoStacks /></Show>
        </section>
    }
}

/// Scrolls to the selected node. One that is too narrow, or outside the zoom, is zoomed to first.
fn reveal_on_request(explorer: Explorer, area: FlameArea, selected: Memo<Vec<usize>>) {
    let is_wanted = RwSignal::new(false);
    Effect::new(move || {
        explorer.reveal_node.track();
        area.lay_out_to(explorer.node.read_untracked().len() as u32);
        is_wanted.set(!explorer.node.read_untracked().is_empty());
    });
    Effect::new(move || {
        if !is_wanted.get() || area.flame.current().is_none() {
            return;
        }
        let path = explorer.node.get_untracked();
        if selected.read().is_empty() && explorer.view.read_untracked().zoom != path {
            return explorer.view.write().zoom = path;
        }
        is_wanted.set(false);
        area.reveal(path.len() as u32);
    });
}

#[component]
fn LooksMenu() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let view = explorer.view;
    let choice = move |label: &'static str,
                       is_on: fn(Explorer) -> bool,
                       set: fn(&mut View, bool)| {
        view! {
            <label class="menu-item keyed">
                {label}
                <input type="checkbox" prop:checked=move || is_on(explorer) on:change:target=move |event| set(&mut view.write(), event.target().checked()) />
            </label>
        }
    };
    view! {
        <Menu icon="tracks" label="View" class="right">
            {choice("Heaviest first, not by name", |explorer| explorer.view.read().heaviest_first, |view, on| view.heaviest_first = on)}
            {choice("Root at the bottom", |explorer| explorer.view.read().root_at_bottom, |view, on| view.root_at_bottom = on)}
        </Menu>
        <Show when=move || !explorer.is_comparing() fallback=FlameLegend>
            <select aria-label="Colour" on:change:target=move |event| view.write().color_by_library = Some(event.target().selected_index() == 1)>
                <option prop:selected=move || !flame_view::colors_by_library(explorer)>"Colour: category"</option>
                <option prop:selected=move || flame_view::colors_by_library(explorer)>"Colour: library"</option>
            </select>
        </Show>
    }
}
