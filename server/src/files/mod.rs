//! Profiles from and to files. `-` is standard input or output.

mod destination;
pub mod kept_recordings;
pub mod output_file;
mod recognise;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub use flamewatch_formats::is_experiment;
use flamewatch_formats::{ExportFormat, ImportError, Imported, Input, UnreadPages, import_lazily};
use flamewatch_profile::Profile;

pub use destination::Destination;

use crate::allocator;
use crate::code::Folders;
use crate::code::debuginfod::{CLIENT, libraries_without_lines};
use crate::failure::Failure;
use crate::save::HTML;
use crate::terminal::{debug_files, progress};

pub const NATIVE_FORMAT: &str = "flamewatch";

pub fn is_native(format: &ExportFormat) -> bool {
    format.name == NATIVE_FORMAT
}

pub fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// What to call an open file.
pub fn short_name(path: &Path) -> String {
    match path.file_name() {
        _ if is_standard_stream(path) => "standard input".into(),
        name => name.unwrap_or(path.as_os_str()).to_string_lossy().into(),
    }
}

/// What to call one of several open files: the shortest end of its path that no other has.
pub fn distinct_name(path: &Path, all: &[PathBuf]) -> String {
    let parts: Vec<_> = path.iter().collect();
    let mut ends = (0..parts.len()).rev().map(|first| PathBuf::from_iter(&parts[first..]));
    match ends.find(|end| !all.iter().any(|other| other != path && other.ends_with(end))) {
        Some(end) if end.iter().count() > 1 => end.to_string_lossy().into(),
        _ => short_name(path),
    }
}

/// The user's, under `sudo` too.
pub fn home_folder() -> Option<PathBuf> {
    #[cfg(target_os = "linux")]
    if let Some(user) = crate::user::sudo::invoker() {
        return user.home();
    }
    std::env::home_dir()
}

/// Letters, digits and a few marks: safe in a path, a header and a shell.
pub fn plain_name(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || "._-+".contains(c) { c } else { '_' };
    let name: String = name.chars().map(plain).take(100).collect();
    let name = name.trim_matches(['.', '-', '_']);
    if name.is_empty() { "profile" } else { name }.into()
}

pub struct NamedProfile {
    pub name: String,
    pub profile: Profile,
}

/// An archive's profiles are merged.
pub fn load(path: &Path, folders: &Folders) -> Result<Profile, Failure> {
    read_path(path, folders).map(Imported::merge)
}

/// A saved file whose long runs of samples are only read once they are needed. `None` for any other
/// file, and for one with a fault that [`load`] should tell of.
pub fn load_lazily(
    path: &Path,
    folders: &Folders,
) -> Result<Option<(Profile, UnreadPages)>, Failure> {
    let is_plain = !is_standard_stream(path) && !folders.debuginfod && path.is_file();
    let Some(file) = is_plain.then(|| File::open(path).ok()).flatten() else { return Ok(None) };
    let (activity, watched) = (format!("Reading {}", short_name(path)), file.try_clone().ok());
    let saved = progress::during(&activity, watched.as_ref(), || import_lazily(file));
    let Some((profile, pages)) = saved else { return Ok(None) };
    Ok(Some((folders.with_original_names(folders.name_opened(profile)?), pages)))
}

/// One, or as many as an archive holds.
pub fn load_all(path: &Path, folders: &Folders) -> Result<Vec<NamedProfile>, Failure> {
    read_path(path, folders).map(|all| named(&short_name(path), all))
}

/// As [`load`], for a file that is open already.
pub fn import(name: &str, file: File, folders: &Folders) -> Result<Profile, Failure> {
    read(name, Input::File(file), folders).map(Imported::merge)
}

/// As [`load_all`], for an upload.
pub fn import_all(
    name: &str,
    input: impl Read,
    folders: &Folders,
) -> Result<Vec<NamedProfile>, Failure> {
    read(name, Input::Stream(Box::new(input)), folders).map(|all| named(name, all))
}

