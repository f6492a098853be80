//! The call tree panel.

use flamewatch_protocol::{NodeKey, NodePath, Query, Toggle, Tree, TreeRow, TreeWindow};
use leptos::ev;
use leptos::prelude::*;

use super::bar::PanelBar;
use super::empty::NoStacks;
use crate::format;
use crate::keys::{Action, Place};
use crate::ui::browser::{self, px};
use crate::ui::compare::{change_cells, change_headings};
use crate::ui::link::LiveQuery;
use crate::ui::state::Explorer;
use crate::ui::widgets::{Icon, VirtualRows, VirtualScroll, weight_cells};

const INDENT: f64 = 12.0;
/// Rows deeper than this shift the whole window left, so that deep stacks stay readable.
const DEEPEST_INDENT: u32 = 30;

#[derive(Clone, Copy)]
struct TreeState {
    explorer: Explorer,
    scroll: VirtualScroll,
    tree: LiveQuery<Tree>,
    toggles: RwSignal<Vec<(NodePath, Toggle)>>,
}

impl TreeState {
    fn new(explorer: Explorer) -> Self {
        let scroll = VirtualScroll::new();
        let toggles = RwSignal::new(Vec::new());
        let tree = LiveQuery::<Tree>::new(explorer.profile, move || {
            let window = TreeWindow {
                toggles: toggles.get(),
                rows: scroll.wanted_rows(),
                selected: explorer.node.get(),
            };
            Some(Query::Tree {
                filter: explorer.followed.get(),
                shape: explorer.shape.get(),
                window,
            })
        });
        let state = Self { explorer, scroll, tree, toggles };
        scroll.on_arrival(
            move |row| path_of(&*tree.get()?, row),
            move |path| explorer.select_node(path),
        );
        Effect::watch(move || explorer.shape.get(), move |_, _, _| toggles.write().clear(), false);
        // What was selected in another panel, or by the search, is opened up to.
        Effect::new(move || {
            explorer.reveal_node.track();
            if let Some((_, above)) = explorer.node.get_untracked().split_last() {
                state.toggle(above.to_vec(), Toggle::Open);
            }
        });
        Effect::new(move |revealed: Option<NodePath>| {
            let Some(answer) = tree.get() else { return revealed.unwrap_or_default() };
            scroll.row_count.set(answer.row_count);
            let selected = explorer.node.get_untracked();
            let Some(row) = answer
                .selected_row
                .filter(|_| untrack(|| !tree.is_busy()) && revealed.as_ref() != Some(&selected))
            else {
                return revealed.unwrap_or_default();
            };
            request_animation_frame(move || {
                _ = scroll.row_count.try_get_untracked().map(|_| scroll.reveal(row))
            });
            selected
        });
        state
    }

    fn toggle(self, path: NodePath, toggle: Toggle) {
        self.toggles.write().push((path, toggle));
    }

    /// The rows down to the box stay open.
    fn open_fold(self, key: NodeKey, mut path: NodePath) {
        path.pop();
        self.toggle(path, Toggle::Open);
        self.explorer.open_fold(key);
    }

    /// Keys may come faster than answers, so the rows at hand are asked first.
    fn selected_row(self, tree: &Tree) -> Option<u32> {
        let selected = self.explorer.node.read();
        let mut rows = (tree.first_row..)
            .zip(&tree.rows)
            .filter(|(_, row)| Some(&row.label.key) == selected.last());
        let at_hand = rows.find(|&(row, _)| path_of(tree, row).as_ref() == Some(&*selected));
        at_hand.map(|(row, _)| row).or(tree.selected_row)
    }

    fn act(self, action: Action) -> Option<()> {
        let tree = self.tree.get()?;
        let (path, from) = (self.explorer.node.get(), self.scroll.cursor(self.selected_row(&tree)));
        let row = from.and_then(|row| tree.rows.get(row.checked_sub(tree.first_row)? as usize));
        match (action, row.and_then(|row| row.open)) {
            (Action::ExpandAll, _) if let Some(&key) = path.last().filter(|key| key.is_box()) => {
                self.open_fold(key, path)
            }
            (Action::ExpandAll, _) => self.toggle(path, Toggle::OpenAll),
            (Action::Right, Some(false)) => self.toggle(path, Toggle::Open),
            (Action::Right, Some(true)) => self.scroll.step(from, Action::Down)?,
            (Action::Left, Some(true)) => self.toggle(path, Toggle::Close),
            (Action::Left, _) if path.len() > 1 => {
                self.explorer.select_node(path[..path.len() - 1].to_vec())
            }
            _ => self.scroll.step(from, action)?,
        }
        Some(())
    }
}

/// `None` if the row is not among those fetched.
fn path_of(tree: &Tree, row: u32) -> Option<NodePath> {
    let rows = tree.rows.get(..=row.checked_sub(tree.first_row)? as usize)?;
    Some(rows.iter().fold(tree.above.clone(), |mut path, row| {
        path.truncate(row.depth as usize);
        path.push(row.label.key);
        path
    }))
}

