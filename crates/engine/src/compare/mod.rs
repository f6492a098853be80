//! Compares runs of a program, or parts of one.
//!
//! [`joint`] gives all runs one set of stacks, [`weighed`] gives each run's weights by those, and
//! [`statistics`] tests any sum of them for significance.

mod cautions;
mod diff;
mod joint;
mod matching;
mod metrics;
mod names;
mod parts;
mod paths;
mod renumbering;
mod statistics;
mod swapping;
mod table;
mod weighed;

use std::sync::{Arc, Weak};

use flamewatch_profile::{Classifier, FunctionId, Profile};
use flamewatch_protocol::control::ProfileId;
use flamewatch_protocol::*;

pub use cautions::missing_data;
pub use diff::{Diff, DiffOptions, FunctionDiff, diff};
pub use parts::counterparts;
pub use renumbering::Renumbering;

use crate::Engine;
use crate::lru::SharedLru;
use crate::scope::Scope;
use joint::Joint;
use paths::Paths;
use table::{Table, TestedTable};
use weighed::{Run, Weighed, Weighing};

/// How many functions a verdict names.
const LARGEST: usize = 3;

impl Engine {
    /// As [`Self::answer`], and comparisons too. This is the engine of the profile `id`, and `open`
    /// gives each profile's newest snapshot: the same one for as long as nothing changes.
    pub fn answer_among(
        &mut self,
        id: ProfileId,
        open: impl Fn(ProfileId) -> Option<Arc<Profile>>,
        query: &Query,
    ) -> Result<Answer, String> {
        let shown = open(id).ok_or_else(|| format!("No profile {id} is open."))?;
        let filter = compared_filter(query);
        let Some((filter, comparison)) = filter.and_then(|f| Some((f, f.compare.as_ref()?))) else {
            self.compared.take_if(|_| filter.is_some());
            return Ok(self.answer(&shown, query));
        };
        let ids = [&[id][..], &comparison.more_after, &comparison.before].concat();
        let snapshot =
            |&other: &ProfileId| if other == id { Some(shown.clone()) } else { open(other) };
        let profiles: Option<Vec<_>> = ids.iter().map(snapshot).collect();
        let answer = match profiles.filter(|_| !comparison.before.is_empty()) {
            Some(profiles) => {
                self.compared.take_if(|cache| !cache.is_of(&profiles, comparison, filter));
                let new = || Box::new(Cache::new(&profiles, comparison, filter));
                let cache = self.compared.get_or_insert_with(new);
                if let Query::Swapped { paths, .. } = query {
                    let runs = (&cache.joint, &counted(&profiles, &cache.kernel_merged)[..]);
                    return Ok(swapping::swapped(id, runs, (comparison, filter), paths).into());
                }
                cache.answer(&profiles, comparison, filter, query)
            }
            None => Err("A profile of this comparison is no longer open. Choose another.".into()),
        };
        answer.or_else(|refusal| match query {
            Query::Verdict { .. } => {
                Ok(Verdict { refusal: Some(refusal), ..Verdict::default() }.into())
            }
            _ => Ok(self.answer(&shown, query)),
        })
    }

    /// The functions of the last comparison. Queries take their ids, and [`Heaviest`] gives them.
    pub fn compared_functions(&self) -> Option<&Profile> {
        Some(&self.compared.as_ref()?.joint.tables)
    }

    /// A run's own functions that are matched with one of those. The runs after come first.
    pub fn matched_functions(&self, run: usize, function: FunctionId) -> Vec<FunctionId> {
        let matches = self.compared.iter().flat_map(|cache| &cache.joint.functions[run]);
        let own = matches.enumerate().filter(|&(_, &joint)| joint == function);
        own.map(|(id, _)| FunctionId::new(id)).collect()
    }
}

/// The others, such as the timeline's, are about the shown profile alone.
fn compared_filter(query: &Query) -> Option<&Filter> {
    use Query::*;
    let is_compared = matches!(
        query,
        Verdict { .. }
            | Flame { .. }
            | Tree { .. }
            | Heaviest { .. }
            | Node { .. }
            | Match { .. }
            | Locate { .. }
            | Swapped { .. }
            | Functions { .. }
    );
    query.filter().filter(|_| is_compared)
}

