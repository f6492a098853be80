//! The ids by which a view names the functions and libraries of a comparison.
//!
//! The shown profile's keep their own ids. Those that only other runs have get an id made from their
//! name, so that a transform means the same function, or none, when the other runs change.

use flamewatch_profile::{FunctionId, LibraryId, Profile};
use flamewatch_protocol::{Answer, Filter, NodeKey, NodeLabel, Query, Transform};
use hashbrown::{HashMap, HashSet};

use super::joint::Joint;

/// No profile has a table long enough to set this bit of an id.
const FROM_NAME: u32 = 1 << 31;

/// New ids by old ones. An id that is not listed stays.
#[derive(Default)]
pub struct Renumbering {
    functions: HashMap<u32, u32>,
    libraries: HashMap<u32, u32>,
}

impl Renumbering {
    /// From a view of the runs `old` to one of `new`, whose functions are the same row by row but may
    /// be renamed or emptied. The first `runs_after` of each are the runs after.
    pub fn of_saved(old: &[&Profile], new: &[&Profile], runs_after: usize) -> Self {
        let [old, new] = [old, new].map(|runs| Joint::of_runs(runs, runs_after));
        Self::between(&old, &new, |place| place)
    }

    /// From a joint's ids to a view's.
    pub(super) fn outwards(joint: &Joint) -> Self {
        let Joint { tables, functions, own_libraries, .. } = joint;
        let foreign = functions.iter().flatten().filter(|id| id.index() >= functions[0].len());
        let libraries = (*own_libraries..tables.libraries.len()).map(LibraryId::new);
        Self {
            functions: ids_from_names(foreign.map(|&id| (id.0, &tables[tables[id].name]))),
            libraries: ids_from_names(libraries.map(|id| (id.0, tables[id].name.as_str()))),
        }
    }

    pub(super) fn reversed(&self) -> Self {
        let reverse = |ids: &HashMap<u32, u32>| ids.iter().map(|(&old, &new)| (new, old)).collect();
        Self { functions: reverse(&self.functions), libraries: reverse(&self.libraries) }
    }

    /// From a view of one joint to a view of another, which has each run at `place_in_new`.
    pub(super) fn between(old: &Joint, new: &Joint, place_in_new: impl Fn(usize) -> usize) -> Self {
        let mut functions: Vec<(FunctionId, FunctionId)> = Vec::new();
        for (place, ids) in old.functions.iter().enumerate() {
            functions.extend(
                ids.iter().copied().zip(new.functions[place_in_new(place)].iter().copied()),
            );
        }
        let (from, to) = (&old.tables, &new.tables);
        // The last pair of an id wins: that of the first run that still has the function.
        functions.reverse();
        functions.sort_by_key(|&(_, id)| !to[to[id].name].is_empty());
        let libraries = functions.iter().filter_map(|&(a, b)| from[a].library.zip(to[b].library));
        let mut libraries = Vec::from_iter(libraries);
        libraries.sort_by_key(|&(a, b)| from[a].name == to[b].name);
        let (old, new) = (Self::outwards(old), Self::outwards(new));
        let function = |(a, b): (FunctionId, FunctionId)| (old.function(a.0), new.function(b.0));
        let library = |(a, b): (LibraryId, LibraryId)| (old.library(a.0), new.library(b.0));
        Self {
            functions: functions.into_iter().map(function).collect(),
            libraries: libraries.into_iter().map(library).collect(),
        }
    }

    fn function(&self, id: u32) -> u32 {
        self.functions.get(&id).copied().unwrap_or(id)
    }

    fn library(&self, id: u32) -> u32 {
        self.libraries.get(&id).copied().unwrap_or(id)
    }

    pub fn keys<'a>(&self, keys: impl IntoIterator<Item = &'a mut NodeKey>) {
        for key in keys {
            match key {
                NodeKey::Function(id) | NodeKey::Folded { caller: Some(id), .. } => {
                    *id = self.function(*id)
                }
                NodeKey::Unnamed(Some(id)) | NodeKey::Library(id) => *id = self.library(*id),
                _ => {}
            }
        }
    }

    pub fn filter(&self, filter: &mut Filter) {
        use Transform::*;
        self.keys(&mut filter.opened);
        for transform in &mut filter.transforms {
            match transform {
                FocusSubtree(path) | FocusInvertedSubtree(path) | MergeNode(path) => {
                    self.keys(path)
                }
                FocusFunction(key)
                | FocusCallers(key)
                | FocusSelf(key)
                | MergeFunction(key)
                | CollapseFunction(key)
                | CollapseRecursion(key)
                | CollapseDirectRecursion(key)
                | Drop(key) => self.keys([key]),
                CollapseLibrary(id) => *id = self.library(*id),
                FocusCategory(_) | HideNative | HideScript | HideInterpreter | HideInlined => {}
                WithinSlices(_) | WithinSlicesLasting(..) => {}
            }
        }
    }

    /// All of it but its filter.
    pub(super) fn query(&self, query: &mut Query) {
        match query {
            Query::Flame { window, .. } => self.keys(&mut window.zoom),
            Query::Tree { window, .. } => {
                self.keys(window.toggles.iter_mut().flat_map(|(path, _)| path));
                self.keys(&mut window.selected);
            }
            Query::Node { path, .. } => self.keys(path),
            Query::Locate { key, .. } => self.keys([key]),
            Query::Functions { window, .. } => self.keys(&mut window.selected),
            _ => {}
        }
    }

    pub(super) fn answer(&self, answer: &mut Answer) {
        match answer {
            Answer::Flame(flame) => self.labels(&mut flame.labels),
            Answer::Tree(tree) => {
                self.keys(&mut tree.above);
                self.labels(tree.rows.iter_mut().map(|row| &mut row.label));
            }
            Answer::NodeDetails(details) => {
                self.keys(&mut details.path);
                self.labels(&mut details.label);
            }
            Answer::Match(found) => self.keys(&mut found.path),
            Answer::Functions(table) => {
                self.labels(table.rows.iter_mut().map(|row| &mut row.label));
                self.labels(table.selected.iter_mut().map(|(_, row)| &mut row.label));
            }
            Answer::Verdict(verdict) => self.labels(verdict.largest.iter_mut().map(|it| &mut it.0)),
            _ => {}
        }
    }

    fn labels<'a>(&self, labels: impl IntoIterator<Item = &'a mut NodeLabel>) {
        for label in labels {
            self.keys([&mut label.key]);
            label.library_id = label.library_id.map(|id| self.library(id));
        }
    }
}

/// A row whose id is taken gets the next that is free.
fn ids_from_names<'a>(rows: impl Iterator<Item = (u32, &'a str)>) -> HashMap<u32, u32> {
    let (mut ids, mut taken) = (HashMap::new(), HashSet::new());
    for (row, name) in rows {
        ids.entry(row).or_insert_with(|| {
            let mut id = crc32fast::hash(name.as_bytes()) | FROM_NAME;
            while !taken.insert(id) {
                id = id.wrapping_add(1) | FROM_NAME;
            }
            id
        });
    }
    ids
}
