//! The view at which a shared page opens. It may hold no text that the saved profile does not.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use flamewatch_engine::Renumbering;
use flamewatch_profile::{CategoryId, Profile, StringId, Time};
use flamewatch_protocol::control::ProfileId;
use flamewatch_protocol::{EventRef, Filter, NodeKey, NodePath, Roots};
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
    viewport: Option<Range<Time>>,
    zoom: NodePath,
    node: NodePath,
    function: Option<NodeKey>,
    event: Option<EventRef>,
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
        inputs: &[Input],
        saved: &[Profile],
        renamed: &Renamed,
    ) -> Self {
        let input = &inputs[0];
        let mut view = Self { profile: Some(input.id), ..self.clone() };
        view.rename(renamed);
        view.renumber(inputs, saved);
        if save.only_view {
            let Filter { search, regex, show_idle, unfolded, .. } = view.filter;
            view.filter = Filter { search, regex, show_idle, unfolded, ..Filter::default() };
            view.steps.clear();
        }
        if save.only_view || save.only_range && view.filter.compare.is_none() {
            (view.filter.range, view.ranges, view.viewport) = (None, Vec::new(), None);
        }
        let is_part = save.only_view || save.only_range || !save.without_threads.is_empty();
        // An event is named by its place in its row.
        view.event.take_if(|_| save.only_view || save.only_range);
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
            if let Some(name) = transform.slice_name_mut() {
                *name = renamed.of(name).into();
            }
        }
        for step in &mut self.steps {
            if let Some((verb, name)) = step.split_once(": ") {
                *step = format!("{verb}: {}", renamed.of(name));
            }
        }
    }

    /// Saving can rename a function or leave it on one side only, and so change its id in a comparison.
    fn renumber(&mut self, inputs: &[Input], saved: &[Profile]) -> Option<()> {
        let comparison = self.filter.compare.as_ref()?;
        let paths = [&self.zoom, &self.node, &self.filter.opened];
        if self.filter.transforms.is_empty()
            && paths.iter().all(|it| it.is_empty())
            && self.function.is_none()
        {
            return None;
        }
        let ids = [&[inputs[0].id][..], &comparison.more_after, &comparison.before].concat();
        let places = ids.iter().map(|&id| inputs.iter().position(|input| input.id == id));
        let runs = places.map(|place| place.map(|place| (&*inputs[place].whole, &saved[place])));
        let (old, new): (Vec<_>, Vec<_>) = runs.collect::<Option<_>>()?;
        let ids = Renumbering::of_saved(&old, &new, 1 + comparison.more_after.len());
        ids.filter(&mut self.filter);
        ids.keys(self.zoom.iter_mut().chain(&mut self.node).chain(&mut self.function));
        Some(())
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
            if let Some(name) = transform.slice_name_mut().filter(|name| !holds(name)) {
                name.clear();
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
        for path in [&mut self.zoom, &mut self.node] {
            if path.iter().any(|key| matches!(key, NodeKey::Tag(_))) {
                path.clear();
            }
        }
    }
}

/// The browser remembers the tracks of every profile that it has shown. A key is names, and
/// numbers such as `#2`, with tabs between them.
pub(super) fn own_tracks(
    tracks: &BTreeMap<String, Value>,
    saved: &Profile,
    renamed: &Renamed,
) -> BTreeMap<String, Value> {
    let names = track_names(saved).collect::<Vec<_>>().join("\n");
    let is_number = |part: &str| part.strip_prefix('#').is_some_and(|it| it.parse::<u32>().is_ok());
    let is_own = |key: &String| key.split('\t').all(|it| is_number(it) || names.contains(it));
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
