//! The flame graph panel.

use flamewatch_protocol::{Flame, FlameWindow, Query};
use leptos::prelude::*;
use leptos::{ev, html};

use super::flame_paint::{self, ROW, Scene};
use super::{NoStacks, Omissions};
use crate::keys::{Action, Place};
use crate::ui::browser::{self, px};
use crate::ui::canvas::Canvas;
use crate::ui::explorer::Explorer;
use crate::ui::link::Feed;
use crate::ui::sidebar::{CategoryBars, NodeCard};
use crate::ui::widgets::{Icon, Tooltip};
use crate::{flame_boxes, format};

/// Rows are laid out this many at a time, as they scroll into reach.
const ROWS_AHEAD: u32 = 32;

/// Within the scrolling area, and within the window.
#[derive(Clone, Copy, PartialEq)]
struct Pointer {
    inside: (f64, f64),
    on_screen: (f64, f64),
}

#[component]
pub fn FlameGraph() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let view = explorer.view;
    let (scroller, canvas) = (NodeRef::<html::Div>::new(), NodeRef::<html::Canvas>::new());
    let (size, scrolled) = (browser::size_of(scroller), RwSignal::new(0.0));
    let flame = Feed::<Flame>::new(explorer.profile, move || {
        let (width, height) = Some(size.get()).filter(|&(width, _)| width > 0.0)?;
        let window = FlameWindow {
            zoom: view.read().zoom.clone(),
            width: width as u32,
            depth: (((scrolled.get() + height) / ROW) as u32).next_multiple_of(ROWS_AHEAD)
                + ROWS_AHEAD,
            heaviest_first: view.read().heaviest_first,
        };
        Some(Query::Flame { filter: explorer.filter.get(), shape: explorer.shape.get(), window })
    });
    let by_library = Memo::new(move |_| {
        view.read().color_by_library.unwrap_or_else(|| is_mostly_other(explorer))
    });
    let selected = Memo::new(move |_| {
        flame_boxes::find(&*flame.get()?, &explorer.node.read()).filter(|&index| index != 0)
    });
    Effect::new(move |_| {
        let (flame, palette) = (flame.get()?, explorer.palette.read());
        let scene = Scene {
            flame: &flame,
            palette: &palette,
            by_library: by_library.get(),
            scrolled: scrolled.get(),
            selected: selected.get(),
        };
        flame_paint::paint(&Canvas::prepare(&canvas.get()?, size.get())?, &scene);
        Some(())
    });

    let pointer = RwSignal::new(None::<Pointer>);
    let hovered = Memo::new(move |_| {
        let (x, y) = pointer.get()?.inside;
        flame_boxes::at(
            &*flame.get()?,
            (x / size.get().0) as f32,
            ((y + scrolled.get()) / ROW) as u32,
        )
    });
    let point =
        move |event: &ev::MouseEvent| {
            let on_screen = (event.client_x().into(), event.client_y().into());
            pointer.set(scroller.get().map(|scroller| Pointer {
                inside: browser::position_in(&scroller, event),
                on_screen,
            }));
            flame.get().zip(hovered.get()).map(|(flame, index)| flame_boxes::path_of(&flame, index))
        };
    let on_key = move |event: ev::KeyboardEvent| {
        let (action, flame) = browser::key_action(Place::Panel, &event).zip(flame.get())?;
        let from = selected.get().unwrap_or(flame.zoomed as usize);
        let label = &flame.labels[flame.boxes.get(from)?.label? as usize];
        match action {
            Action::ZoomToSelection => view.write().zoom = explorer.node.get(),
            Action::Copy => browser::copy(&label.name),
            Action::Up | Action::Down | Action::Left | Action::Right => {
                let to = flame_boxes::neighbour(&flame, from, action).unwrap_or(from);
                let top = f64::from(flame.boxes[to].depth) * ROW;
                browser::scroll_into_view(&*scroller.get()?, top..top + ROW);
                explorer.select_node(flame_boxes::path_of(&flame, to));
            }
            _ => return None,
        }
        event.prevent_default();
        Some(())
    };
    let height = move || {
        let flame = flame.get()?;
        let rows = flame.boxes.iter().map(|flame_box| flame_box.depth + 2).max()?;
        Some(px(f64::from(rows + u32::from(flame.deeper) * ROWS_AHEAD) * ROW))
    };
    let highlight = move || {
        let rect = flame_paint::rect_of(flame.get()?.boxes.get(hovered.get()?)?, size.get().0);
        Some(
            view! { <div class="flame-hover" style:left=px(rect.x) style:top=px(rect.y) style:width=px(rect.width)></div> },
        )
    };
    let has_folded =
        Memo::new(move |_| flame.get().is_some_and(|f| f.labels.iter().any(|l| l.key.is_folded())));
    view! {
        <section class="panel" data-painted=move || (!flame.is_busy()).then_some("flame-graph") aria-busy=move || flame.is_busy().to_string()>
            <div class="panel-bar">
                <ZoomCrumbs flame />
                <span class="spacer"></span>
                <Omissions has_folded />
                <select aria-label="Order" on:change:target=move |event| view.write().heaviest_first = event.target().selected_index() == 1>
                    <option>"Order by name"</option>
                    <option prop:selected=move || view.read().heaviest_first>"Heaviest first"</option>
                </select>
                <select aria-label="Colour" on:change:target=move |event| view.write().color_by_library = Some(event.target().selected_index() == 1)>
                    <option prop:selected=move || !by_library.get()>"Colour by category"</option>
                    <option prop:selected=by_library>"Colour by library"</option>
                </select>
            </div>
            <div class="flame" tabindex="0" role="application" aria-label="Flame graph" node_ref=scroller
                on:scroll:target=move |event| scrolled.set(event.target().scroll_top().into())
                on:keydown=move |event| _ = on_key(event)
                on:pointermove=move |event| _ = point(&event)
                on:pointerleave=move |_| _ = pointer.try_set(None)
                on:click=move |event| explorer.select_node(point(&event).unwrap_or_default())
                on:dblclick=move |event| view.write().zoom = untrack(|| point(&event)).unwrap_or_default()
            >
                <div class="extent" style:height=height><canvas node_ref=canvas></canvas>{highlight}</div>
            </div>
            <Show when=move || flame.get().is_some_and(|flame| flame.boxes.is_empty())><NoStacks /></Show>
            <Show when=move || hovered.get().is_some()>
                <Tooltip at=Signal::derive(move || pointer.get().map(|pointer| pointer.on_screen).unwrap_or_default())>
                    <BoxTooltip flame hovered />
                </Tooltip>
            </Show>
        </section>
    }
}

