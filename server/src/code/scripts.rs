//! Lets source maps read scripts, maps and their sources, by the rules for any source file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use flamewatch_profile::{FunctionKind, Profile};
use flamewatch_source_maps::{Reader, SourceMaps};

use super::{Folders, Subject, as_user, source};

const LARGEST_FILE: u64 = 256 << 20;

/// Which paths may be read as they stand, besides those in the user's folders.
#[derive(Clone)]
pub enum Access {
    /// For a recording by this server.
    Any,
    /// These scripts, and the maps beside them.
    Consented(Vec<PathBuf>),
}

impl Access {
    fn allows(&self, path: &Path) -> bool {
        let is_map = path.extension().is_some_and(|it| it == "map");
        let covers =
            |script: &PathBuf| script == path || is_map && script.parent() == path.parent();
        match self {
            Self::Any => path.is_absolute(),
            Self::Consented(scripts) => scripts.iter().any(covers),
        }
    }
}

impl Folders {
    pub fn script_reader(&self, access: Access) -> Reader {
        let folders = self.clone();
        Reader(Arc::new(move |location| {
            let read = |path: PathBuf| source::read(&path, LARGEST_FILE).ok();
            let (bytes, _) =
                as_user(|| folders.script_files(location, &access).find_map(read)).ok()??;
            Some(encoding_rs::UTF_8.decode(&bytes).0.into())
        }))
    }

    pub(super) fn script_files(
        &self,
        location: &str,
        access: &Access,
    ) -> impl Iterator<Item = PathBuf> + use<> {
        let own = Some(PathBuf::from(location)).filter(|path| access.allows(path));
        own.into_iter().chain(self.source_candidates(location).into_iter().map(|it| it.path))
    }

    /// For a profile from a file.
    pub fn with_original_names(&self, profile: Profile) -> Profile {
        SourceMaps::new(self.script_reader(Access::Consented(Vec::new()))).apply(profile)
    }
}

impl Subject<'_> {
    pub(super) fn script_access(&self) -> Access {
        match self.trust.recorded {
            Some(_) => Access::Any,
            None => Access::Consented(self.trust.consented.lock().iter().cloned().collect()),
        }
    }

    pub(super) fn with_maps<T>(
        &self,
        folders: &Folders,
        work: impl FnOnce(&mut SourceMaps) -> T,
    ) -> T {
        let new = SourceMaps::new(folders.script_reader(self.script_access()));
        work(self.trust.source_maps.lock().get_or_insert(new))
    }

    /// After consent to this function's script: the profile with that script's original names, and
    /// the function's id in it. `None` if no map names the function.
    pub fn renamed(&self, folders: &Folders) -> Option<(Profile, u32)> {
        // A recording by this server has read its maps already, and may still be growing.
        let is_bundled =
            self.function.kind == FunctionKind::JavaScript && self.trust.recorded.is_none();
        let frame =
            self.profile.frames.iter().position(|it| is_bundled && it.function == self.id)?;
        let profile = self.with_maps(folders, |maps| maps.apply(self.profile.clone()));
        let function = profile.frames[frame].function;
        (function != self.id).then_some((profile, function.0))
    }
}
