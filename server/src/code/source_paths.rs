//! Where a source file may be, within the folders that any profile may read.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::Folders;

/// The most folders of a path that are tried below a given folder.
const DEEPEST: usize = 32;

pub struct Candidate {
    pub path: PathBuf,
    /// Cargo's and rustup's copies never change, so their times mean nothing.
    pub is_release: bool,
}

impl Folders {
    /// Existing paths, best first, with links resolved. None leaves the folder that it was sought in.
    pub(super) fn source_candidates(&self, file: &str) -> Vec<Candidate> {
        let parts = plain_parts(file);
        let release = Release::of(&parts);
        let mut found = Vec::new();
        for (folder, below) in release.iter().flat_map(Release::copies) {
            found.extend(within(&folder, below).map(|path| Candidate { path, is_release: true }));
        }
        // Some crate's src/lib.rs must not be taken for the project's.
        let shortest = release.map_or(1, |release| release.distinct_parts());
        for count in (shortest..=parts.len().min(DEEPEST)).rev() {
            for folder in self.source_dirs.iter().chain(&self.symbol_dirs) {
                let path = within(folder, &parts[parts.len() - count..]);
                found.extend(path.map(|path| Candidate { path, is_release: false }));
            }
        }
        found
    }
}

/// With `.` and `..` worked out, so that no part leads upwards.
fn plain_parts(file: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for part in file.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            part => parts.push(part),
        }
    }
    parts
}

fn within(folder: &Path, parts: &[&str]) -> Option<PathBuf> {
    let folder = folder.canonicalize().ok()?;
    let path = folder.join(PathBuf::from_iter(parts)).canonicalize().ok()?;
    path.starts_with(folder).then_some(path)
}

/// Published code, which may have been compiled on any machine.
enum Release<'a> {
    /// From `library` on.
    Standard { commit: &'a str, below: &'a [&'a str] },
    /// From the crate's folder on.
    Registry(&'a [&'a str]),
    /// From the repository's folder on.
    Git(&'a [&'a str]),
}

impl<'a> Release<'a> {
    fn of(parts: &'a [&'a str]) -> Option<Self> {
        (0..parts.len()).find_map(|start| match &parts[start..] {
            ["rustc", commit, below @ ..] if start == 0 => Some(Self::Standard { commit, below }),
            ["rust", "deps", below @ ..] if start == 0 => Some(Self::Registry(below)),
            ["registry", "src", index, below @ ..] if index.contains('-') => {
                Some(Self::Registry(below))
            }
            ["git", "checkouts", below @ ..] => Some(Self::Git(below)),
            _ => None,
        })
    }

    fn distinct_parts(&self) -> usize {
        let (Self::Standard { below, .. } | Self::Registry(below) | Self::Git(below)) = self;
        below.len().max(1)
    }

    fn copies(&self) -> Vec<(PathBuf, &'a [&'a str])> {
        let cargo = || tool_home("CARGO_HOME", ".cargo");
        let (folders, below): (Vec<PathBuf>, _) = match *self {
            Self::Standard { commit, below } => {
                let toolchains = subfolders(tool_home("RUSTUP_HOME", ".rustup"), "toolchains");
                let toolchains = toolchains.filter(|toolchain| is_built_from(toolchain, commit));
                (toolchains.map(|folder| folder.join("lib/rustlib/src/rust")).collect(), below)
            }
            Self::Registry(below) => (subfolders(cargo(), "registry/src").collect(), below),
            Self::Git(below) => (Vec::from_iter(cargo().map(|it| it.join("git/checkouts"))), below),
        };
        folders.into_iter().map(|folder| (folder, below)).collect()
    }
}

/// Another version's library has other lines. The manifest says `1.95.0 (59807616e 2026-04-14)`.
fn is_built_from(toolchain: &Path, commit: &str) -> bool {
    let manifest = toolchain.join("lib/rustlib/multirust-channel-manifest.toml");
    let manifest = fs::read_to_string(manifest).unwrap_or_default();
    commit.get(..9).is_some_and(|short| manifest.contains(&format!("({short}")))
}

fn subfolders(home: Option<PathBuf>, name: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = home.and_then(|home| home.join(name).read_dir().ok());
    entries.into_iter().flatten().flatten().map(|entry| entry.path())
}

fn tool_home(variable: &str, folder: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).or_else(|| Some(user_home()?.join(folder)))
}

pub fn user_home() -> Option<PathBuf> {
    #[cfg(target_os = "linux")]
    if let Some(user) = crate::user::sudo::invoker() {
        let home = user.environment().into_iter().find(|(name, _)| name == "HOME");
        return home.map(|(_, path)| path.into());
    }
    env::home_dir()
}
