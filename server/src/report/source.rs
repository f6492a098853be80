//! A function's source, with figures beside its lines.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use flamewatch_profile::{FunctionId, Profile};
use flamewatch_protocol::Source;

use super::excerpt::excerpt;
use crate::code::{CodeFinder, Subject, Trust};
use crate::failure::Failure;
use crate::terminal::document::{Block, Row, quoted};

const SOURCE_EXTENSIONS: &str = "c h cc cpp cxx hh hpp hxx inl ipp tcc m mm cu s asm rs go zig \
    swift d f f90 hs ml py pyx js mjs cjs jsx ts tsx java kt scala cs rb php lua jl pl";

/// Below the working folder. A JVM names a file by its package alone.
const SOURCE_ROOTS: [&str; 5] = ["", "src", "src/main/java", "src/main/kotlin", "src/main/scala"];

/// Headers and the libraries of interpreters, which hold nothing of the user's.
const SYSTEM_FOLDERS: [&str; 4] =
    ["/usr/include", "/usr/lib", "/usr/local/include", "/usr/local/lib"];

/// How much of a function is shown where no line has a weight.
const OPENING_LINES: usize = 8;

/// What a report may read of a profile's code.
pub struct CodeAccess<'a> {
    pub finder: &'a CodeFinder,
    pub trust: &'a Trust,
    /// A terminal cannot ask for consent, so a command run in a project shows that project's source.
    pub working_folder: Option<&'a Path>,
}

pub struct SourceFile {
    /// As the profile gives it.
    pub name: Option<String>,
    /// The line that declares the function, or 0.
    start: usize,
    lines: Vec<String>,
    /// Where it was read, or why not.
    remarks: Vec<String>,
}

impl CodeAccess<'_> {
    pub fn source(&self, profile: &Profile, id: FunctionId) -> Result<SourceFile, Failure> {
        let (subject, name) =
            (Subject::new(profile, self.trust, id.0)?, &profile[profile[id].file]);
        let with_folder = self.folder_of(name).map(|folder| {
            let mut folders = self.finder.folders.clone();
            folders.source_dirs.push(folder);
            CodeFinder::new(folders)
        });
        let (lines, remarks) = match with_folder.as_ref().unwrap_or(self.finder).source(&subject)? {
            Source::Found { path, text, warning } => {
                let below =
                    self.working_folder.and_then(|it| Path::new(&path).strip_prefix(it).ok());
                let path = below.and_then(Path::to_str).unwrap_or(&path);
                let remarks = [quoted(path)].into_iter().chain(warning);
                (text.lines().map(String::from).collect(), remarks.collect())
            }
            Source::NeedsConsent { path } => {
                let cure =
                    "To show it, give that folder or your copy of the project with --source-dir.";
                (Vec::new(), vec![format!("The source is in {}. {cure}", quoted(&path))])
            }
            Source::Unavailable { reason } => (Vec::new(), vec![reason]),
            // Only consent renames a function, and a terminal gives none.
            Source::Renamed { .. } => Default::default(),
        };
        let name = Some(name.into()).filter(|_| !name.is_empty());
        Ok(SourceFile { name, start: profile[id].line as usize, lines, remarks })
    }

    /// The folder that holds the file, if it is one that a terminal reads without consent.
    fn folder_of(&self, file: &str) -> Option<PathBuf> {
        let here = self.working_folder?;
        let system = SYSTEM_FOLDERS.iter().filter(|_| file.starts_with('/')).map(PathBuf::from);
        let mut folders = SOURCE_ROOTS.iter().map(|root| here.join(root)).chain(system);
        folders.find(|folder| is_source_in(folder, file))
    }
}

/// A profile may be hostile and the folder a home, so keys and settings must not pass.
fn is_source_in(folder: &Path, file: &str) -> bool {
    let is_source = |path: &Path| {
        let is_visible = |part: Component| matches!(part, Component::Normal(name) if !name.to_string_lossy().starts_with('.'));
        let extension = path.extension().unwrap_or_default();
        path.strip_prefix(folder).is_ok_and(|below| below.components().all(is_visible))
            && SOURCE_EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known))
    };
    let path = folder.join(file.strip_prefix("file://").unwrap_or(file));
    path.starts_with(folder) && path.canonicalize().is_ok_and(|path| is_source(&path))
}

impl SourceFile {
    pub fn line(&self, number: u32) -> Option<&str> {
        self.lines.get((number as usize).checked_sub(1)?).map(String::as_str)
    }

    /// Each of `weighed` is a line's number, its weight, and a row of figures under `headings`.
    pub fn blocks(
        &self,
        headings: &[&'static str],
        weighed: impl Iterator<Item = (u32, f64, Row)>,
        most: usize,
    ) -> Vec<Block> {
        let (mut weights, mut rows): (Vec<_>, BTreeMap<_, _>) = weighed
            .map(|(line, weight, row)| ((line as usize, weight), (line as usize, row)))
            .unzip();
        let mut blocks = vec![Block::Gap];
        if weights.is_empty() && self.name.is_some() {
            blocks
                .push(Block::Text("The profile has no weights for this function's lines.".into()));
            let end = (self.start + OPENING_LINES).min(self.lines.len() + 1);
            weights.extend((self.start..end).filter(|_| self.start > 0).map(|line| (line, 0.0)));
        }
        blocks.extend(self.remarks.iter().cloned().map(Block::Text));
        let row = |line: usize| {
            let mut row = rows.remove(&line).unwrap_or_default();
            row.figures.resize(headings.len(), String::new());
            row.figures.push(line.to_string());
            Row { subject: self.line(line as u32).unwrap_or_default().into(), ..row }
        };
        let headings = [headings, &["Line", if self.lines.is_empty() { "" } else { "Source" }]];
        if !weights.is_empty() {
            blocks.extend(excerpt(&headings.concat(), weights, 1..self.lines.len() + 1, most, row));
        }
        blocks
    }
}
