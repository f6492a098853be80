//! The Functions panel: a table, and the selected function's callers and callees.

use flamewatch_protocol::*;
use leptos::ev;
use leptos::prelude::*;

use super::bar::PanelBar;
use super::empty::NoStacks;
use super::flame_view::{Chosen, FlameArea, FlameView};
use crate::keys::Place;
use crate::ui::browser;
use crate::ui::compare::{change_cells, change_headings};
use crate::ui::link::LiveQuery;
use crate::ui::state::{Explorer, ViewField};
use crate::ui::widgets::{Empty, SortHeading, VirtualRows, VirtualScroll, weight_cells};

const GROUPINGS: [(Grouping, &str); 4] = [
    (Grouping::Function, "Function"),
    (Grouping::Library, "Library"),
    (Grouping::File, "Source file"),
    (Grouping::Category, "Category"),
];

#[component]
pub fn FunctionTable() -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let (view, function, scroll) = (explorer.view, explorer.function, VirtualScroll::new());
    let order =
        ViewField::new(view, |view| &view.function_order, |view, to| view.function_order = to);
    let group = ViewField::new(
        view,
        |view| &view.grouping,
        |view, grouping| {
            view.grouping = grouping;
            view.select_function(None);
        },
    );
    let table = LiveQuery::<Functions>::new(explorer.profile, move || {
        let ((sort, reversed), rows) = (order.get(), scroll.wanted_rows());
        let window =
            FunctionWindow { group: group.get(), sort, reversed, rows, selected: function.get() };
        Some(Query::Functions { filter: explorer.followed.get(), window })
    });
    let selected = Memo::new(move |_| {
        let (table, chosen) = table.get().zip(explorer.table_row.get())?;
        let at_hand = table.rows.iter().position(|row| row.label == chosen.label);
        let elsewhere = table.selected.as_ref().filter(|(_, row)| row.label == chosen.label);
        at_hand.map(|row| table.first_row + row as u32).or(elsewhere.map(|&(row, _)| row))
    });
    let choose = move |row: FunctionRow| choose(explorer, row);
    Effect::new(move || scroll.row_count.set(table.get().map_or(0, |table| table.row_count)));
    follow_function(explorer, table, scroll);
    let row_at = move |index: u32| {
        let table = table.get()?;
        table.rows.get(index.checked_sub(table.first_row)? as usize).cloned()
    };
    scroll.on_arrival(row_at, choose);
    Effect::watch(move || (order.track(), group.track()), move |_, _, _| scroll.reveal(0), false);
    Effect::watch(move || group.track(), move |_, _, _| explorer.table_row.set(None), false);
    let on_key = move |event: ev::KeyboardEvent| {
        scroll.step(selected.get(), browser::key_action(Place::Panel, &event)?)?;
        event.prevent_default();
        Some(())
    };
    let heading = move |label: &'static str, class: &'static str, column: FunctionColumn| {
        let descending = Signal::derive(move || {
            (order.get().0 == column).then(|| order.get().1 == (column == FunctionColumn::Name))
        });
        let sort = Callback::new(move |()| order.set((column, order.get() == (column, false))));
        view! { <SortHeading label class descending sort /> }
    };
    let rows = move || {
        let (table, unit) = (table.get()?, explorer.metric.get().unit);
        let rows = (table.first_row..).zip(&table.rows).map(|(index, row)| {
            let (FunctionRow { label, category, own, total }, chosen) = (row.clone(), row.clone());
            let place = crate::names::place(&label.library, &label.source).to_owned();
            let changes = table.changes.get((index - table.first_row) as usize).copied();
            view! {
                <div class="row" class:odd=!index.is_multiple_of(2) role="row" id=format!("function-{index}") aria-rowindex=index + 2
                    aria-selected=move || (selected.get() == Some(index)).to_string() on:mousedown=move |_| choose(chosen.clone())
                >
                    {match changes {
                        Some(changes) => change_cells(explorer, changes.own, changes.total).into_any(),
                        None => (weight_cells(own, table.total, &unit), weight_cells(total, table.total, &unit)).into_any(),
                    }}
                    <span class="name" role="gridcell">
                        <span class="swatch" title=explorer.palette.read().label(category) style:background=explorer.palette.read().css(category)></span>
                        <span class="clip" class:script=label.is_script title=label.name.clone()>{scroll.fit(&label.name, 0.82, if changes.is_some() { 420.0 } else { 316.0 })}</span>
                    </span>
                    <span class="clip muted" role="gridcell" title=label.source>{place}</span>
                </div>
            }
        });
        Some(rows.collect_view())
    };
    let function = *function;
    let has_folded = Memo::new(move |_| {
        table.get().is_some_and(|table| table.rows.iter().any(|row| row.label.key.is_folded()))
    });
    let is_compared =
        Memo::new(move |_| table.get().is_some_and(|table| !table.changes.is_empty()));
    let is_by_function = move || group.get() == Grouping::Function;
    view! {
        <section class="panel" data-painted=move || (!table.is_busy()).then_some("functions") aria-busy=move || table.is_busy().to_string()>
            <PanelBar has_folded>
                <select aria-label="Group by" on:change:target=move |event| group.set(GROUPINGS[event.target().selected_index() as usize].0)>
                    {GROUPINGS.map(|(own, label)| view! { <option prop:selected=move || group.get() == own>{format!("By {}", label.to_lowercase())}</option> })}
                </select>
            </PanelBar>
            <div class="beside">
                <div class="table functions" class:compared=is_compared role="grid" aria-label="Functions" tabindex="0" on:keydown=move |event| _ = on_key(event)
                    aria-rowcount=move || scroll.row_count.get() + 1
                    aria-activedescendant=move || selected.get().map(|row| format!("function-{row}"))
                >
                    <div class="row heading" role="row">
                        {move || is_compared.get().then(|| change_headings("Self"))}
                        {move || heading(if is_compared.get() { "Self change" } else { "Self" }, "number wide", FunctionColumn::Own)}
                        {move || heading(if is_compared.get() { "Total change" } else { "Total" }, "number wide", FunctionColumn::Total)}
                        {move || heading(GROUPINGS[group.get() as usize].1, "", FunctionColumn::Name)}
                        <Show when=is_by_function><span role="columnheader">"Library"</span></Show>
                    </div>
                    <VirtualRows scroll first_row=Signal::derive(move || table.get().map_or(0, |table| table.first_row))>{rows}</VirtualRows>
                </div>
                <Show when=move || is_by_function() && scroll.row_count.get() != 0>
                    <div class="butterfly">
                        <Show when=move || function.read().is_some()
                            fallback=|| view! { <Empty cause="No function is selected." cure="Select one to see its callers and callees here, and in the timeline when it ran." /> }
                        >
                            <h2>"Callers above, callees below"</h2>
                            <ButterflyHalf function is_callers=true />
                            <ButterflyHalf function is_callers=false />
                        </Show>
                    </div>
                </Show>
            </div>
            <Show when=move || table.get().is_some_and(|table| table.row_count == 0)><NoStacks /></Show>
        </section>
    }
}

