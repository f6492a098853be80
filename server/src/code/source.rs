//! Reads a function's source file, if the profile may, and says if it has changed.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flamewatch_profile::FunctionKind;
use flamewatch_protocol::Source;
use flamewatch_protocol::control::SymbolStatus;
use flamewatch_source_maps::{bundle_of, local_path};
use flamewatch_symbols::{Link, open_regular};

use super::debuginfod::CLIENT;
use super::debuginfod::cache::{self, Artifact};
use super::source_paths::Candidate;
use super::{CodeFinder, Subject, as_user};
use crate::failure::Failure;

pub(super) const LARGEST_FILE: u64 = 16 << 20;

/// What is known of the build that was profiled.
#[derive(Default)]
struct Build {
    digest: Option<[u8; 16]>,
    time: Option<SystemTime>,
    is_replaced: bool,
}

struct Text {
    file: Candidate,
    bytes: Vec<u8>,
    modified: Option<SystemTime>,
}

impl Subject<'_> {
    /// Scripts are often named by a URL.
    fn file(&self) -> Cow<'_, str> {
        local_path(&self.profile[self.function.file])
    }

    /// The path as the profile gives it, if it can be one on this machine.
    fn own_path(&self) -> Option<PathBuf> {
        let file = self.file();
        let is_made_up = ["/rustc/", "/rust/deps/"].iter().any(|start| file.starts_with(start));
        Some(PathBuf::from(&*file)).filter(|path| path.is_absolute() && !is_made_up)
    }

    /// The way to the file that a recorded process has at `path`, if that is not the one that we
    /// have there. It lasts as long as the process.
    fn in_container(&self, path: &Path) -> Option<PathBuf> {
        self.trust.recorded?;
        let identity = |path: &Path| path.metadata().ok().map(|it| (it.len(), it.modified().ok()));
        let (profile, ours) = (self.profile, identity(path));
        let is_in = |stack| profile.frames_of(stack).any(|it| profile[it].function == self.id);
        profile.threads.iter().find_map(|thread| {
            let root = PathBuf::from(format!("/proc/{}/root", profile[thread.process].pid?));
            let theirs = root.join(path.strip_prefix("/").ok()?);
            let is_other = Some(identity(&theirs)?) != ours;
            (is_other && thread.samples.stacks().iter().any(is_in)).then_some(theirs)
        })
    }

    fn bundle(&self) -> Option<&str> {
        bundle_of(self.profile, &self.function)
    }

    fn may_read(&self, path: &Path) -> bool {
        self.trust.recorded.is_some() || self.trust.consented.lock().contains(path)
    }

    /// The path must be the one that the user was shown.
    pub fn consent_to(&self, path: &str) -> Result<(), Failure> {
        let wrong = || Failure::Conflict(format!("{path} is not this function's source file."));
        let mut offered = self.own_path().into_iter().chain(self.bundle().map(PathBuf::from));
        let path =
            offered.find(|it| it.is_absolute() && it.as_os_str() == path).ok_or_else(wrong)?;
        self.trust.consented.lock().insert(path);
        *self.trust.source_maps.lock() = None;
        Ok(())
    }
}

impl CodeFinder {
    pub fn source(&self, subject: &Subject) -> Result<Source, Failure> {
        if subject.file().is_empty() {
            let mut reason = String::from("The profile names no source file for this function.");
            if subject.function.kind == FunctionKind::Native && subject.function.library.is_some() {
                reason +=
                    " It needs debug info: build with -g, or use --symbol-dir or --debuginfod.";
            }
            return Ok(Source::Unavailable { reason });
        }
        as_user(|| {
            self.embedded_source(subject).unwrap_or_else(|| match self.find_source(subject) {
                found @ Source::Found { .. } => found,
                other => self
                    .fetched_source(subject)
                    .or_else(|| ask_for_bundle(subject))
                    .unwrap_or(other),
            })
        })
    }

    /// The copy in a source map is the very text that was bundled.
    fn embedded_source(&self, subject: &Subject) -> Option<Source> {
        let (bundle, file) = (subject.bundle()?, subject.file());
        let text = subject.with_maps(&self.folders, |maps| {
            maps.embedded_source(bundle, &file).map(String::from)
        })?;
        let mut copies = self.folders.script_files(bundle, &subject.script_access());
        let modified = copies.find_map(|path| path.metadata().ok()?.modified().ok());
        let file = Candidate { path: file.into_owned().into(), is_release: false };
        let build = Build { time: subject.trust.recorded, ..Build::default() };
        Some(build.show(Text { file, bytes: text.into(), modified }))
    }

