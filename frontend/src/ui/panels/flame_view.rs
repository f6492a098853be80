//! A scrolling canvas of boxes, as the flame graph, the stack chart and the function table use.

use std::sync::Arc;

use flamewatch_protocol::{Flame, NodeKey, Query};
use leptos::prelude::*;
use leptos::{ev, html};

use super::flame_paint::{self, ROW, Scene};
use crate::keys::{Action, Place};
use crate::ui::browser::{self, px};
use crate::ui::canvas::Canvas;
use crate::ui::link::LiveQuery;
use crate::ui::sidebar::NodeCard;
use crate::ui::state::Explorer;
use crate::ui::widgets::Tooltip;
use crate::{flame_boxes, format};

/// Rows are laid out this many at a time, as they scroll into reach.
const ROWS_AHEAD: u32 = 32;

#[derive(Clone, Copy)]
pub struct FlameArea {
    pub flame: LiveQuery<Flame>,
    pub hovered: Memo<Option<usize>>,
    pub scroller: NodeRef<html::Div>,
    pub size: RwSignal<(f64, f64)>,
    /// The root is at the bottom.
    upwards: Signal<bool>,
    /// Away from the root.
    scrolled: RwSignal<f64>,
    /// Rows to lay out whatever is scrolled to.
    least_depth: RwSignal<u32>,
    pointer: RwSignal<Option<Pointer>>,
}

/// From the area's left and its root's edge, and within the window.
#[derive(Clone, Copy, PartialEq)]
struct Pointer {
    inside: (f64, f64),
    on_screen: (f64, f64),
}

