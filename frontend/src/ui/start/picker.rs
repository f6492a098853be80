//! The list of running processes.

use flamewatch_protocol::control::RunningProcess;
use leptos::ev;
use leptos::prelude::*;
use leptos::task::spawn_local;

use crate::start_form::Target;
use crate::ui::browser;
use crate::ui::link::{Link, LinkState};
use crate::ui::state::Page;
use crate::ui::widgets::Icon;

const REFRESH_MS: u64 = 2000;
/// The search reaches the rest.
const SHOWN: usize = 200;

#[component]
pub fn ProcessPicker(start: Callback<()>) -> impl IntoView {
    let (form, link) = (expect_context::<Page>().form, expect_context::<Link>());
    let (processes, search) =
        (RwSignal::new(None::<Vec<RunningProcess>>), RwSignal::new(String::new()));
    // Rows must not move away from under the pointer.
    let is_pointed_at = StoredValue::new(false);
    let refresh = move || {
        spawn_local(async move {
            let Ok(mut fresh) = link.get::<Vec<RunningProcess>>("/api/processes").await else {
                return;
            };
            fresh.sort_by_key(|p| {
                (p.refusal.is_some(), -(p.cpu_percent.round() as i64), std::cmp::Reverse(p.pid))
            });
            processes.try_update(|shown| {
                if let Some(shown) = shown.as_ref().filter(|_| is_pointed_at.get_value()) {
                    fresh.sort_by_cached_key(|p| {
                        shown.iter().position(|old| old.pid == p.pid).unwrap_or(usize::MAX)
                    });
                }
                *shown = Some(fresh);
            });
        });
    };
    refresh();
    browser::every(REFRESH_MS, move || {
        if link.state.get_untracked() == LinkState::Online && !document().hidden() {
            refresh();
        }
    });
    let matching = Memo::new(move |_| {
        let search = search.read().trim().to_lowercase();
        let matches = |p: &&RunningProcess| {
            format!("{} {} {} {}", p.pid, p.name, p.command, p.user)
                .to_lowercase()
                .contains(&search)
        };
        processes.read().iter().flatten().filter(matches).take(SHOWN).cloned().collect::<Vec<_>>()
    });
    let picked = Memo::new(move |_| match form.read().target {
        Target::Process { pid, .. } => Some(pid),
        _ => None,
    });
    let pick = move |pid: u32, name: &str| {
        form.write().target = Target::Process { pid, name: name.into() }
    };
    // Only a process that is in the list can stay picked.
    let on_search = move |text: String| {
        let target = if text.trim().is_empty() { Target::Command } else { Target::Searching };
        search.set(text);
        if !matching.read().iter().any(|p| Some(p.pid) == picked.get()) {
            form.write().target = target;
        }
    };
    Effect::new(move || {
        let (processes, target) = (processes.read(), form.read_untracked().target.clone());
        if let (Some(processes), Target::Process { pid, name }) = (&*processes, target)
            && !processes.iter().any(|p| p.pid == pid)
        {
            form.write().target = Target::Exited(name);
        }
    });
    // The search does not outlast the start page.
    if matches!(form.read_untracked().target, Target::Searching | Target::Exited(_)) {
        form.write().target = Target::Command;
    }
    let on_key = move |event: ev::KeyboardEvent| {
        let mut choices: Vec<RunningProcess> =
            matching.get().into_iter().filter(|p| p.refusal.is_none()).collect();
        match event.key().as_str() {
            "ArrowDown" => {}
            "ArrowUp" => choices.reverse(),
            "Enter" => {}
            _ => return,
        }
        // Enter would submit the form, and so run a command that was left there.
        event.prevent_default();
        if event.key() == "Enter" && picked.get().is_some() {
            return start.run(());
        }
        let next =
            choices.iter().position(|p| Some(p.pid) == picked.get()).map_or(0, |place| place + 1);
        if let Some(process) = choices.get(next) {
            pick(process.pid, &process.name);
            let row = document().get_element_by_id(&format!("process-{}", process.pid));
            if let Some((row, list)) =
                row.and_then(|row| Some((row.clone(), row.parent_element()?)))
            {
                let place = row.get_bounding_client_rect();
                let top = place.top() - list.get_bounding_client_rect().top()
                    + f64::from(list.scroll_top());
                browser::scroll_into_view(&list, top..top + place.height());
            }
        }
    };
    let row = move |RunningProcess { pid, name, command, user, refusal, .. }| {
        let (can_record, picked_name) = (refusal.is_none(), name.clone());
        let cpu = move || {
            matching.read().iter().find(|p| p.pid == pid).map(|p| format!("{:.0}%", p.cpu_percent))
        };
        let detail = refusal.unwrap_or(command);
        view! {
            <div class="process-row" role="option" id=format!("process-{pid}") aria-disabled=(!can_record).to_string()
                aria-selected=move || (picked.get() == Some(pid)).to_string()
                on:click=move |_| if can_record { pick(pid, &picked_name) }
                on:dblclick=move |_| if can_record { start.run(()) }
            >
                <b class="clip">{name}</b>
                <span class="clip muted" title=detail.clone()>{detail.clone()}</span>
                <span class="clip muted">{user}</span>
                <span class="number muted">{pid}</span>
                <span class="number">{cpu}</span>
            </div>
        }
    };
    view! {
        <section on:keydown=on_key>
            <div class="section-title">
                <h2>"Record a running process"</h2>
                <label class="search">
                    <Icon name="search" />
                    <input type="search" placeholder="Name, pid or user" aria-label="Search processes" on:input:target=move |event| on_search(event.target().value()) />
                </label>
            </div>
            <div class="process-row heading" aria-hidden="true">
                <span>"Name"</span><span>"Command line"</span><span>"User"</span><span class="number">"PID"</span><span class="number">"CPU"</span>
            </div>
            <div class="processes" role="listbox" aria-label="Running processes" tabindex="0"
                aria-activedescendant=move || picked.get().map(|pid| format!("process-{pid}"))
                on:pointerenter=move |_| is_pointed_at.set_value(true)
                on:pointerleave=move |_| _ = is_pointed_at.try_set_value(false)
            >
                <For each=move || matching.get() key=|p| (p.pid, p.name.clone(), p.refusal.is_some()) children=row />
                <Show when=move || matching.read().is_empty()>
                    <p class="muted">{move || if processes.read().is_some() { "No process matches." } else { "Looking for processes…" }}</p>
                </Show>
            </div>
        </section>
    }
}
