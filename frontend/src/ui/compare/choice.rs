//! The ways to start a comparison.

use flamewatch_protocol::Comparison;
use flamewatch_protocol::control::{Command, OpenProfile, ProfileId};
use leptos::ev;
use leptos::prelude::*;

use crate::sides::{self, Side};
use crate::ui::dialogs::Modal;
use crate::ui::link::Link;
use crate::ui::state::{Dialog, Page};
use crate::ui::widgets::{Icon, Menu};

#[component]
pub fn CompareMenu() -> impl IntoView {
    let (page, link) = (expect_context::<Page>(), expect_context::<Link>());
    let view = page.view;
    // Without their generations, which would rebuild the menu under the pointer.
    let others = Memo::new(move |_| {
        let (profiles, shown) = (link.profiles.read(), view.read().profile);
        let is_live = profiles.iter().any(|open| open.live && Some(open.id) == shown);
        let others = profiles.iter().filter(|open| Some(open.id) != shown);
        others.map(|open| (open.id, open.name.clone(), is_live || open.live)).collect::<Vec<_>>()
    });
    // A recording that is still growing can only be compared by shares.
    let item = move |(id, name, is_live): (ProfileId, String, bool)| {
        view! {
            <button class="menu-item closes" on:click=move |_| view.write().compare_with(id, is_live)>
                <span class="clip">"With "{name}</span>
            </button>
        }
    };
    view! {
        <Menu icon="compare" label="Compare" class="right compare-menu">
            <p class="menu-title muted">"What is on screen is “after”"</p>
            {move || others.get().into_iter().map(item).collect_view()}
            <Show when=move || others.read().is_empty() && !link.is_shared()>
                <p class="menu-title muted">"Open or record another profile to compare with it."</p>
            </Show>
            <hr />
            <button class="menu-item closes" on:click=move |_| view.write().pin_selection()>
                <span>"Two ranges or threads"</span>
                <small>"Pins what is selected now as “before”. Then select the other."</small>
            </button>
            <Show when=move || { others.read().len() > 1 }>
                <button class="menu-item closes" on:click=move |_| page.dialog.set(Some(Dialog::Runs))>
                    <span>"Several runs…"</span>
                    <small>"Tells changes from the noise between runs."</small>
                </button>
            </Show>
        </Menu>
    }
}

#[component]
pub fn RunsDialog() -> impl IntoView {
    let (page, link) = (expect_context::<Page>(), expect_context::<Link>());
    let (view, profiles) = (page.view.get_untracked(), link.profiles.get_untracked());
    let present = view.filter.compare.clone();
    let guessed = sides::guess(&Vec::from_iter(profiles.iter().map(|open| open.name.as_str())));
    let first_side = |place: usize, id: ProfileId| match &present {
        None => guessed[place],
        Some(present) if view.profile == Some(id) || present.more_after.contains(&id) => {
            Side::After
        }
        Some(present) if present.before.contains(&id) => Side::Before,
        Some(_) => Side::Neither,
    };
    let (mut sides, mut rows) = (Vec::new(), Vec::new());
    for (place, OpenProfile { id, name, .. }) in profiles.into_iter().enumerate() {
        let side = RwSignal::new(first_side(place, id));
        sides.push((id, side));
        let radio = move |own: Side, label: &'static str| {
            view! {
                <label><input type="radio" name=format!("side-{id}") prop:checked=move || side.get() == own on:change=move |_| side.set(own) />{label}</label>
            }
        };
        rows.push(view! {
            <div class="run" role="radiogroup" aria-label=name.clone()>
                <span class="clip" title=name.clone()>{name.clone()}</span>
                {radio(Side::Before, "Before")}{radio(Side::After, "After")}{radio(Side::Neither, "Neither")}
            </div>
        });
    }
    let sides = StoredValue::new(sides);
    let on = move |wanted: Side| -> Vec<ProfileId> {
        sides
            .read_value()
            .iter()
            .filter(|(_, side)| side.get() == wanted)
            .map(|&(id, _)| id)
            .collect()
    };
    let compare = move |event: ev::SubmitEvent| {
        event.prevent_default();
        let (before, mut more_after) = (on(Side::Before), on(Side::After));
        let shown = page.view.read().profile.filter(|shown| more_after.contains(shown));
        let shown = shown.or(more_after.last().copied());
        more_after.retain(|&id| Some(id) != shown);
        let present = page.view.read().filter.compare.clone().unwrap_or_default();
        page.show(shown);
        page.view.write().compare(Comparison {
            before,
            more_after,
            part: None,
            with_faster_slices: false,
            ..present
        });
        page.dialog.set(None);
    };
    view! {
        <Modal title="Compare several runs">
            <form class="runs" on:submit=compare>
                <div class="run-rows">{rows}</div>
                <button class="primary" type="submit" disabled=move || on(Side::Before).is_empty() || on(Side::After).is_empty()>
                    {move || format!("Compare {} before with {} after", on(Side::Before).len(), on(Side::After).len())}
                </button>
            </form>
        </Modal>
    }
}

#[component]
pub fn RecordAgain() -> impl IntoView {
    let link = expect_context::<Link>();
    let command = Memo::new(move |_| {
        let status = link.status.read();
        let launched = status.launched.as_ref().filter(|_| !status.active)?;
        shlex::try_join(launched.command.iter().map(String::as_str)).ok()
    });
    move || {
        let title = format!("Launch {} again, with the same settings", command.get()?);
        Some(view! {
            <button class="quiet" title=title on:click=move |click| link.send_on_click(&click, Command::Again)><Icon name="record" />"Record again"</button>
        })
    }
}