/// Valid until a snapshot changes. The order is the shown one, the others after, and those before.
pub struct Cache {
    /// Weak, so that closing a profile frees it.
    snapshots: Vec<Weak<Profile>>,
    runs_before: usize,
    kernel_merged: Option<Vec<Profile>>,
    joint: Joint,
    /// From the joint's ids to a view's, and back.
    outwards: Renumbering,
    inwards: Renumbering,
    classifier: Classifier,
    selected: Option<Selected>,
}

/// Valid until the selection changes.
struct Selected {
    filter: Filter,
    weighed: Weighed,
    /// The engine of the blend: the mean of both sides.
    engine: Engine,
    tables: SharedLru<(Filter, Grouping), TestedTable, 3>,
}

impl Cache {
    fn new(profiles: &[Arc<Profile>], comparison: &Comparison, filter: &Filter) -> Self {
        let merged = || profiles.iter().map(|p| p.with_kernel_slices_merged()).collect();
        let kernel_merged: Option<Vec<Profile>> = filter.merge_kernel.then(merged);
        let joint =
            Joint::of_runs(&counted(profiles, &kernel_merged), 1 + comparison.more_after.len());
        let outwards = Renumbering::outwards(&joint);
        Self {
            snapshots: profiles.iter().map(Arc::downgrade).collect(),
            runs_before: comparison.before.len(),
            kernel_merged,
            classifier: Classifier::new(&joint.tables),
            joint,
            inwards: outwards.reversed(),
            outwards,
            selected: None,
        }
    }

    fn is_of(&self, profiles: &[Arc<Profile>], comparison: &Comparison, filter: &Filter) -> bool {
        self.snapshots.iter().map(Weak::as_ptr).eq(profiles.iter().map(Arc::as_ptr))
            && self.runs_before == comparison.before.len()
            && self.kernel_merged.is_some() == filter.merge_kernel
    }

    fn answer(
        &mut self,
        profiles: &[Arc<Profile>],
        comparison: &Comparison,
        filter: &Filter,
        query: &Query,
    ) -> Result<Answer, String> {
        let (mut selecting, mut shaping) = (filter.clone(), filter.transforms.clone());
        let selects = |transform: &Transform| transform.slice_name().is_some();
        selecting.transforms.retain(selects);
        shaping.retain(|transform| !selects(transform));
        (selecting.search, selecting.regex, selecting.unfolded, selecting.opened) =
            Default::default();
        selecting.only_marks = false;
        let selected = match self.selected.take().filter(|known| known.filter == selecting) {
            Some(known) => known,
            None => Selected {
                weighed: self.weigh(profiles, comparison, &selecting)?,
                filter: selecting,
                engine: Engine::default(),
                tables: SharedLru::default(),
            },
        };
        // The blend holds only what is selected, so all of it counts.
        let mut of_blend = Filter {
            search: filter.search.clone(),
            regex: filter.regex,
            only_marks: filter.only_marks,
            unfolded: filter.unfolded,
            opened: filter.opened.clone(),
            transforms: shaping,
            show_idle: true,
            ..Filter::default()
        };
        let mut query = query.clone();
        self.inwards.filter(&mut of_blend);
        self.inwards.query(&mut query);
        let mut answer = self.selected.insert(selected).answer(&of_blend, &query);
        self.outwards.answer(&mut answer);
        Ok(answer)
    }

    fn weigh(
        &self,
        profiles: &[Arc<Profile>],
        comparison: &Comparison,
        filter: &Filter,
    ) -> Result<Weighed, String> {
        let profiles = counted(profiles, &self.kernel_merged);
        let first_before = profiles.len() - self.runs_before;
        let after = ComparedPart { threads: filter.threads.clone(), range: filter.range.clone() };
        let run = |place: usize| {
            let (part, from) = match &comparison.part {
                Some(part) if place >= first_before => (part, first_before),
                _ => (&after, 0),
            };
            let part = parts::carried(part, profiles[from], profiles[place])?;
            Ok(Run { profile: profiles[place], place, part })
        };
        let places = (first_before..profiles.len()).chain(0..first_before);
        let runs = &places.map(run).collect::<Result<Vec<_>, String>>()?;
        let Comparison { normalize, are_weights, .. } = *comparison;
        let runs_before = self.runs_before;
        let mut weighed = Weighing { runs, runs_before, filter, normalize, are_weights }
            .weigh(&self.joint, &self.classifier)?;
        let profiles = Vec::from_iter(runs.iter().map(|run| run.profile));
        weighed.notes.extend(cautions::of_missing_data(&profiles, runs_before));
        Ok(weighed)
    }
}

