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
use crate::ui::state::Explorer;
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
    let (scroll, order) = (VirtualScroll::new(), RwSignal::new((FunctionColumn::Own, false)));
    let group = Memo::new(move |_| explorer.view.read().grouping);
    let table = LiveQuery::<Functions>::new(explorer.profile, move || {
        let (sort, reversed) = order.get();
        let window =
            FunctionWindow { group: group.get(), sort, reversed, rows: scroll.wanted_rows() };
        Some(Query::Functions { filter: explorer.filter.get(), window })
    });
    let selected = Memo::new(move |_| {
        let (table, chosen) = table.get().zip(explorer.function.get())?;
        Some(table.first_row + table.rows.iter().position(|row| row.label == chosen.label)? as u32)
    });
    let choose = move |row: FunctionRow| {
        explorer.event.set(None);
        explorer.function.set(Some(row));
    };
    Effect::new(move || scroll.row_count.set(table.get().map_or(0, |table| table.row_count)));
    let row_at = move |index: u32| {
        let table = table.get()?;
        table.rows.get(index.checked_sub(table.first_row)? as usize).cloned()
    };
    scroll.on_arrival(row_at, choose);
    Effect::watch(move || (order.track(), group.track()), move |_, _, _| scroll.reveal(0), false);
    Effect::watch(move || group.track(), move |_, _, _| explorer.function.set(None), false);
    let on_key = move |event: ev::KeyboardEvent| {
        scroll.step(selected.get(), browser::key_action(Place::Panel, &event)?)?;
        event.prevent_default();
        Some(())
    };
    let heading = move |label: &'static str, class: &'static str, column: FunctionColumn| {
        let descending = Signal::derive(move || {
            (order.get().0 == column).then(|| order.get().1 == (column == FunctionColumn::Name))
        });
        let sort = Callback::new(move |()| {
            order.update(|order| *order = (column, *order == (column, false)))
        });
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
                        <span class="clip" title=label.name.clone()>{scroll.fit(&label.name, 0.82, if changes.is_some() { 420.0 } else { 316.0 })}</span>
                    </span>
                    <span class="clip muted" role="gridcell" title=label.source>{place}</span>
                </div>
            }
        });
        Some(rows.collect_view())
    };
    let function = Memo::new(move |_| {
        explorer.function.get().map(|row| row.label.key).filter(|key| key.is_code())
    });
    let has_folded = Memo::new(move |_| {
        table.get().is_some_and(|table| table.rows.iter().any(|row| row.label.key.is_folded()))
    });
    let is_compared =
        Memo::new(move |_| table.get().is_some_and(|table| !table.changes.is_empty()));
    let is_by_function = move || group.get() == Grouping::Function;
    view! {
        <section class="panel" data-painted=move || (!table.is_busy()).then_some("functions") aria-busy=move || table.is_busy().to_string()>
            <PanelBar has_folded>
                <select aria-label="Group by" on:change:target=move |event| explorer.view.write().grouping = GROUPINGS[event.target().selected_index() as usize].0>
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
        explorer.function.set(Some(FunctionRow {
            label: flame.labels[label? as usize].clone(),
            category,
            own,
            total,
        }));
        Some(())
    };
    view! {
        <FlameView area label=if is_callers { "Callers" } else { "Callees" } selected
            select=Callback::new(move |chosen: Chosen| selected.set(Vec::from_iter(chosen.map(|(_, index)| index))))
            enter=Callback::new(move |chosen| _ = go_to(chosen))
        >
            {move || area.card()}
            <p class="hint">"Double-click to go to this function"</p>
        </FlameView>
    }
}
