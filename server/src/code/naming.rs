//! Gives an imported profile's bare addresses their names, inline frames and lines.

use std::collections::BTreeMap;

use flamewatch_profile::{
    Address, AddressKind, Builder, Frame, FrameId, Function, FunctionKind, Library, LibraryId,
    Profile,
};
use flamewatch_symbols::{Names, Site};

use super::debuginfod::{cache, libraries_without_lines};
use super::{Folders, as_user};
use crate::failure::Failure;

/// The frames that have only an address.
type Bare = BTreeMap<LibraryId, Vec<(FrameId, Address)>>;

impl Folders {
    /// `fetched` are build ids with new debug files. Their named frames get lines too.
    pub fn name_frames(&self, profile: Profile, fetched: &[String]) -> Result<Profile, Failure> {
        let bare = bare_frames(&profile, fetched);
        if bare.is_empty() { Ok(profile) } else { as_user(|| self.named(&profile, bare)) }
    }

    /// For a profile that has just been read. Debug files may have been fetched since it was saved.
    pub fn name_opened(&self, profile: Profile) -> Result<Profile, Failure> {
        let is_cached = |library: &Library| cache::has_debug_file(&library.build_id);
        let mut cached = Vec::new();
        if profile.libraries.iter().any(|library| is_cached(library)) {
            cached.extend(libraries_without_lines(&profile).into_iter().filter(is_cached));
        }
        self.name_libraries(profile, &cached)
    }

    /// Names the frames of these libraries from the debug files that have come for them.
    pub fn name_libraries(
        &self,
        profile: Profile,
        libraries: &[Library],
    ) -> Result<Profile, Failure> {
        self.name_frames(profile, &Vec::from_iter(libraries.iter().map(|it| it.build_id.clone())))
    }

    fn named(&self, profile: &Profile, bare: Bare) -> Profile {
        // A profile may list one build under any number of paths. Its debug info is loaded once.
        let mut bare = Vec::from_iter(bare);
        bare.sort_by_key(|&(id, _)| &profile[id].build_id);
        let mut loaded: Option<(String, Names)> = None;
        let mut found = bare
            .into_iter()
            .filter_map(|(id, frames)| Some((id, self.binary(&profile[id], None).ok()?, frames)))
            .peekable();
        if found.peek().is_none() {
            return profile.clone();
        }
        let mut builder = Builder::resume(profile.clone());
        for (library, found, frames) in found {
            let build_id = found.binary.build_id();
            loaded.take_if(|(last, _)| last.is_empty() || *last != build_id);
            let load = || (build_id, Names::load(found.binary.clone(), &self.search_dirs()));
            let (_, names) = loaded.get_or_insert_with(load);
            for (id, address) in frames {
                let at = address.instruction();
                let relative = match address.kind {
                    AddressKind::FileOffset => {
                        found.binary.relative_start(at..at.saturating_add(1))
                    }
                    AddressKind::Relative => Some(at),
                };
                let Some(relative) = relative else { continue };
                let places = names.places(relative, &profile[library].name);
                // A made-up name is still better than an address: it is one for the whole function.
                if places.iter().any(|it| !it.unnamed) || profile.frame_name(id).starts_with("0x") {
                    let (kind, category) = (FunctionKind::Native, profile[id].category);
                    let site = Site { library, kind, address: Some(relative), category };
                    let frame = site.frame(&mut builder, places);
                    builder.rename_frame(id, frame);
                }
            }
        }
        builder.snapshot()
    }
}

fn bare_frames(profile: &Profile, fetched: &[String]) -> Bare {
    let mut bare = Bare::new();
    for (id, frame) in (0..).map(FrameId).zip(profile.frames.iter()) {
        if let Function { unnamed, kind: FunctionKind::Native, library: Some(library), .. } =
            profile[frame.function]
            && (unnamed || fetched.contains(&profile[library].build_id))
            && let Frame { address: Some(address), inline_depth: 0, line: 0, .. } = *frame
        {
            bare.entry(library).or_default().push((id, address));
        }
    }
    bare
}