fn counted<'a>(profiles: &'a [Arc<Profile>], merged: &'a Option<Vec<Profile>>) -> Vec<&'a Profile> {
    match merged {
        Some(merged) => merged.iter().collect(),
        None => profiles.iter().map(|profile| &**profile).collect(),
    }
}

impl Selected {
    fn answer(&mut self, filter: &Filter, query: &Query) -> Answer {
        let Self { weighed, engine, tables, .. } = self;
        engine.catch_up(&weighed.blend);
        let Engine { classifier, search, calls, .. } = engine;
        search.update(&weighed.blend, &filter.search, filter.regex);
        let scope = &Scope::new(&weighed.blend, filter, search);
        let grouping = match query {
            Query::Functions { window, .. } => window.group,
            _ => Grouping::Function,
        };
        // A search picks among the functions' rows, but changes the sums of any other group.
        let summed = match grouping {
            Grouping::Function => Filter { search: String::new(), regex: false, ..filter.clone() },
            _ => filter.clone(),
        };
        let table = tables.get_or_make((summed, grouping), || {
            let nodes = calls.nodes(scope, classifier);
            Table::new(weighed, scope, classifier, &nodes, grouping).tested(weighed)
        });
        // Threads and processes are not matched across runs.
        let merged = |shape: &Shape| Shape { roots: Roots::Merged, ..*shape };
        // Nodes take the cutoff of the functions, so that no panel contradicts another.
        let significance = &table.significance;
        match query {
            Query::Flame { shape, window, .. } => {
                let flame = calls.flame(scope, classifier, merged(shape), window);
                let tree = calls.tree(scope, classifier, Roots::Merged);
                let changes =
                    Paths::of_flame(&flame).changes(&tree, shape.inverted, weighed, significance);
                Flame { changes, ..flame }.into()
            }
            Query::Tree { shape, window, .. } => {
                let rows = calls.rows(scope, classifier, merged(shape), window);
                let tree = calls.found_tree(scope, classifier, Roots::Merged);
                let changes =
                    Paths::of_rows(&rows).changes(&tree, shape.inverted, weighed, significance);
                Tree { changes, ..rows }.into()
            }
            Query::Heaviest { shape, window, .. } => {
                let mut heaviest = calls.heaviest(scope, classifier, merged(shape), window);
                let (tree, paths) = (
                    calls.found_tree(scope, classifier, Roots::Merged),
                    Paths::of_rows(&heaviest.tree),
                );
                heaviest.tree.changes = paths.changes(&tree, shape.inverted, weighed, significance);
                heaviest.into()
            }
            Query::Node { shape, path, .. } => {
                let details = calls.details(scope, classifier, merged(shape), path);
                let tree = calls.tree_of_details(scope, classifier, Roots::Merged, path);
                let changes = Paths::of_node(path)
                    .changes(&tree, shape.inverted, weighed, significance)
                    .pop();
                NodeDetails { changes, ..details }.into()
            }
            Query::Match { shape, index, .. } => {
                calls.nth_match(scope, classifier, merged(shape), *index).into()
            }
            Query::Locate { shape, key, .. } => {
                calls.locate(scope, classifier, merged(shape), *key).into()
            }
            Query::Functions { window, .. } => table.window(scope, window).into(),
            _ => verdict(weighed, &table).into(),
        }
    }
}

fn verdict(weighed: &Weighed, table: &TestedTable) -> Verdict {
    let changed = table.rows.iter().map(|(row, changes)| (&row.label, changes.own));
    let changed = changed.filter(|(_, change)| change.stands_out());
    let grown = changed.clone().filter(|(_, change)| change.amount() > 0.0).count();
    let metric = weighed.metric();
    Verdict {
        refusal: None,
        metric: MetricInfo { name: metric.name.clone(), unit: metric.unit.clone() },
        unit: weighed.unit().into(),
        test: weighed.test(),
        total: table.total,
        grown: grown as u32,
        shrunk: (changed.clone().count() - grown) as u32,
        largest: changed.take(LARGEST).map(|(label, change)| (label.clone(), change)).collect(),
        notes: weighed.notes.clone(),
    }
}