    /// From debuginfod's cache, or from a server if the user has asked for this library.
    fn fetched_source(&self, subject: &Subject) -> Option<Source> {
        let (build_id, file) =
            (&subject.profile[subject.function.library?].build_id, subject.file());
        let cached =
            cache::path(build_id, Artifact::Source(&file)).filter(|_| file.starts_with('/'))?;
        if self.fetches_all || CLIENT.was_asked_for(build_id) {
            CLIENT.source(build_id, &file);
        }
        let (bytes, modified) = read(&cached, LARGEST_FILE).ok().filter(|it| !it.0.is_empty())?;
        let file = Candidate { path: file.into_owned().into(), is_release: true };
        Some(self.build_of(subject).show(Text { file, bytes, modified }))
    }

    fn find_source(&self, subject: &Subject) -> Source {
        let file = &*subject.file();
        let mut candidates = self.folders.source_candidates(file);
        match subject.own_path() {
            Some(path) if subject.may_read(&path) => {
                let releases = candidates.iter().take_while(|file| file.is_release).count();
                let path = subject.in_container(&path).unwrap_or(path);
                candidates.insert(releases, Candidate { path, is_release: false });
            }
            // Even whether it exists is not the profile's business.
            Some(_) if candidates.is_empty() => return Source::NeedsConsent { path: file.into() },
            _ => {}
        }
        let build = if candidates.is_empty() { Build::default() } else { self.build_of(subject) };
        let (mut first, mut trouble) = (None, None);
        for file in candidates {
            match read(&file.path, LARGEST_FILE) {
                Ok((bytes, modified)) => {
                    let text = Text { file, bytes, modified };
                    // Only a checksum can tell that a later candidate is better.
                    if build.digest.is_none() || build.warning(&text).is_none() {
                        return build.show(text);
                    }
                    first.get_or_insert(text);
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => {
                    trouble.get_or_insert(format!("Cannot read {}: {error}.", file.path.display()));
                }
            }
        }
        match first {
            Some(text) => build.show(text),
            None => Source::Unavailable { reason: trouble.unwrap_or_else(|| not_found(file)) },
        }
    }

    fn build_of(&self, subject: &Subject) -> Build {
        let recorded = subject.trust.recorded;
        let library = subject.function.library.map(|id| &subject.profile[id]);
        match library.map(|library| self.folders.binary(library, recorded)) {
            Some(Ok(found)) => Build {
                digest: subject.addresses().next().and_then(|address| {
                    self.with_names(&found, |names| names.source_digest(address, &subject.file()))
                }),
                time: found.modified,
                is_replaced: false,
            },
            other => Build {
                digest: None,
                time: recorded,
                is_replaced: recorded.is_none()
                    && matches!(other, Some(Err(SymbolStatus::Mismatch))),
            },
        }
    }
}

impl Build {
    fn warning(&self, text: &Text) -> Option<&'static str> {
        match self.digest {
            Some(digest) => {
                let actual = md5::compute(&text.bytes).0;
                // The GNU assembler writes the bytes in reverse order.
                let is_same = actual == digest || actual.iter().rev().eq(&digest);
                (!is_same).then_some("This file differs from the one that was compiled.")
            }
            None if text.file.is_release => None,
            None if self.is_replaced => Some("The program was rebuilt after it was profiled."),
            None => (self.time.is_some() && text.modified > self.time)
                .then_some("This file was modified after the build or recording."),
        }
    }

    fn show(&self, text: Text) -> Source {
        Source::Found {
            warning: self.warning(&text).map(|cause| format!("{cause} Lines may have moved.")),
            path: text.file.path.to_string_lossy().into(),
            text: encoding_rs::UTF_8.decode(&text.bytes).0.into(),
        }
    }
}

/// An original file may exist only in the map of its bundle.
fn ask_for_bundle(subject: &Subject) -> Option<Source> {
    let bundle = subject.bundle()?;
    let path = Path::new(bundle);
    (path.is_absolute() && !subject.may_read(path))
        .then(|| Source::NeedsConsent { path: bundle.into() })
}

pub(super) fn read(path: &Path, limit: u64) -> io::Result<(Vec<u8>, Option<SystemTime>)> {
    let file = open_regular(path, Link::Follow)?;
    let metadata = file.metadata()?;
    if metadata.len() > limit {
        return Err(io::Error::other(format!("it is larger than {} MiB", limit >> 20)));
    }
    // Files in /proc claim to be empty, and some of them never end.
    let mut bytes = Vec::new();
    file.take(metadata.len()).read_to_end(&mut bytes)?;
    Ok((bytes, metadata.modified().ok()))
}

fn not_found(file: &str) -> String {
    let cure = match file.starts_with("/rustc/") {
        true => "Run `rustup component add rust-src` for the toolchain that built the program.",
        false => "Give its folder with --source-dir.",
    };
    format!("{file} was not found. {cure}")
}