fn is_mostly_other(explorer: Explorer) -> bool {
    let (totals, palette) = (explorer.totals.get().unwrap_or_default(), explorer.palette.read());
    let weight = |is_other| {
        totals
            .categories
            .iter()
            .filter(|(id, _)| palette.is_other(*id) == is_other)
            .map(|(_, weight)| weight)
            .sum::<f64>()
    };
    weight(true) > 4.0 * weight(false)
}

#[component]
fn ZoomCrumbs(flame: Feed<Flame>) -> impl IntoView {
    let view = expect_context::<Explorer>().view;
    let zoomed = Memo::new(move |_| {
        let flame = flame.get().filter(|flame| flame.zoomed > 0)?;
        Some(flame.labels[flame.boxes[flame.zoomed as usize].label? as usize].name.clone())
    });
    let matched = move || {
        let flame = flame.get()?;
        let share = format::percent(flame.matched?, flame.boxes.first()?.total);
        Some(view! { <span class="chip on" role="status">{share}" matched"</span> })
    };
    view! {
        <div class="crumbs">
            <button disabled=move || zoomed.read().is_none() on:click=move |_| view.write().zoom.clear()>"All"</button>
            {move || zoomed.get().map(|name| view! { <Icon name="right" /><span class="clip">{name}</span> })}
        </div>
        {matched}
    }
}

#[component]
fn BoxTooltip(flame: Feed<Flame>, hovered: Memo<Option<usize>>) -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let details = explorer.node_details(move || {
        let (flame, index) = flame.get().zip(hovered.get())?;
        flame.boxes.get(index)?.label.map(|_| flame_boxes::path_of(&flame, index))
    });
    move || {
        let flame = flame.get()?;
        let (hovered, all) = (*flame.boxes.get(hovered.get()?)?, flame.boxes[0].total);
        let Some(label) = hovered.label.map(|label| flame.labels[label as usize].clone()) else {
            let text = format!(
                "Functions too narrow to draw: {} together",
                format::percent(hovered.total, all)
            );
            return Some(
                view! { <p>{text}</p><p class="hint">"Double-click to zoom to their caller"</p> }
                    .into_any(),
            );
        };
        let card = view! {
            <NodeCard label inlined=hovered.inlined total=hovered.total own=hovered.own all />
            {details.current().map(|details| view! { <CategoryBars details=&details with_subcategories=false /> })}
            <p class="hint">"Double-click to zoom"</p>
        };
        Some(card.into_any())
    }
}
