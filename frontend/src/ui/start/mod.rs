//! The start page: open a file, pick a process, or launch a command.

mod picker;
mod recent;

use flamewatch_protocol::control::{Command, Limit, Start};
use leptos::ev;
use leptos::prelude::*;
use leptos::task::spawn_local;

use super::browser;
use super::link::Link;
use super::state::Page;
use super::uploads::Uploads;
use super::widgets::Icon;
use crate::start_form::StartForm;
use picker::ProcessPicker;
use recent::RecentProfiles;

#[component]
pub fn StartPage() -> impl IntoView {
    let (page, link, uploads) =
        (expect_context::<Page>(), expect_context::<Link>(), expect_context::<Uploads>());
    let form = page.form;
    let obstacle = Memo::new(move |_| match () {
        () if link.status.read().active => {
            Some("A recording is running. Stop it to start another.")
        }
        () if link.capabilities.read().sampler.is_none() => {
            Some("This machine allows no recording.")
        }
        () => None,
    });
    let send = move |request: Result<Start, String>| match request {
        Ok(start) => link.send(&Command::Start(start)),
        Err(error) => link.report(error),
    };
    let features = move || link.capabilities.get().features;
    let start = Callback::new(move |()| send(form.read().request(&features())));
    let try_it =
        move |_| send(form.read().settings(&features()).map(|start| Start { demo: true, ..start }));
    let target = move || match (obstacle.get(), &*form.read()) {
        (Some(obstacle), _) => obstacle.to_owned(),
        (_, StartForm { picked: Some((pid, name)), .. }) => {
            format!("Attaches to {name}, pid {pid}. Stopping leaves it running.")
        }
        (_, form) if form.has_target() => {
            "Launches the command, and records it and its children.".into()
        }
        _ => "Pick a process or type a command.".into(),
    };
    let submit = move |event: ev::SubmitEvent| {
        event.prevent_default();
        start.run(());
    };
    view! {
        <main class="start">
            <div class="start-column">
                <div class="hero">
                    <div>
                        <h1>"See where the time goes, while it goes."</h1>
                        <p class="muted">"Record a program and watch its flame graph grow, or read a profile from another tool."</p>
                    </div>
                    <button class="large" title="Record a small built-in program" disabled=move || obstacle.get().is_some() on:click=try_it>
                        <Icon name="play" />"Try it"
                    </button>
                </div>
                <Limits severe=true />
                <button class="drop-zone" on:click=move |_| uploads.choose_files()>
                    <Icon name="upload" />
                    <span>
                        <b>"Drop a profile anywhere, or choose a file"</b>
                        <Formats />
                    </span>
                </button>
                <RecentProfiles />
                <form class="card" on:submit=submit>
                    <div class="choices">
                        <ProcessPicker start />
                        <section>
                            <h2>"Launch a command"</h2>
                            <Field label="Command" hint="./server --port 8080 'a quoted word'" get=|form| &form.command
                                set=|form, text| (form.command, form.picked) = (text, None) />
                            <Field label="Folder" hint="Where flamewatch was started" get=|form| &form.folder set=|form, text| form.folder = text />
                            <Field label="Variables" hint="NAME=value OTHER='two words'" get=|form| &form.variables set=|form, text| form.variables = text />
                        </section>
                    </div>
                    <Settings />
                    <div class="start-bar">
                        <span class="muted clip">{target}</span>
                        <button class="primary large" type="submit" disabled=move || obstacle.get().is_some() || !form.read().has_target()>
                            <Icon name="record" />"Start"
                        </button>
                    </div>
                </form>
            </div>
        </main>
    }
}

#[component]
fn Field(
    label: &'static str,
    hint: &'static str,
    get: fn(&StartForm) -> &String,
    set: fn(&mut StartForm, String),
) -> impl IntoView {
    let form = expect_context::<Page>().form;
    view! {
        <label class="field">
            <span>{label}</span>
            <input type="text" spellcheck="false" autocomplete="off" placeholder=hint
                prop:value=move || get(&form.read()).clone()
                on:input:target=move |event| set(&mut form.write(), event.target().value())
            />
        </label>
    }
}

#[component]
fn Settings() -> impl IntoView {
    let (form, link) = (expect_context::<Page>().form, expect_context::<Link>());
    let feature = move |name: String| {
        let name = StoredValue::new(name);
        let toggle = move |_| {
            let off = &mut form.write().features_off;
            if off.extract_if(.., |other| *other == name.get_value()).count() == 0 {
                off.push(name.get_value());
            }
        };
        view! {
            <label>
                <input type="checkbox" prop:checked=move || !form.read().features_off.contains(&name.read_value()) on:change=toggle />
                {name.get_value()}
            </label>
        }
    };
    view! {
        <details class="settings">
            <summary><Icon name="right" />"Settings"</summary>
            <div class="settings-fields">
                <Field label="Rate (Hz)" hint="Default" get=|form| &form.rate set=|form, text| form.rate = text />
                <Field label="Keep only the last (samples)" hint="All" get=|form| &form.entries set=|form, text| form.entries = text />
                <Field label="Only threads named" hint="worker, io" get=|form| &form.threads set=|form, text| form.threads = text />
            </div>
            <div class="features" role="group" aria-label="Features">
                {move || link.capabilities.get().features.into_iter().map(feature).collect_view()}
            </div>
            <Limits severe=false />
        </details>
    }
}

/// What the machine does not allow, each with the command that lifts it.
#[component]
fn Limits(severe: bool) -> impl IntoView {
    let link = expect_context::<Link>();
    let check_again = move |_| {
        spawn_local(async move {
            if let Err(failure) = link.check_capabilities().await {
                link.report(failure.to_string());
            }
        });
    };
    let row = move |Limit { cause, command, .. }| {
        let cure = command.map(|command| {
            view! {
                <div class="cure">
                    <code>{command.clone()}</code>
                    <button type="button" on:click=move |_| browser::copy(&command)>"Copy"</button>
                    <button type="button" on:click=check_again>"Check again"</button>
                </div>
            }
        });
        view! { <div class="limit" class:severe=severe><Icon name="warning" /><div><p>{cause}</p>{cure}</div></div> }
    };
    move || {
        link.capabilities
            .get()
            .limits
            .into_iter()
            .filter(|limit| limit.severe == severe)
            .map(row)
            .collect_view()
    }
}

#[component]
fn Formats() -> impl IntoView {
    const NAMED: usize = 11;
    let link = expect_context::<Link>();
    move || {
        let capabilities = link.capabilities.read();
        let (named, others) = capabilities.imports.split_at_checked(NAMED)?;
        let (named, more) = (named.join(" · "), format!("{} more", others.len()));
        Some(view! { <small>{named}" · "<abbr title=others.join("\n")>{more}</abbr></small> })
    }
}
