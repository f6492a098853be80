//! The view at which a shared page opens. It may hold no text that the saved profile does not.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use flamewatch_profile::{CategoryId, Profile, StringId, Time};
use flamewatch_protocol::control::ProfileId;
use flamewatch_protocol::{Filter, NodeKey, NodePath, Roots, Transform};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::renamed::Renamed;
use super::{Input, Save};

/// The fields of the dashboard's view that name something in a profile.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    pub profile: Option<ProfileId>,
    #[serde(flatten)]
    pub filter: Filter,
    pub roots: Roots,
    ranges: Vec<Range<Time>>,
    zoom: NodePath,
    /// One for each transform: `Verb: name`.
    steps: Vec<String>,
    pub source: Option<u32>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl View {
    pub fn effective_filter(&self) -> Filter {
        let range = self.filter.range.as_ref().or(self.ranges.last()).cloned();
        Filter { range, ..self.filter.clone() }
    }

    /// The time of `input` that the view counts, on either side of a comparison. None means all.
    pub(super) fn ranges_of(&self, input: &Input, all: &[Input]) -> Vec<Range<Time>> {
        let origin = |id| all.iter().find(|input| input.id == id).map(|it| it.whole.meta.origin);
        let after = (self.effective_filter().range, all[0].id);
        let comparison = self.filter.compare.clone().unwrap_or_default();
        let pinned = comparison.part.map(|part| part.range).zip(comparison.before.first().copied());
        let sides = [
            (input.id == all[0].id || comparison.more_after.contains(&input.id), after.clone()),
            (comparison.before.contains(&input.id), pinned.unwrap_or(after)),
        ];
        // Other runs count the same time from their own start.
        let ranges = sides.into_iter().filter(|(is_on, _)| *is_on).map(|(_, (range, of))| {
            let (range, shift) = (range?, input.whole.meta.origin.saturating_sub(origin(of)?));
            Some(range.start.saturating_add(shift)..range.end.saturating_add(shift))
        });
        ranges.collect::<Option<_>>().unwrap_or_default()
    }

    /// The same view of the saved profiles, of which the first is shown.
    pub(super) fn adapted(
        &self,
        save: &Save,
        input: &Input,
        saved: &[Profile],
        renamed: &Renamed,
    ) -> Self {
        let mut view = Self { profile: Some(input.id), ..self.clone() };
        view.rename(renamed);
        if save.only_view {
            let Filter { search, regex, show_idle, unfolded, .. } = view.filter;
            view.filter = Filter { search, regex, show_idle, unfolded, ..Filter::default() };
            view.steps.clear();
        }
        if save.only_view || save.only_range && view.filter.compare.is_none() {
            (view.filter.range, view.ranges) = (None, Vec::new());
        }
        let is_part = save.only_view || save.only_range || !save.without_threads.is_empty();
        if is_part {
            view.drop_foreign_functions(&input.whole);
        }
        if is_part || save.redact {
            view.keep_within(&input.whole, saved);
        }
        view
    }

    fn rename(&mut self, renamed: &Renamed) {
        for (key, value) in &mut self.filter.tags {
            (*key, *value) = (renamed.of(key).into(), renamed.of(value).into());
        }
        for transform in &mut self.filter.transforms {
            if let Transform::WithinSlices(name) = transform {
                *name = renamed.of(name).into();
            }
        }
        for step in &mut self.steps {
            if let Some((verb, name)) = step.split_once(": ") {
                *step = format!("{verb}: {}", renamed.of(name));
            }
        }
    }

    /// A comparison numbers the functions that only the other side has, and a part has others.
    fn drop_foreign_functions(&mut self, whole: &Profile) {
        let filter = &mut self.filter;
        let is_foreign = |key: &NodeKey| matches!(key, NodeKey::Function(id) if *id as usize >= whole.functions.len());
        let own =
            filter.transforms.iter().take_while(|it| !keys_of(it).iter().any(is_foreign)).count();
        if own < filter.transforms.len() || self.zoom.iter().any(is_foreign) {
            self.zoom.clear();
        }
        filter.transforms.truncate(own);
        self.steps.truncate(own);
    }

    fn keep_within(&mut self, whole: &Profile, saved: &[Profile]) {
        let text: String = saved.iter().map(all_text).collect();
        let holds = |part: &str| text.contains(&part.trim().to_lowercase());
        let filter = &mut self.filter;
        if !filter.regex {
            let terms: Vec<&str> = filter.search.split('|').filter(|term| holds(term)).collect();
            filter.search = terms.join("|");
        } else if !filter.search.split(|c: char| !c.is_alphanumeric()).all(holds) {
            filter.search.clear();
        }
        filter.tags.retain(|(key, value)| holds(key) && holds(value));
        for transform in &mut filter.transforms {
            if matches!(transform, Transform::WithinSlices(name) if !holds(name)) {
                *transform = Transform::WithinSlices(String::new());
            }
        }
        for step in &mut self.steps {
            if let Some((verb, name)) = step.split_once(": ")
                && !holds(name.trim_matches(['[', ']']))
            {
                *step = format!("{verb}: [left out]");
            }
        }
        // Tags are named by their places in tables that have been made anew.
        if let Roots::Tag(place) = self.roots {
            let key = tag_keys(whole).nth(place as usize);
            let place = tag_keys(&saved[0]).position(|known| Some(known) == key);
            self.roots = place.map_or(Roots::Merged, |place| Roots::Tag(place as u32));
        }
        if self.zoom.iter().any(|key| matches!(key, NodeKey::Tag(_))) {
            self.zoom.clear();
        }
    }
}

