//! Zip and tar archives, which open as several profiles.
//!
//! No member is ever written under its own name: a name is only a label. An archive that cannot be
//! read in place is copied whole into one temporary file, which has no name either.

mod folder;
pub(crate) mod tar;
pub(crate) mod zip;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;

use flamewatch_profile::Warning;

pub(crate) use self::folder::Folder;
use crate::build::cut_off::warn_of_cut;
use crate::build::names;
use crate::error::{ImportError, Result};
use crate::import::{Context, Imported};
use crate::input::{Budget, Content};
use crate::limits;
use crate::read::gprofng;

/// Build servers zip whatever they are given, such as a tar.
const MAX_DEPTH: u8 = 2;

pub(crate) type Open = fn(File, &Budget) -> Result<Box<dyn Members + '_>>;

/// Files that can be read in any order.
pub(crate) trait Members {
    fn listing(&self) -> &Listing;

    /// Takes an index from the listing.
    fn open(&mut self, index: usize) -> Result<Box<dyn Read + '_>>;
}

#[derive(Default)]
pub(crate) struct Listing {
    /// With `/` between the parts. Of two with one path the later wins, as it would on a disk.
    pub paths: BTreeMap<String, usize>,
    is_cut_off: bool,
    seen: usize,
}

impl Listing {
    /// Leaves out folders, and what desktops and version control put beside files.
    fn add(&mut self, path: &str, index: usize) -> Result<()> {
        self.seen += 1;
        limits::MEMBERS.check(self.seen)?;
        let parts =
            Vec::from_iter(path.split(['/', '\\']).filter(|part| !["", "."].contains(part)));
        let is_junk = |part: &&str| {
            part.starts_with("._")
                || ["__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini", ".git"].contains(part)
        };
        if !path.ends_with(['/', '\\']) && !parts.iter().any(is_junk) {
            self.paths.insert(parts.join("/"), index);
        }
        Ok(())
    }

    /// Those in a folder, or below it, without the folder's path. `folder` is empty or ends in `/`.
    pub fn under<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = (&'a str, usize)> {
        let later = self.paths.range(folder.to_owned()..);
        later.map_while(move |(path, &index)| Some((path.strip_prefix(folder)?, index)))
    }
}

/// In order of their paths.
pub(crate) fn read(open: Open, content: Content, context: Context) -> Result<Vec<Imported>> {
    if context.archive_depth == MAX_DEPTH {
        let cure = "Unpack it, and open the profile inside";
        return Err(ImportError::Unsupported { label: "an archive inside two others", cure });
    }
    let context = Context { archive_depth: context.archive_depth + 1, ..context };
    let mut members = open(content.into_file()?, context.budget)?;
    let (mut all, mut failures) = (Vec::new(), Vec::new());
    for (path, index) in candidates(members.listing()) {
        let outcome = match index {
            Some(index) => members.open(index).and_then(|member| context.read(member, None)),
            None => gprofng::read(&mut *members, &path, context.code)
                .map(|profile| vec![Imported { member: String::new(), profile, is_named: true }]),
        };
        context.budget.check()?;
        match outcome {
            Ok(found) => {
                all.extend(found.into_iter().map(|Imported { member, profile, is_named }| {
                    Imported {
                        is_named,
                        member: format!("{path}/{member}").trim_end_matches('/').into(),
                        profile,
                    }
                }))
            }
            Err(ImportError::Unknown { .. }) => failures.push(format!("{path} (unknown format)")),
            Err(error) => failures.push(format!("{path} ({error})")),
        }
        limits::PROFILES.check(all.len())?;
    }
    let (is_cut_off, listed) = (members.listing().is_cut_off, names::listed(failures.iter(), "; "));
    let Some(Imported { profile, .. }) = all.first_mut() else {
        return Err(match is_cut_off {
            true => ImportError::CutOff { place: "in the middle of the archive".into() },
            false if failures.is_empty() => ImportError::NoProfiles { holds: "no files".into() },
            false => ImportError::NoProfiles { holds: format!("only {listed}") },
        });
    };
    if is_cut_off {
        warn_of_cut(profile);
    }
    if !failures.is_empty() {
        let (kind, count) = ("unread_members".into(), failures.len() as u64);
        let message = format!("Some files could not be read: {listed}.");
        profile.warnings.push(Warning { kind, count, message });
    }
    Ok(all)
}

/// Each file with its index, and each gprofng experiment's folder with none.
fn candidates(listing: &Listing) -> Vec<(String, Option<usize>)> {
    let experiments = BTreeSet::from_iter(gprofng::experiments(listing, ""));
    let (mut found, mut experiment) = (Vec::new(), None::<&String>);
    for (path, &index) in &listing.paths {
        if experiment.is_some_and(|folder| path.starts_with(folder)) {
            continue;
        }
        let ends = [0].into_iter().chain(path.match_indices('/').map(|(at, _)| at + 1));
        experiment = ends.into_iter().find_map(|end| experiments.get(&path[..end]));
        found.push(experiment.map_or_else(|| (path.clone(), Some(index)), |it| (it.clone(), None)));
    }
    found
}

fn not_a_file() -> ImportError {
    ImportError::Unsupported { label: "a link or a special file", cure: "Pack the file itself" }
}