fn choose(explorer: Explorer, row: FunctionRow) {
    explorer.function.set(Some(row.label.key).filter(|key| key.is_code()));
    explorer.table_row.set(Some(row));
}

/// Finds the row of a function that was selected elsewhere, and scrolls to it.
fn follow_function(explorer: Explorer, table: LiveQuery<Functions>, scroll: VirtualScroll) {
    explorer.table_row.set(None);
    Effect::new(move |shown: Option<Option<NodeKey>>| {
        let (key, row) = (explorer.function.get(), explorer.table_row);
        let is_stale = |row: &FunctionRow| row.label.key.is_code() && Some(row.label.key) != key;
        if row.read_untracked().as_ref().is_some_and(is_stale) {
            row.set(None);
        }
        let Some(table) = table.current() else { return shown.flatten() };
        if let Some((place, found)) = table.selected.clone() {
            if row.read_untracked().is_none() {
                row.set(Some(found));
            }
            if shown.flatten() != key {
                scroll.show_soon(place);
            }
        }
        key
    });
}

/// One of the two flame graphs that meet at the selected function.
#[component]
fn ButterflyHalf(function: Memo<Option<NodeKey>>, is_callers: bool) -> impl IntoView {
    let explorer = expect_context::<Explorer>();
    let area = FlameArea::new(explorer, is_callers.into(), move |width, depth| {
        let (key, mut filter) =
            (function.get()?, Filter { search: String::new(), ..explorer.filter.get() });
        filter.transforms.push(if is_callers {
            Transform::FocusCallers(key)
        } else {
            Transform::FocusFunction(key)
        });
        let window =
            FlameWindow { zoom: Vec::new(), width, depth, heaviest_first: true, skips_root: true };
        Some(Query::Flame {
            filter,
            shape: Shape { inverted: is_callers, ..Shape::default() },
            window,
        })
    });
    let selected = RwSignal::new(Vec::new());
    Effect::watch(move || function.track(), move |_, _, _| selected.write().clear(), false);
    let go_to = move |chosen: Chosen| {
        let (flame, index) = chosen?;
        let FlameBox { label, category, own, total, .. } = flame.boxes[index];
        let label = flame.labels[label? as usize].clone();
        choose(explorer, FunctionRow { label, category, own, total });
        Some(())
    };
    view! {
        <FlameView area label=if is_callers { "Callers" } else { "Callees" } selected
            select=Callback::new(move |chosen: Chosen| selected.set(Vec::from_iter(chosen.map(|(_, index)| index))))
            enter=Callback::new(move |chosen| _ = go_to(chosen))
        >
            {move || area.card()}
            {move || area.hint("Double-click to go to this function")}
        </FlameView>
    }
}
