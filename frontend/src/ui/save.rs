//! The Save menu: what to save, what to leave out, and in which format.

use flamewatch_protocol::control::{Export, ProfileId};
use flamewatch_protocol::save::Preview;
use flamewatch_protocol::{Filter, Summary};
use leptos::prelude::*;
use leptos::task::spawn_local;

use super::browser;
use super::link::{Link, LiveQuery, shared};
use super::state::Page;
use super::widgets::{Icon, Menu};
use crate::format;
use crate::tracks::{self, Layout, Preference, Preferences};
use crate::view::View;

type Save = flamewatch_protocol::save::Save<View, Preference>;

/// The menu's choices. They last as long as the page, so that none lapses between two saves.
#[derive(Clone, Copy, Default)]
pub struct Saving {
    only_view: RwSignal<bool>,
    without_hidden: RwSignal<bool>,
    only_range: RwSignal<bool>,
    redact: RwSignal<bool>,
    with_arguments: RwSignal<bool>,
    source: RwSignal<bool>,
    running: RwSignal<u32>,
    timeline: RwSignal<Option<ShownTracks>>,
}

#[derive(Clone, Copy)]
struct ShownTracks {
    summary: LiveQuery<Summary>,
    layout: Memo<Layout>,
    preferences: RwSignal<Preferences>,
}

/// How the tracks start where none are remembered, which in a shared page is as they were saved.
pub fn first_preferences() -> Preferences {
    shared::contents().map(|contents| contents.tracks.clone()).unwrap_or_default()
}

/// Tells the menu which tracks are hidden, until the calling component goes.
pub fn follow_tracks(
    summary: LiveQuery<Summary>,
    layout: Memo<Layout>,
    preferences: RwSignal<Preferences>,
) {
    let timeline = expect_context::<Saving>().timeline;
    timeline.set(Some(ShownTracks { summary, layout, preferences }));
    // The next profile's timeline may be made before this one goes.
    on_cleanup(move || timeline.update(|shown| _ = shown.take_if(|shown| shown.layout == layout)));
}

impl Saving {
    /// As a `.flamewatch` file, whatever the menu's choices are.
    pub fn save_whole(self, link: Link, profile: ProfileId) {
        self.download(link, profile, Save { to: "flamewatch".into(), ..Save::default() });
    }

    fn download(self, link: Link, profile: ProfileId, request: Save) {
        *self.running.write() += 1;
        spawn_local(async move {
            match link.download(&format!("/api/profiles/{profile}/export"), &request).await {
                Ok((name, file)) => browser::save_file(&name, &file),
                Err(failure) => link.report(format!("Nothing was saved. {failure}")),
            }
            *self.running.write() -= 1;
        });
    }

    fn hidden_threads(self) -> Vec<u32> {
        let hidden =
            self.timeline.get().and_then(|ShownTracks { summary, layout, preferences }| {
                let (layout, preferences) = (layout.try_read()?, preferences.try_read()?);
                Some(tracks::hidden_threads(&*summary.get()?, &layout, &preferences))
            });
        hidden.unwrap_or_default()
    }

    fn request(self, to: String, view: View) -> Save {
        let tracks = self.timeline.get().and_then(|shown| shown.preferences.try_get());
        Save {
            source: self.source.get() && to == "html",
            to,
            tracks: tracks.unwrap_or_default(),
            only_view: self.only_view.get(),
            only_range: self.only_range.get() && view.effective_filter().range.is_some(),
            without_threads: if self.without_hidden.get() {
                self.hidden_threads()
            } else {
                Vec::new()
            },
            redact: self.redact.get(),
            with_arguments: self.with_arguments.get() && !self.redact.get(),
            view,
        }
    }
}

#[component]
pub fn SaveMenu(profile: ProfileId) -> impl IntoView {
    let (link, saving) = (expect_context::<Link>(), expect_context::<Saving>());
    if link.is_shared() {
        let save = move |_| {
            let name = link
                .profiles
                .read()
                .iter()
                .find(|open| open.id == profile)
                .map(|open| open.name.clone());
            if let Some((name, file)) = name.zip(shared::file(profile)) {
                browser::save_file(
                    &format!("{}.flamewatch", name.trim_end_matches(".flamewatch")),
                    &file,
                );
            }
        };
        let title = "Save the profile as a .flamewatch file, which flamewatch opens and converts";
        return view! { <button class="quiet" title=title on:click=save><Icon name="save" />"Save"</button> }.into_any();
    }
    let label = Signal::derive(move || {
        if saving.running.get() == 0 { "Save" } else { "Saving…" }.to_owned()
    });
    view! { <Menu icon="save" label class="right save"><Choices profile /></Menu> }.into_any()
}