impl FlameArea {
    /// `query` is given the width in pixels and the number of rows.
    pub fn new(
        explorer: Explorer,
        upwards: Signal<bool>,
        query: impl Fn(u32, u32) -> Option<Query> + Send + Sync + 'static,
    ) -> Self {
        let scroller = NodeRef::new();
        let (size, scrolled, least_depth) =
            (browser::size_of(scroller), RwSignal::new(0.0), RwSignal::new(0));
        let flame = LiveQuery::<Flame>::new(explorer.profile, move || {
            let (width, height) = Some(size.get()).filter(|&(width, _)| width > 0.0)?;
            let depth = (((scrolled.get() + height) / ROW) as u32).max(least_depth.get());
            query(width as u32, depth.next_multiple_of(ROWS_AHEAD) + ROWS_AHEAD)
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
        Self { flame, hovered, scroller, size, upwards, scrolled, least_depth, pointer }
    }

    pub fn lay_out_to(self, depth: u32) {
        self.least_depth.set(depth);
    }

    /// Scrolls no further than is needed to show the row and a few beyond it.
    pub fn reveal(self, depth: u32) {
        let top = f64::from(depth) * ROW;
        let scrolled = self
            .scrolled
            .get_untracked()
            .max(top + 3.0 * ROW - self.size.get_untracked().1)
            .min(top);
        let sign = if self.upwards.get_untracked() { -1.0 } else { 1.0 };
        if let Some(scroller) = self.scroller.get_untracked() {
            request_animation_frame(move || scroller.set_scroll_top((sign * scrolled) as i32));
        }
    }

    pub fn is_empty(self) -> bool {
        self.flame.get().is_some_and(|flame| flame.boxes.is_empty())
    }

    pub fn has_folded(self) -> Signal<bool> {
        let has_folded = |flame: Arc<Flame>| {
            flame.labels.iter().any(|label| label.key.is_folded())
                || flame.boxes.iter().any(|flame_box| flame_box.folded > 0)
        };
        Memo::new(move |_| self.flame.get().is_some_and(has_folded)).into()
    }

    /// The hovered box's key, if it is one that opens.
    fn hovered_fold(self) -> Option<NodeKey> {
        flame_boxes::key(&*self.flame.get()?, self.hovered.get()?).filter(|key| key.is_box())
    }

    /// The last line of a tooltip.
    pub fn hint(self, usual: &'static str) -> impl IntoView {
        let hovered = self.flame.get().zip(self.hovered.get());
        let folded = hovered.and_then(|(flame, index)| Some(flame.boxes.get(index)?.folded));
        let hint = match (folded.unwrap_or(0), self.hovered_fold()) {
            (frames, Some(_)) => format!("{} folded. Click to show them.", format::frames(frames)),
            _ => usual.into(),
        };
        view! { <p class="hint">{hint}</p> }
    }

    /// The hovered box's name and weights.
    pub fn card(self) -> Option<AnyView> {
        let flame = self.flame.get()?;
        let (hovered, all) = (*flame.boxes.get(self.hovered.get()?)?, flame.boxes[0].total);
        let changes = flame.changes.get(self.hovered.get()?).copied();
        Some(match hovered.label.map(|label| flame.labels[label as usize].clone()) {
            Some(label) => view! { <NodeCard label inlined=hovered.inlined total=hovered.total own=hovered.own all changes /> }.into_any(),
            None => view! { <p>"Functions too narrow to draw: "{format::percent(hovered.total, all)}" together"</p> }.into_any(),
        })
    }

    fn point(self, event: &ev::MouseEvent) -> Option<(Arc<Flame>, usize)> {
        let (x, y) = browser::position_in(&*self.scroller.get()?, event);
        let inside = (x, if self.upwards.get() { self.size.get().1 - y } else { y });
        self.pointer.set(Some(Pointer {
            inside,
            on_screen: (event.client_x().into(), event.client_y().into()),
        }));
        self.flame.get().zip(self.hovered.get())
    }
}

/// A box, or the space beside them.
pub type Chosen = Option<(Arc<Flame>, usize)>;

/// `children` fill the tooltip.
#[component]
pub fn FlameView(
    area: FlameArea,
    label: &'static str,
    #[prop(into)] selected: Signal<Vec<usize>>,
    select: Callback<Chosen>,
    /// A double click, or the key for zooming.
    enter: Callback<Chosen>,
    #[prop(default = format::percent)] note: fn(f64, f64) -> String,
    children: ChildrenFn,
) -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let FlameArea { flame, hovered, scroller, size, upwards, scrolled, pointer, .. } = area;
    let canvas = NodeRef::<html::Canvas>::new();
    let by_library = Memo::new(move |_| colors_by_library(explorer));
    Effect::new(move |_| {
        let (flame, palette, selected) = (flame.get()?, explorer.palette.read(), selected.get());
        let (by_library, scrolled, upwards) = (by_library.get(), scrolled.get(), upwards.get());
        let scene = Scene {
            flame: &flame,
            palette: &palette,
            by_library,
            scrolled,
            selected: &selected,
            upwards,
            note,
        };
        flame_paint::paint(&Canvas::prepare(&canvas.get()?, size.get())?, &scene);
        Some(())
    });
    Effect::watch(
        move || upwards.get(),
        move |now, before, _| {
            if Some(now) != before {
                area.reveal(0)
            }
        },
        false,
    );
    let on_key = move |event: ev::KeyboardEvent| {
        let (action, flame) = browser::key_action(Place::Panel, &event).zip(flame.get())?;
        let from = selected.get().first().copied().unwrap_or(flame.zoomed as usize);
        flame.boxes.get(from)?;
        let direction = match (action, upwards.get()) {
            (Action::Up, true) => Action::Down,
            (Action::Down, true) => Action::Up,
            _ => action,
        };
        let fold = flame_boxes::key(&flame, from).filter(|key| key.is_box());
        match action {
            Action::ExpandAll if let Some(key) = fold => explorer.open_fold(key),
            Action::ZoomToSelection => enter.run(Some((flame, from))),
            Action::Up | Action::Down | Action::Left | Action::Right => {
                let to = flame_boxes::neighbour(&flame, from, direction).unwrap_or(from);
                area.reveal(flame.boxes[to].depth);
                select.run(Some((flame, to)));
            }
            _ => return None,
        }
        event.prevent_default();
        Some(())
    };
    // The second press of a double click would fall on whatever the first has brought out.
    let has_opened = StoredValue::new(false);
    let on_press = move |event: ev::MouseEvent| {
        if !browser::is_within(&event, ".extent") || event.detail() > 1 && has_opened.get_value() {
            return;
        }
        let chosen = area.point(&event);
        let fold = area.hovered_fold().filter(|_| event.button() == 0);
        has_opened.set_value(fold.is_some());
        match fold {
            Some(key) => explorer.open_fold(key),
            None => select.run(chosen),
        }
    };
    let height = move || {
        let flame = flame.get()?;
        let rows = flame.boxes.iter().map(|flame_box| flame_box.depth + 2).max()?;
        Some(px(f64::from(rows + u32::from(flame.deeper) * ROWS_AHEAD) * ROW))
    };
    let highlight = move || {
        let rect = flame_paint::rect_of(flame.get()?.boxes.get(hovered.get()?)?, size.get().0);
        let [top, bottom] = [false, true].map(|edge| (edge == upwards.get()).then(|| px(rect.y)));
        Some(
            view! { <div class="flame-hover" style:left=px(rect.x) style:top=top style:bottom=bottom style:width=px(rect.width)></div> },
        )
    };
    let children = StoredValue::new(children);
    view! {
        <div class="flame" class:upwards=upwards class:on-fold=move || area.hovered_fold().is_some() tabindex="0" role="application" aria-label=label node_ref=scroller
            on:scroll:target=move |event| scrolled.set(event.target().scroll_top().abs().into())
            on:keydown=move |event| _ = on_key(event)
            on:pointermove=move |event| _ = area.point(&event)
            on:pointerleave=move |_| _ = pointer.try_set(None)
            on:mousedown=on_press
            on:contextmenu=move |_| pointer.set(None)
            on:dblclick=move |event| if !has_opened.get_value() { enter.run(area.point(&event)) }
        >
            <div class="extent" style:height=height><canvas node_ref=canvas></canvas>{highlight}</div>
        </div>
        <Show when=move || hovered.get().is_some()>
            <Tooltip at=Signal::derive(move || pointer.get().map(|pointer| pointer.on_screen).unwrap_or_default())>
                {children.get_value()()}
            </Tooltip>
        </Show>
    }
}

/// Unless the user has chosen, boxes are coloured by library where categories would be mostly grey.
pub fn colors_by_library(explorer: Explorer) -> bool {
    let (totals, palette) = (explorer.totals.get().unwrap_or_default(), explorer.palette.read());
    let weight = |is_other| {
        totals
            .categories
            .iter()
            .filter(|(id, _)| palette.is_other(*id) == is_other)
            .map(|(_, weight)| weight)
            .sum::<f64>()
    };
    explorer.view.read().color_by_library.unwrap_or(weight(true) > 4.0 * weight(false))
}

pub fn path_of(chosen: Chosen) -> flamewatch_protocol::NodePath {
    chosen.map(|(flame, index)| flame_boxes::path_of(&flame, index)).unwrap_or_default()
}
