//! Internal to flamewatch: gives bundled JavaScript functions their original names and places.
//!
//! A mapped function has the original file, line and column, and its bundle for a library.
//! This crate opens no file. A [`Reader`] decides which ones a profile may have read.

mod declaration;
mod files;
mod location;
mod script;
mod text;

use flamewatch_profile::{Builder, Frame, FrameId, Function, FunctionKind, Library, Profile};
use hashbrown::HashMap;

pub use files::Reader;
use files::{Files, MOST_BYTES};
pub use location::local_path;
use script::{Script, Start};

pub struct SourceMaps {
    files: Files,
    /// By location, without a query. An error says what is wrong with the map.
    scripts: HashMap<String, Result<Option<Script>, String>>,
}

/// A frame in the script that ran. It holds no ids, so it can go to another thread.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Generated {
    script: String,
    name: String,
    /// Of the function, counted from 1.
    line: u32,
    column: u32,
    frame_line: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Original {
    script: String,
    name: String,
    file: String,
    line: u32,
    column: u32,
    frame_line: u32,
}

impl SourceMaps {
    pub fn new(reader: Reader) -> Self {
        Self { files: Files::new(reader), scripts: HashMap::new() }
    }

    /// Renames the frames of a finished profile. Ids keep their meaning.
    pub fn apply(&mut self, profile: Profile) -> Profile {
        let frames = (0..profile.frames.len()).map(FrameId::new);
        let (ids, generated): (Vec<_>, Vec<_>) =
            frames.filter_map(|id| Some((id, Generated::of(&profile, id)?))).unzip();
        let pairs = ids.into_iter().zip(self.originals(&generated));
        let mapped: Vec<_> = pairs.filter_map(|(id, original)| Some((id, original?))).collect();
        if mapped.is_empty() && self.troubles().is_empty() {
            return profile;
        }
        let mut builder = Builder::resume(profile);
        for (id, original) in mapped {
            let frame = original.frame(&mut builder, id);
            builder.rename_frame(id, frame);
        }
        self.warn(&mut builder);
        builder.snapshot()
    }

    /// The first call for a script reads its map, which can take a second.
    ///
    /// All are checked before any is named, since a few fit the map of another build by chance.
    pub fn originals(&mut self, all: &[Generated]) -> Vec<Option<Original>> {
        let check = |it: &Generated| self.script(&it.script)?.0.check(it);
        let starts: Vec<_> = all.iter().map(check).collect();
        let original = |(generated, start): (&Generated, Option<Start>)| {
            let (script, files) = self.script(&generated.script)?;
            script.original(generated, start.filter(|_| !script.is_another_build())?, files)
        };
        all.iter().zip(starts).map(original).collect()
    }

    /// The text of an original file, if the script's map holds it.
    pub fn embedded_source(&mut self, script: &str, file: &str) -> Option<&str> {
        self.script(script)?.0.embedded_source(file)
    }

    /// Says which maps were found and could not be used.
    pub fn warn(&self, builder: &mut Builder) {
        const KIND: &str = "bad_source_maps";
        builder.warnings().retain(|warning| warning.kind != KIND);
        let troubles = self.troubles();
        builder.warn(KIND, troubles.len() as u64, || {
            let cure = "Give the folder of the build that was profiled with --source-dir.";
            format!("Functions keep their bundled names. {} {cure}", troubles[0])
        });
    }

    fn troubles(&self) -> Vec<String> {
        let trouble = |(location, script): (&String, &Result<Option<Script>, String>)| match script
        {
            Err(cause) => Some(format!("The source map of {location} cannot be read: {cause}.")),
            Ok(script) => (script.as_ref()?.is_another_build())
                .then(|| format!("What was found for {location} is not the build that ran.")),
        };
        let mut troubles: Vec<String> = self.scripts.iter().filter_map(trouble).collect();
        troubles.sort_unstable();
        let limit = || format!("Only {} MiB of scripts and maps are read.", MOST_BYTES >> 20);
        troubles.extend(self.files.is_at_limit().then(limit));
        troubles
    }

    fn script(&mut self, location: &str) -> Option<(&mut Script, &mut Files)> {
        let location = &*local_path(location);
        let load = || Script::load(location, &mut self.files);
        let script = self.scripts.entry_ref(location).or_insert_with(load).as_mut().ok()?;
        Some((script.as_mut()?, &mut self.files))
    }
}

/// The script in which a function ran, if a source map has renamed it.
pub fn bundle_of<'a>(profile: &'a Profile, function: &Function) -> Option<&'a str> {
    let Library { name, path, .. } = &profile[function.library?];
    // perf calls the file that named generated code its library.
    let is_listing = name.starts_with('[') || name.ends_with(".map") || name.ends_with(".so");
    (function.kind == FunctionKind::JavaScript && !is_listing).then_some(path)
}

impl Generated {
    /// `None` unless the frame is JavaScript with a position, and has not been mapped.
    pub fn of(profile: &Profile, frame: FrameId) -> Option<Self> {
        let function = &profile[profile[frame].function];
        let Function {
            kind: FunctionKind::JavaScript, line: line @ 1.., column: column @ 1.., ..
        } = *function
        else {
            return None;
        };
        let (script, name) = (&profile[function.file], &profile[function.name]);
        let is_own = !script.is_empty() && !script.starts_with("node:");
        (is_own && bundle_of(profile, function).is_none()).then(|| {
            let (script, name, frame_line) = (script.into(), name.into(), profile[frame].line);
            Self { script, name, line, column, frame_line }
        })
    }
}

impl Original {
    /// What the frame `id` becomes.
    pub fn frame(&self, builder: &mut Builder, id: FrameId) -> Frame {
        let function = Function {
            name: builder.string(&self.name),
            file: builder.string(&self.file),
            library: Some(builder.library(Library::at(&local_path(&self.script)))),
            line: self.line,
            column: self.column,
            kind: FunctionKind::JavaScript,
            unnamed: false,
        };
        let function = builder.function(function);
        Frame { function, line: self.frame_line, ..builder.profile()[id] }
    }
}
