//! Saving: which part of which profiles, without what, and in which format.

mod page;
mod renamed;
mod sources;
mod view;

use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::Arc;

use flamewatch_engine::counterparts;
use flamewatch_engine::saving::{Redactor, narrowed, on_screen, purged, without_arguments};
use flamewatch_formats::{ExportFormat, ExportOptions, export};
use flamewatch_profile::{Meta, Part, Profile, ThreadId};
use flamewatch_protocol::Roots;
use flamewatch_protocol::control::{OpenProfile, ProfileId};
use flamewatch_protocol::save::{Shared, Sources};
use serde_json::Value;

pub use page::HTML;
use renamed::Renamed;
pub use view::View;

use crate::code::{CodeFinder, Trust};
use crate::failure::Failure;
use crate::files;

pub type Save = flamewatch_protocol::save::Save<View, Value>;

pub const ONLY_WHOLE_COMPARISONS: &str =
    "A page of a comparison needs the whole profiles. It still opens at the current view.";

/// A profile to save.
pub struct Input {
    pub id: ProfileId,
    pub name: String,
    pub whole: Arc<Profile>,
    /// What the selection options left of it, if there were any.
    pub selected: Option<Profile>,
    pub trust: Arc<Trust>,
}

/// All that goes into the file.
pub struct Export {
    pub format: &'static ExportFormat,
    pub options: ExportOptions,
    /// The first is the one that was asked for. Only a page has more: those that it is compared with.
    profiles: Vec<Profile>,
    shared: Shared<View, Value>,
    /// Hot source files that may not be read without consent.
    pub withheld_files: Vec<String>,
}

impl Export {
    /// `inputs` are the profile to save, and then those that the view compares it with.
    pub fn new(mut save: Save, mut inputs: Vec<Input>, code: &CodeFinder) -> Result<Self, Failure> {
        let format = files::format_named(&save.to)?;
        let is_page = format.name == HTML.name;
        if save.source && !is_page {
            return Err(Failure::Usage("Only a page can hold source. Save as html.".into()));
        }
        if !is_page {
            save.view.filter.compare = None;
            inputs.truncate(1);
        }
        if save.only_view && save.view.filter.compare.is_some() {
            return Err(Failure::Usage(ONLY_WHOLE_COMPARISONS.into()));
        }
        let mut saver = Saver::new(&save, &inputs, format);
        let (mut profiles, mut shared) = (Vec::new(), Shared::default());
        let mut withheld_files = Vec::new();
        for input in &inputs {
            let part = saver.part(input);
            if save.source && profiles.is_empty() {
                let whole = part.as_ref().unwrap_or(&input.whole);
                (shared.sources, withheld_files) =
                    sources::of_hot_functions(whole, &input.trust, code)?;
            }
            let (name, profile) = saver.purge(input, part, is_page);
            if is_page {
                let statuses = code.folders.library_statuses(&profile, &input.trust)?;
                shared.libraries.insert(input.id, statuses);
            }
            shared.profiles.push(OpenProfile { id: input.id, name, ..OpenProfile::default() });
            profiles.push(profile);
        }
        if let Some(redactor) = &mut saver.redactor {
            sources::redact(&mut shared.sources, redactor);
        }
        if is_page {
            let renamed = Renamed::between(&inputs, &profiles);
            shared.view = save.view.adapted(&save, &inputs, &profiles, &renamed);
            shared.view.source.take_if(|id| !shared.sources.of_function.contains_key(id));
            shared.tracks = view::own_tracks(&save.tracks, &profiles[0], &renamed);
        }
        let options = ExportOptions {
            by_thread: save.only_view && save.view.roots == Roots::Threads,
            title: shared.profiles[0].name.clone(),
            ..ExportOptions::default()
        };
        Ok(Self { format, options, profiles, shared, withheld_files })
    }

    pub fn profile(&self) -> &Profile {
        &self.profiles[0]
    }

    pub fn name(&self) -> &str {
        &self.shared.profiles[0].name
    }

    pub fn sources(&self) -> &Sources {
        &self.shared.sources
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.format.name != HTML.name {
            return export(self.profile(), self.format, &self.options, out);
        }
        if !self.options.gzip {
            return page::write(&self.shared, &self.profiles, out);
        }
        let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::default());
        page::write(&self.shared, &self.profiles, &mut encoder)?;
        encoder.finish().map(drop)
    }
}

struct Saver<'a> {
    save: &'a Save,
    inputs: &'a [Input],
    redactor: Option<Redactor>,
    keeps_arguments: bool,
}

impl<'a> Saver<'a> {
    fn new(save: &'a Save, inputs: &'a [Input], format: &ExportFormat) -> Self {
        let home = crate::code::user_home();
        let redactor =
            save.redact.then(|| Redactor::new(home.as_ref().and_then(|home| home.to_str())));
        let keeps_arguments = !save.redact && (save.with_arguments || files::is_native(format));
        Self { save, inputs, redactor, keeps_arguments }
    }

    /// `None` if it is the whole.
    fn part(&self, input: &Input) -> Option<Profile> {
        let (save, whole) = (self.save, &*input.whole);
        let is_shown = input.id == self.inputs[0].id;
        let mut part = input.selected.clone();
        if save.only_view && is_shown {
            let facts =
                &mut part.insert(on_screen(whole, &save.view.effective_filter())).meta.facts;
            let (label, value) = Meta::IDLE_SHOWN;
            facts.retain(|(known, _)| known != label);
            facts.extend(save.view.filter.show_idle.then(|| (label.into(), value.into())));
        }
        let ranges =
            if save.only_range { save.view.ranges_of(input, self.inputs) } else { Vec::new() };
        if save.without_threads.is_empty() && ranges.is_empty() {
            return part;
        }
        let mut hidden = Vec::from_iter(save.without_threads.iter().map(|&id| ThreadId(id)));
        if !is_shown {
            hidden = counterparts(&hidden, &self.inputs[0].whole, whole);
        }
        let hidden: HashSet<ThreadId> = hidden.into_iter().collect();
        // Per-CPU threads repeat the others' samples.
        let keeps = |id: ThreadId| {
            save.without_threads.is_empty() || !(hidden.contains(&id) || whole[id].per_cpu)
        };
        Some(narrowed(part.as_ref().unwrap_or(whole), keeps, &ranges))
    }

    /// The name and the profile, as they are saved.
    fn purge(&mut self, input: &Input, part: Option<Profile>, is_page: bool) -> (String, Profile) {
        let shared = |profile: &Profile| match self.keeps_arguments {
            true => profile.clone(),
            false => without_arguments(profile),
        };
        if part.is_none() && self.redactor.is_none() {
            return (input.name.clone(), shared(&input.whole));
        }
        let part = part.as_ref().unwrap_or(&input.whole);
        let (mut profile, absent) = purged(&input.whole, &shared(part), self.redactor.as_mut());
        let name = match &mut self.redactor {
            _ if absent.is_named_in(&input.name) => "profile".into(),
            Some(redactor) => redactor.code(&input.name),
            None => input.name.clone(),
        };
        // Only a page's view needs the emptied rows, for the ids of the others.
        if !is_page {
            let meta = profile.meta.clone();
            profile = Profile { meta, ..profile.extract(&Part::default()) };
        }
        (name, profile)
    }
}

pub fn describe_losses(losses: &[String]) -> String {
    match losses {
        [] => "Holds everything.".into(),
        [only] => format!("Cannot hold {only}."),
        [first @ .., last] => format!("Cannot hold {} or {last}.", first.join(", ")),
    }
}
