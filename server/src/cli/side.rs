//! One side of a comparison: a profile, or a folder or archive with one for each run.

use std::path::{Path, PathBuf};

use flamewatch_profile::Profile;

use crate::code::Folders;
use crate::failure::Failure;
use crate::files;
use crate::terminal::note;

pub struct Run {
    /// It goes on into an archive that holds several.
    pub path: PathBuf,
    pub profile: Profile,
}

/// Never empty.
pub fn load(side: &Path, folders: &Folders) -> Result<Vec<Run>, Failure> {
    let mut runs = Vec::new();
    for path in run_files(side)? {
        let members = files::load_all(&path, folders)?;
        let is_alone = members.len() == 1;
        for member in members {
            let path = if is_alone { path.clone() } else { path.join(member.name) };
            runs.push(Run { path, profile: member.profile }.checked()?);
        }
    }
    Ok(runs)
}

impl Run {
    /// A recording that failed must not pass a gate as the fastest run ever.
    fn checked(self) -> Result<Self, Failure> {
        let (path, profile) = (self.path.display(), &self.profile);
        if profile.stacks.len() <= 1 && profile.threads.iter().all(|it| it.samples.is_empty()) {
            let cause = "It has no samples or slices to compare. Record a longer run.";
            return Err(Failure::Input(format!("{path}: {cause}")));
        }
        for warning in flamewatch_engine::missing_data(profile) {
            note(format_args!("warning: {path}: {}", warning.message));
        }
        Ok(self)
    }
}

/// In the order of their names. Hidden files are not runs.
fn run_files(side: &Path) -> Result<Vec<PathBuf>, Failure> {
    let is_profile = |path: &Path| !path.is_dir() || files::is_experiment(path);
    if is_profile(side) {
        return Ok(vec![side.into()]);
    }
    let paths =
        side.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        paths.map_err(|error| Failure::io(format!("read {}", side.display()), &error))?;
    paths.retain(|path| !files::short_name(path).starts_with('.') && is_profile(path));
    paths.sort();
    if paths.is_empty() {
        return Err(Failure::Input(format!(
            "The folder {0} holds no profile. Fill it with `flamewatch record --runs 5 -o {0} -- CMD`.",
            side.display()
        )));
    }
    Ok(paths)
}
