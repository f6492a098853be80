//! Finds the functions of several builds that are one function.
//!
//! Names decide, since a binary may be renamed and a format may not know libraries or files.
//! Functions of one name stay apart only by what both sides agree on: a file or library, and
//! within that a line.

use std::borrow::Cow;
use std::collections::BTreeSet;

use flamewatch_profile::{FunctionId, Profile};
use hashbrown::HashMap;

use super::names::{is_address, stable_name};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

/// Equal for functions that are one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Identity<'a> {
    Named {
        name: Cow<'a, str>,
        place: Option<&'a str>,
        line: Option<u32>,
    },
    /// Addresses move with each build, so a library's unnamed code counts as one function.
    Unnamed {
        library: &'a str,
    },
}

/// By profile, then by function.
pub fn identities<'a>(profiles: &[(&'a Profile, Side)]) -> Vec<Vec<Identity<'a>>> {
    let mut identities: Vec<Vec<Identity>> = profiles
        .iter()
        .map(|&(profile, _)| {
            (0..profile.functions.len()).map(|id| exact(profile, FunctionId::new(id))).collect()
        })
        .collect();
    let mut lines: HashMap<Identity, [BTreeSet<u32>; 2]> = HashMap::new();
    for (functions, &(_, side)) in identities.iter().zip(profiles) {
        for identity in functions {
            if let Identity::Named { line: Some(line), .. } = identity {
                lines.entry(without_line(identity)).or_default()[side as usize].insert(*line);
            }
        }
    }
    let agreement = |[before, after]: [BTreeSet<u32>; 2]| {
        let is_on_both_sides = !before.is_empty() && !after.is_empty();
        // After an edit the lines have moved, and an equal line may be another function's.
        let lines_hold = before.is_subset(&after) || after.is_subset(&before);
        (is_on_both_sides, is_on_both_sides && lines_hold)
    };
    let agreed: HashMap<Identity, (bool, bool)> =
        lines.into_iter().map(|(identity, lines)| (identity, agreement(lines))).collect();
    for identity in identities.iter_mut().flatten() {
        let known = agreed.get(&without_line(identity)).copied();
        if let (Identity::Named { place, line, .. }, Some((on_place, on_line))) = (identity, known)
        {
            (*place, *line) = (place.filter(|_| on_place), line.filter(|_| on_line));
        }
    }
    identities
}

fn exact(profile: &Profile, id: FunctionId) -> Identity<'_> {
    let function = &profile[id];
    let name = &profile[function.name];
    let library = function.library.map_or("", |library| &profile[library].name);
    if function.unnamed || is_address(name) {
        return Identity::Unnamed { library };
    }
    // Each build may be in a folder of its own.
    let file = profile[function.file].rsplit(['/', '\\']).next().filter(|file| !file.is_empty());
    let (place, line) = (Some(file.unwrap_or(library)), Some(function.line));
    Identity::Named { name: stable_name(name), place, line }
}

fn without_line<'a>(identity: &Identity<'a>) -> Identity<'a> {
    match identity.clone() {
        Identity::Named { name, place, .. } => Identity::Named { name, place, line: None },
        unnamed => unnamed,
    }
}
