//! A scrolling table of any length that holds only the rows near the screen.

use std::ops::Range;

use leptos::html;
use leptos::prelude::*;

use crate::keys::Action;
use crate::names;
use crate::ui::browser::{self, px};

const ROW: f64 = 20.0;
/// Browsers cap an element's height. A longer table scrolls in proportion.
const MAX_HEIGHT: f64 = 8e6;
/// Rows are fetched in steps of this many, with a step to spare on each side.
const STEP: u32 = 16;
/// The usual width of a letter in a name. The style sheet cuts what still does not fit.
const CHARACTER: f64 = 6.4;
const MIN_NAME: f64 = 120.0;

#[derive(Clone, Copy)]
pub struct VirtualScroll {
    element: NodeRef<html::Div>,
    size: RwSignal<(f64, f64)>,
    scrolled: RwSignal<f64>,
    pub row_count: RwSignal<u32>,
    /// A row that the keys have moved to, until it has been fetched and selected.
    awaited: RwSignal<Option<u32>>,
}

impl VirtualScroll {
    pub fn new() -> Self {
        let element = NodeRef::new();
        Self {
            element,
            size: browser::size_of(element),
            scrolled: RwSignal::new(0.0),
            row_count: RwSignal::new(0),
            awaited: RwSignal::new(None),
        }
    }

    pub fn wanted_rows(self) -> Range<u32> {
        let first =
            ((self.scrolled.get() * self.stretch() / ROW) as u32 / STEP).saturating_sub(1) * STEP;
        first..first + self.page() + 4 * STEP
    }

    pub fn reveal(self, row: u32) {
        let (stretch, Some(element)) = (untrack(|| self.stretch()), self.element.get_untracked())
        else {
            return;
        };
        let (top, height) = (f64::from(row) * ROW, f64::from(element.client_height()));
        browser::scroll_into_view(&element, top / stretch..(top + ROW - height) / stretch + height);
    }

    /// Unless `always`, a row that can be seen stays where it is.
    pub fn center(self, row: u32, always: bool) {
        let (stretch, Some(element)) = (untrack(|| self.stretch()), self.element.get_untracked())
        else {
            return;
        };
        let (top, room) = (f64::from(row) * ROW, f64::from(element.client_height()) - ROW);
        if always
            || !(-1.0..=room + 1.0).contains(&(top - f64::from(element.scroll_top()) * stretch))
        {
            element.set_scroll_top(((top - (room / 2.0 / ROW).floor() * ROW) / stretch) as i32);
        }
    }

    /// Brings a row on screen once the table has its height, unless the table has gone by then.
    pub fn show_soon(self, row: u32) {
        request_animation_frame(move || {
            _ = self.row_count.try_get_untracked().map(|_| self.center(row, false))
        });
    }

    /// Calls `select` for each row that the keys move to, as soon as `fetched` has it.
    pub fn on_arrival<T>(
        self,
        fetched: impl Fn(u32) -> Option<T> + 'static,
        select: impl Fn(T) + 'static,
    ) {
        Effect::new(move || {
            if let Some(row) = self.awaited.get().and_then(&fetched) {
                self.awaited.set(None);
                untrack(|| select(row));
            }
        });
    }

    /// Keys may come faster than answers, so a row that is still awaited outranks the selected one.
    pub fn cursor(self, selected: Option<u32>) -> Option<u32> {
        self.awaited.get().or(selected)
    }

    /// Moves the selection as a key says. `None` if the key does not move.
    pub fn step(self, selected: Option<u32>, action: Action) -> Option<()> {
        let row = self.moved(self.cursor(selected), action)?;
        self.reveal(row);
        self.awaited.set(Some(row));
        Some(())
    }

    /// The row that a key moves to.
    pub fn moved(self, from: Option<u32>, action: Action) -> Option<u32> {
        let last = self.row_count.get().checked_sub(1)?;
        let row = match (action, from) {
            (Action::Last, _) => last,
            (Action::First, _)
            | (Action::Up | Action::Down | Action::PageUp | Action::PageDown, None) => 0,
            (Action::Up, Some(row)) => row.saturating_sub(1),
            (Action::Down, Some(row)) => row + 1,
            (Action::PageUp, Some(row)) => row.saturating_sub(self.page()),
            (Action::PageDown, Some(row)) => row + self.page(),
            _ => return None,
        };
        Some(row.min(last))
    }

    /// A name shortened for a column that has `share` of the width, less `taken` pixels.
    pub fn fit(self, name: &str, share: f64, taken: f64) -> String {
        let room = (self.size.get().0 * share - taken).max(MIN_NAME);
        names::without_clutter(name, room, |text| text.chars().count() as f64 * CHARACTER)
    }

    fn page(self) -> u32 {
        (self.size.get().1 / ROW) as u32
    }

    fn full_height(self) -> f64 {
        f64::from(self.row_count.get()) * ROW
    }

    /// Pixels of rows for each pixel scrolled.
    fn stretch(self) -> f64 {
        let viewport = self.size.get().1;
        ((self.full_height() - viewport) / (MAX_HEIGHT - viewport)).max(1.0)
    }
}

#[component]
pub fn VirtualRows(
    scroll: VirtualScroll,
    #[prop(into)] first_row: Signal<u32>,
    children: Children,
) -> impl IntoView {
    let top =
        move || f64::from(first_row.get()) * ROW - scroll.scrolled.get() * (scroll.stretch() - 1.0);
    view! {
        <div class="rows" role="rowgroup" tabindex="0" node_ref=scroll.element
            on:scroll:target=move |event| scroll.scrolled.set(event.target().scroll_top().into())
        >
            <div class="rows-extent" role="presentation" style:height=move || px(scroll.full_height().min(MAX_HEIGHT))>
                <div class="rows-window" role="presentation" style:top=move || px(top())>{children()}</div>
            </div>
        </div>
    }
}