/// With `--debuginfod`, it waits for the debug files.
fn read_path(path: &Path, folders: &Folders) -> Result<Vec<Imported>, Failure> {
    if !folders.debuginfod {
        return read_once(path, folders);
    }
    CLIENT.check_servers()?;
    let mut all = read_once(path, folders)?;
    loop {
        let lacking: Vec<_> =
            all.iter().flat_map(|it| libraries_without_lines(&it.profile)).collect();
        let has_news = debug_files::fetch(&lacking, folders, || false);
        // These formats are unwound as they are read, so a fetched binary can bring more to light.
        if has_news && all.iter().any(|it| it.is_named) && (path.is_file() || path.is_dir()) {
            all = read_once(path, folders)?;
            continue;
        }
        let with_names = |it: Imported| {
            Ok(Imported { profile: folders.name_libraries(it.profile, &lacking)?, ..it })
        };
        return all.into_iter().map(with_names).collect();
    }
}

fn read_once(path: &Path, folders: &Folders) -> Result<Vec<Imported>, Failure> {
    let activity = format!("Reading {}", short_name(path));
    let read =
        |name: &str, input, file| progress::during(&activity, file, || read(name, input, folders));
    if is_standard_stream(path) {
        return read(&short_name(path), Input::Stream(Box::new(io::stdin())), None);
    }
    let name = path.to_string_lossy();
    if is_experiment(path) {
        return read(&name, Input::Folder(path), None);
    }
    if path.is_dir() {
        if path.join("form.template").is_file() {
            return Err(Failure::Input(format!("{name}: {}.", ImportError::instruments_folder())));
        }
        let cure = "Name a file, not a folder, unless it is a gprofng experiment.";
        return Err(Failure::Input(format!(
            "Cannot read {name}: it has no log.xml and map.xml. {cure}"
        )));
    }
    let file = File::open(path).map_err(|error| Failure::io(format!("open {name}"), &error))?;
    // The two handles share a position.
    let watched = file.try_clone().ok();
    read(&name, Input::File(file), watched.as_ref())
}

/// Bare addresses get names where their binaries are found, and JavaScript where its maps are.
fn read(name: &str, input: Input, folders: &Folders) -> Result<Vec<Imported>, Failure> {
    let all = flamewatch_formats::import_all(input, folders);
    allocator::give_back_memory();
    let all = all.map_err(|error| match error {
        ImportError::Read(error) => Failure::io(format!("read {name}"), &error),
        error @ ImportError::Temporary(_) => Failure::System(format!("{name}: {error}.")),
        error => Failure::Input(format!("{name}: {error}.")),
    })?;
    let with_names = |mut imported: Imported| {
        if !imported.is_named {
            imported.profile = folders.name_opened(imported.profile)?;
        }
        Ok(Imported { profile: folders.with_original_names(imported.profile), ..imported })
    };
    all.into_iter().map(with_names).collect()
}

/// A member is called by its path, without the folders that all of them are in.
fn named(whole: &str, all: Vec<Imported>) -> Vec<NamedProfile> {
    let first = all[0].member.clone();
    let mut folders = first.rmatch_indices('/').map(|(end, _)| &first[..=end]);
    let shared = folders.find(|folder| all.iter().all(|it| it.member.starts_with(folder)));
    let shorten = |Imported { member, profile, .. }| {
        let name = if member.is_empty() { whole } else { &member[shared.map_or(0, str::len)..] };
        NamedProfile { name: name.into(), profile }
    };
    all.into_iter().map(shorten).collect()
}

pub fn formats() -> impl Iterator<Item = &'static ExportFormat> {
    [&HTML].into_iter().chain(ExportFormat::ALL)
}

pub fn format_of_file(name: &str) -> Option<&'static ExportFormat> {
    let lower = name.to_ascii_lowercase();
    let is_page = HTML.extensions.iter().any(|end| lower.trim_end_matches(".gz").ends_with(end));
    if is_page { Some(&HTML) } else { ExportFormat::for_file(name) }
}

pub fn format_named(name: &str) -> Result<&'static ExportFormat, Failure> {
    formats().find(|format| format.name == name).ok_or_else(|| {
        Failure::Usage(format!("There is no format {name:?}. Choose from {}.", format_names()))
    })
}

pub fn format_names() -> String {
    formats().map(|format| format.name).collect::<Vec<_>>().join(", ")
}