#[component]
pub fn CallTree() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let state = TreeState::new(explorer);
    let TreeState { tree, scroll, .. } = state;
    let selected = Memo::new(move |_| state.selected_row(&*tree.get()?));
    let rows = move || {
        let tree = tree.get()?;
        let depths = || tree.rows.iter().map(|row| row.depth);
        let shift = depths().max()?.saturating_sub(DEEPEST_INDENT).min(depths().min()?);
        let rows = (tree.first_row..).zip(tree.rows.iter().cloned());
        Some(
            rows.map(|(index, row)| tree_row(state, selected, index, row, shift, &tree))
                .collect_view(),
        )
    };
    let on_key = move |event: ev::KeyboardEvent| {
        if browser::key_action(Place::Panel, &event).and_then(|action| state.act(action)).is_some()
        {
            event.prevent_default();
        }
    };
    let has_folded = Memo::new(move |_| {
        tree.get().is_some_and(|t| t.rows.iter().any(|r| r.label.key.is_folded() || r.folded > 0))
    });
    let is_compared = Memo::new(move |_| tree.get().is_some_and(|tree| !tree.changes.is_empty()));
    let heading = move |name: &str| match explorer.metric.read().unit.as_str() {
        _ if is_compared.get() => format!("{name} change"),
        "bytes" | "" => name.to_owned(),
        unit if unit.ends_with("nanoseconds") => name.to_owned(),
        unit => format!("{name} ({unit})"),
    };
    view! {
        <section class="panel" data-painted=move || (!tree.is_busy()).then_some("call-tree") aria-busy=move || tree.is_busy().to_string()>
            <PanelBar has_folded />
            <div class="table call-tree" class:compared=is_compared role="treegrid" aria-label="Call tree" tabindex="0" on:keydown=on_key
                aria-rowcount=move || scroll.row_count.get() + 1
                aria-activedescendant=move || selected.get().map(|row| format!("call-{row}"))
            >
                <div class="row heading" role="row">
                    {move || is_compared.get().then(|| change_headings("Total"))}
                    <span class="number wide" role="columnheader">{move || heading("Total")}</span>
                    <span class="number wide" role="columnheader">{move || heading("Self")}</span>
                    <span role="columnheader">"Function"</span>
                    <span role="columnheader">"Library"</span>
                </div>
                <VirtualRows scroll first_row=Signal::derive(move || tree.get().map_or(0, |tree| tree.first_row))>{rows}</VirtualRows>
            </div>
            <Show when=move || tree.get().is_some_and(|tree| tree.row_count == 0)><NoStacks /></Show>
        </section>
    }
}

fn tree_row(
    state: TreeState,
    selected: Memo<Option<u32>>,
    index: u32,
    row: TreeRow,
    shift: u32,
    tree: &Tree,
) -> impl IntoView + use<> {
    let (explorer, all) = (state.explorer, tree.total);
    let changes = tree.changes.get((index - tree.first_row) as usize).copied();
    let TreeRow { label, depth, total, own, category, inlined, matches, folded, open } = row;
    let path = move || path_of(&*state.tree.get()?, index);
    let flip = move |everything: bool| {
        let opening = if everything { Toggle::OpenAll } else { Toggle::Open };
        if let Some((path, is_open)) = path().zip(open) {
            state.toggle(path, if is_open { Toggle::Close } else { opening });
        }
    };
    let key = label.key;
    let on_press = move |event: ev::MouseEvent| {
        if event.button() == 0 && browser::is_within(&event, ".fold") {
            return state.open_fold(key, path().unwrap_or_default());
        }
        explorer.select_node(path().unwrap_or_default());
        if event.button() == 0 && (browser::is_within(&event, ".twisty") || event.detail() == 2) {
            flip(event.alt_key());
        }
    };
    let indent = f64::from((depth - shift).min(2 * DEEPEST_INDENT)) * INDENT;
    let taken =
        if changes.is_some() { 476.0 } else { 344.0 } + indent + if inlined { 56.0 } else { 0.0 };
    let unit = explorer.metric.read().unit.clone();
    let place = crate::names::place(&label.library, &label.source).to_owned();
    view! {
        <div class="row" class:odd=!index.is_multiple_of(2) role="row" id=format!("call-{index}") aria-rowindex=index + 2
            aria-expanded=open.map(|open| open.to_string())
            aria-selected=move || (selected.get() == Some(index)).to_string()
            on:mousedown=on_press
        >
            {match changes {
                Some(changes) => change_cells(explorer, changes.total, changes.own).into_any(),
                None => (weight_cells(total, all, &unit), weight_cells(own, all, &unit)).into_any(),
            }}
            <span class="name" role="gridcell" style:padding-left=px(indent)>
                <span class="twisty" class:open=open == Some(true)>{open.map(|_| view! { <Icon name="right" /> })}</span>
                <span class="swatch" title=explorer.palette.read().label(category) style:background=explorer.palette.read().css(category)></span>
                <span class="clip" class:script=label.is_script class:muted=key.is_box() class:match=matches title=label.name.clone()>{state.scroll.fit(&label.name, 0.84, taken)}</span>
                {key.is_box().then(|| view! { <button class="fold" tabindex="-1" title="Show these frames">{format::frames(folded)}<Icon name="right" /></button> })}
                {inlined.then(|| view! { <span class="badge">"inlined"</span> })}
            </span>
            <span class="clip muted" role="gridcell" title=label.source>{place}</span>
        </div>
    }
    .attr("aria-level", depth + 1)
}