#[component]
fn Choices(profile: ProfileId) -> impl IntoView {
    let (page, link, saving) =
        (expect_context::<Page>(), expect_context::<Link>(), expect_context::<Saving>());
    let preview = RwSignal::new(None::<Preview>);
    let asked = Memo::new(move |_| saving.request("html".into(), page.view.get()));
    Effect::new(move || {
        let request = asked.get();
        spawn_local(async move {
            match link.post(&format!("/api/profiles/{profile}/export/preview"), &request).await {
                Ok(answer) if asked.try_get_untracked() == Some(request) => {
                    preview.set(Some(answer))
                }
                Ok(_) => {}
                Err(failure) => link.report(failure.to_string()),
            }
        });
    });
    let item = move |Export { name, label, note }| {
        let save = move |_| {
            saving.download(link, profile, saving.request(name.clone(), page.view.get()));
        };
        // Not an anchor, whose "Save link as" would go round the choices.
        view! { <button class="menu-item closes" role="link" on:click=save><span>{label}</span><small>{note}</small></button> }
    };
    let formats = Memo::new(move |_| preview.get().unwrap_or_default().formats);
    let filter = Memo::new(move |_| page.view.read().effective_filter());
    let hidden = Memo::new(move |_| saving.hidden_threads().len());
    let hidden_note = move || match hidden.get() {
        0 => "No track is hidden.".into(),
        count => format!("{} with no track on screen.", format::counted(count as f64, "threads")),
    };
    let range_note = move || match &filter.read().range {
        Some(range) => format!("Keeps {}.", format::duration(crate::axis::length(range) as f64)),
        None => "No range is selected.".into(),
    };
    let scope = move |only_view: bool, label: &'static str, note: Signal<String>| {
        view! {
            <label>
                <input type="radio" name="scope" prop:checked=move || saving.only_view.get() == only_view on:change=move |_| saving.only_view.set(only_view) />
                <span>{label}</span><small>{note}</small>
            </label>
        }
    };
    let source_note = move || source_note(preview.get().filter(|_| saving.source.get()));
    view! {
        <div class="save-choices">
            <fieldset>
                <legend>"What to save"</legend>
                {scope(false, "Whole profile", String::new().into())}
                {scope(true, "Current view", Signal::derive(move || view_note(&filter.read())))}
            </fieldset>
            <fieldset>
                <legend>"Leave out"</legend>
                {choice("Hidden threads", Signal::derive(hidden_note), saving.without_hidden, Signal::derive(move || hidden.get() > 0))}
                {choice("Time outside the range", Signal::derive(range_note), saving.only_range, Signal::derive(move || filter.read().range.is_some()))}
                {choice("Private text", "Home paths, command lines, URLs and marker arguments.".to_owned().into(), saving.redact, true.into())}
            </fieldset>
            <fieldset>
                <legend>"Add"</legend>
                {choice("Arguments and host name", "Otherwise only a flamewatch profile has them.".to_owned().into(), saving.with_arguments, Signal::derive(move || !saving.redact.get()))}
                {choice("Source of the hot functions", Signal::derive(source_note), saving.source, true.into())}
            </fieldset>
        </div>
        <div class="save-formats">
            {move || formats.get().into_iter().map(item).collect_view()}
        </div>
    }
}

fn choice(
    label: &'static str,
    note: Signal<String>,
    is_on: RwSignal<bool>,
    applies: Signal<bool>,
) -> impl IntoView {
    view! {
        <label>
            <input type="checkbox" disabled=move || !applies.get() prop:checked=move || is_on.get() && applies.get()
                on:change:target=move |event| is_on.set(event.target().checked())
            />
            <span>{label}</span><small>{note}</small>
        </label>
    }
}

fn view_note(filter: &Filter) -> String {
    let parts = [
        (!filter.threads.is_empty(), "threads"),
        (filter.range.is_some(), "range"),
        (!filter.metric.is_empty(), "metric"),
        (!filter.tags.is_empty(), "tags"),
        (!filter.hidden_categories.is_empty(), "categories"),
        (!filter.search.is_empty(), "search"),
        (!filter.transforms.is_empty(), "transforms"),
    ];
    match &parts.iter().filter(|(is_set, _)| *is_set).map(|(_, name)| *name).collect::<Vec<_>>()[..]
    {
        [] => "Only the samples that the panels count.".into(),
        parts => format!("Only what is on screen, by its {}.", parts.join(", ")),
    }
}

fn source_note(preview: Option<Preview>) -> String {
    let Some(Preview { source_files, withheld_files, .. }) = preview else {
        return "Whole files, in an HTML page only.".into();
    };
    let names = |paths: &[String]| {
        let mut names: Vec<&str> =
            paths.iter().filter_map(|path| path.rsplit('/').next()).collect();
        if names.len() > 5 {
            names.splice(4.., ["…"]);
        }
        format!("{}: {}", format::counted(paths.len() as f64, "files"), names.join(", "))
    };
    let added = if source_files.is_empty() {
        "Adds no file.".into()
    } else {
        format!("Adds {}.", names(&source_files))
    };
    match withheld_files.is_empty() {
        true => added,
        false => format!(
            "{added} Not read until you agree in the source pane, {}.",
            names(&withheld_files)
        ),
    }
}