fn keys_of(transform: &Transform) -> &[NodeKey] {
    use Transform::*;
    match transform {
        FocusSubtree(path) | FocusInvertedSubtree(path) | MergeNode(path) => path,
        FocusFunction(key)
        | FocusCallers(key)
        | FocusSelf(key)
        | MergeFunction(key)
        | CollapseFunction(key)
        | CollapseRecursion(key)
        | CollapseDirectRecursion(key)
        | Drop(key) => std::slice::from_ref(key),
        FocusCategory(_) | CollapseLibrary(_) | HideNative | HideScript | HideInlined
        | WithinSlices(_) => &[],
    }
}

/// The browser remembers the tracks of every profile that it has shown. A key is names and tabs.
pub(super) fn own_tracks(
    tracks: &BTreeMap<String, Value>,
    saved: &Profile,
    renamed: &Renamed,
) -> BTreeMap<String, Value> {
    let names = track_names(saved).collect::<Vec<_>>().join("\n");
    let is_own =
        |key: &String| key.split('\t').all(|name| name == "Process" || names.contains(name));
    let rename = |key: &str| Vec::from_iter(key.split('\t').map(|it| renamed.of(it))).join("\t");
    let tracks = tracks.iter().map(|(key, track)| (rename(key), track.clone()));
    tracks.filter(|(key, _)| is_own(key)).collect()
}

fn track_names(profile: &Profile) -> impl Iterator<Item = String> {
    let threads = profile.listed_threads().into_iter().map(|id| profile[id].label());
    let processes = profile.processes.iter().map(|process| process.name.clone());
    threads.chain(processes).chain(profile.counters.iter().map(|counter| counter.name.clone()))
}

/// In lower case, as searches go.
fn all_text(profile: &Profile) -> String {
    let strings = (0..profile.strings.count()).map(|id| profile[StringId::new(id)].to_owned());
    let libraries = profile.libraries.iter().map(|library| library.name.clone());
    let categories = (0..profile.categories.count() as u16)
        .map(|id| profile.categories.label(CategoryId(id)).to_owned());
    let all = strings.chain(libraries).chain(categories).chain(track_names(profile));
    all.map(|text| text.to_lowercase() + "\n").collect()
}

/// In the order by which [`Roots::Tag`] counts them.
fn tag_keys(profile: &Profile) -> impl Iterator<Item = &str> {
    let mut seen = HashSet::new();
    let credentials =
        profile.tag_sets.iter().flat_map(|set| set.iter().map(|tag| &profile[tag.key]));
    credentials.filter(move |&key| seen.insert(key))
}
