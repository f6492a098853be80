//! Follows names through saving, so that a page's view and tracks still find what they name.

use std::collections::{HashMap, HashSet};

use flamewatch_profile::Profile;

use super::Input;

/// What the names that changed on saving are now, by their old text.
pub(super) struct Renamed<'a>(HashMap<&'a str, &'a str>);

impl<'a> Renamed<'a> {
    /// In a page, a saved profile has the functions, tracks and tagged samples of its input.
    pub fn between(inputs: &'a [Input], saved: &'a [Profile]) -> Self {
        let mut names = HashMap::new();
        for (old, new) in inputs.iter().map(|input| &*input.whole).zip(saved) {
            let pairs = names_by_id(old).into_iter().zip(names_by_id(new));
            let pairs = pairs.flat_map(|(old, new)| old.zip(new)).chain(tag_pairs(old, new));
            // A row that was left out has no name.
            names.extend(pairs.filter(|(old, new)| old != new && !new.is_empty()));
        }
        Self(names)
    }

    pub fn of<'b>(&'b self, name: &'b str) -> &'b str {
        self.0.get(name).copied().unwrap_or(name)
    }
}

fn names_by_id(profile: &Profile) -> [Box<dyn Iterator<Item = &str> + '_>; 4] {
    [
        Box::new(profile.functions.iter().map(|function| &profile[function.name])),
        Box::new(profile.processes.iter().map(|process| process.name.as_str())),
        Box::new(profile.threads.iter().map(|thread| thread.name.as_str())),
        Box::new(profile.counters.iter().map(|counter| counter.name.as_str())),
    ]
}

/// Tag sets get new ids, so they are matched through the samples of threads that were saved whole.
fn tag_pairs<'a>(old: &'a Profile, new: &'a Profile) -> impl Iterator<Item = (&'a str, &'a str)> {
    let threads = old.threads.iter().zip(&new.threads).map(|(a, b)| (&a.samples, &b.samples));
    let whole = threads.filter(|(a, b)| old.tag_sets.len() > 1 && a.len() == b.len());
    let sets: HashSet<_> = whole
        .flat_map(|(a, b)| (0..a.len()).map(|row| (a.tags().get(row), b.tags().get(row))))
        .collect();
    sets.into_iter().flat_map(move |(a, b)| {
        old[a].iter().filter_map(move |tag| {
            let same_key = new[b].iter().find(|it| new[it.key] == old[tag.key])?;
            Some((&old[tag.value], &new[same_key.value]))
        })
    })
}
