//! The JSON of the routes under `/api/profiles/ID/export`, and of what a shared page holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Source;
use crate::control::{Export, LibraryStatus, OpenProfile, ProfileId};

/// What the Save menu asks for. The page knows all of a view and of a track's settings, and the
/// server only what it must change, so each has its own types for them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Save<View, Track> {
    /// The format's name.
    pub to: String,
    /// Where a shared page opens, and what `only_view` and `only_range` go by.
    pub view: View,
    /// Which tracks a shared page hides, folds and pins.
    pub tracks: BTreeMap<String, Track>,
    /// Only what the view's filter counts, with its transforms applied.
    pub only_view: bool,
    pub only_range: bool,
    pub without_threads: Vec<u32>,
    /// Leave out home paths, command lines, URLs and the arguments of markers and slices.
    pub redact: bool,
    /// Keep programs' arguments and the host's name, which only a `.flamewatch` file has otherwise.
    pub with_arguments: bool,
    /// Give a shared page the source of the hot functions.
    pub source: bool,
}

/// What a [`Save`] would give.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Preview {
    /// Each with a note on what it cannot hold of this profile.
    pub formats: Vec<Export>,
    /// The files that `source` includes.
    pub source_files: Vec<String>,
    /// Those that it does not, since the user has not agreed to their being read.
    pub withheld_files: Vec<String>,
}

/// All that a shared page holds, but for the profiles themselves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shared<View, Track> {
    pub profiles: Vec<OpenProfile>,
    pub view: View,
    pub tracks: BTreeMap<String, Track>,
    pub libraries: BTreeMap<ProfileId, Vec<LibraryStatus>>,
    /// Of the view's profile.
    pub sources: Sources,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sources {
    pub files: Vec<Source>,
    /// By function, its place in `files`.
    pub of_function: BTreeMap<u32, usize>,
}
