//! The start page: open a file, pick a process, or launch a command.

mod picker;
mod recent;
mod settings;

use flamewatch_protocol::control::{Command, Limit, Start};
use leptos::ev;
use leptos::prelude::*;
use leptos::task::spawn_local;

use super::browser;
use super::link::Link;
use super::output::RunningPrograms;
use super::state::Page;
use super::uploads::Uploads;
use super::widgets::Icon;
use crate::start_form::{StartForm, Target};
use picker::ProcessPicker;
use recent::RecentProfiles;
use settings::Settings;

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
        Ok(start) => link.send(&Command::Start(start.into())),
        Err(error) => link.report(error),
    };
    let features = move || link.capabilities.get().features;
    let start = Callback::new(move |()| send(form.read().request(&features())));
    let try_it =
        move |_| send(form.read().settings(&features()).map(|start| Start { demo: true, ..start }));
    let outlook = move || obstacle.get().map_or_else(|| form.read().outlook(), String::from);
    let choose_command = move || form.write().target = Target::Command;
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
                <RunningPrograms />
                <RecentProfiles />
                <form class="card" on:submit=submit>
                    <div class="choices">
                        <ProcessPicker start />
                        <section on:input=move |_| choose_command() on:click=move |_| choose_command()
                            on:keydown=move |event| if event.key() == "Enter" { choose_command() }
                        >
                            <h2>"Launch a command"</h2>
                            <Field label="Command" hint="./server --port 8080" get=|form| &form.command set=|form, text| form.command = text />
                            <Field label="Folder" hint="Where flamewatch was started" get=|form| &form.folder set=|form, text| form.folder = text />
                            <Field label="Variables" hint="NAME=value OTHER='two words'" get=|form| &form.variables set=|form, text| form.variables = text />
                        </section>
                    </div>
                    <Settings />
                    <div class="start-bar">
                        <span class="muted clip">{outlook}</span>
                        <label title="Also record who allocates, leaks and touches memory. Of a running process, only who touches it.">
                            <input type="checkbox" prop:checked=move || form.read().memory
                                on:change:target=move |event| form.write().memory = event.target().checked()
                            />
                            "Record memory"
                        </label>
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
