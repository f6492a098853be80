//! The steps from a filter to a tree, each kept for the next query.
//!
//! Two of them are independent. The selection gives a weight for each stack, and the transforms give
//! a node for each stack. So dragging a range never rebuilds nodes, and a transform reads no sample.
//! Both follow a growing recording by its new rows alone.

use std::sync::Arc;

use flamewatch_profile::{Classifier, PairId};
use flamewatch_protocol::{Filter, FunctionWindow, NodePath, Roots, Shape, Toggle, Transform};

use super::deltas::Deltas;
use super::incremental::IncrementalTree;
use super::nodes::CallNodes;
use super::roots::Rooted;
use super::transforms::{self, Transformed};
use super::tree::CallTree;
use super::{functions, rows};
use crate::lru::{Lru, SharedLru};
use crate::scope::Scope;

#[derive(Default)]
pub struct Cache {
    /// Folded, then unfolded.
    plain: [Arc<CallNodes>; 2],
    unmerged: [Option<CallNodes>; 2],
    transformed: Lru<(bool, Vec<Transform>), Transformed, 3>,
    incremental: Lru<Filter, IncrementalTree, 4>,
    rooted: Lru<(Filter, Roots), Rooted, 2>,
    deltas: Deltas,
    /// The rest holds for one snapshot.
    rooted_trees: SharedLru<(Filter, Roots), CallTree, 2>,
    pub(super) rows: SharedLru<RowsKey, Vec<rows::Row>, 1>,
    pub(super) functions: SharedLru<(Filter, FunctionWindow), functions::Table, 1>,
}

type RowsKey = (Filter, Shape, Vec<(NodePath, Toggle)>);

impl Cache {
    pub fn forget_snapshot(&mut self) {
        self.incremental.iter_mut().for_each(|(_, incremental)| incremental.release_nodes());
        self.rooted_trees = SharedLru::default();
        self.forget_tables();
    }

    pub fn forget_tables(&mut self) {
        (self.rows, self.functions) = Default::default();
    }

    pub fn nodes(&mut self, scope: &Scope, classifier: &mut Classifier) -> Arc<CallNodes> {
        let (profile, Filter { unfolded, transforms, .. }) = (scope.profile, scope.filter);
        let plain = &mut self.plain[usize::from(*unfolded)];
        if plain.of_stack.len() < profile.stacks.len() {
            Arc::make_mut(plain).update(profile, classifier, !unfolded);
        }
        if transforms.is_empty() {
            return plain.clone();
        }
        let mut source = &**plain;
        if transforms::need_each_frame(plain, transforms) {
            let unmerged =
                self.unmerged[usize::from(*unfolded)].get_or_insert_with(CallNodes::unmerged);
            unmerged.update(profile, classifier, !unfolded);
            source = unmerged;
        }
        let transformed = self.transformed.slot((*unfolded, transforms.clone()), Default::default);
        transformed.update(profile, source, transforms)
    }

    pub fn tree(
        &mut self,
        scope: &Scope,
        classifier: &mut Classifier,
        roots: Roots,
    ) -> Arc<CallTree> {
        let merged = self.incremental(scope, classifier).tree.clone();
        if roots == Roots::Merged {
            return merged;
        }
        let (nodes, filter) = (self.nodes(scope, classifier), scope.filter);
        let key = (Filter { range: filter.range.clone(), ..slot_key(filter) }, roots);
        self.rooted_trees.get_or_make(key, || {
            let rooted = self.rooted.slot((selection_key(filter), roots), Rooted::default);
            rooted.tree(scope, classifier, &nodes, &merged.category, roots)
        })
    }

    /// The same, with only the stacks that the search matches.
    pub fn found_tree(
        &mut self,
        scope: &Scope,
        classifier: &mut Classifier,
        roots: Roots,
    ) -> Arc<CallTree> {
        let tree = self.tree(scope, classifier, roots);
        if scope.search.is_active() { Arc::new(tree.narrowed(scope.search)) } else { tree }
    }

    /// The selection's weight in each category that has any, hidden ones too.
    pub fn pairs(&mut self, scope: &Scope, classifier: &mut Classifier) -> Vec<(PairId, i64)> {
        let sums = (0..=u16::MAX).map(PairId).zip(&self.incremental(scope, classifier).by_pair);
        sums.map(|(pair, &sum)| (pair, sum)).filter(|&(_, sum)| sum != 0).collect()
    }

    fn incremental(&mut self, scope: &Scope, classifier: &mut Classifier) -> &IncrementalTree {
        let (nodes, key) = (self.nodes(scope, classifier), slot_key(scope.filter));
        let is_new = self.incremental.iter_mut().all(|(known, _)| *known != key);
        let weights = self
            .incremental
            .iter_mut()
            .find(|(known, _)| is_new && selection_key(known) == selection_key(&key))
            .map(|(_, alike)| alike.weights.clone());
        let incremental = self
            .incremental
            .slot(key, || IncrementalTree::starting_from(weights.unwrap_or_default()));
        incremental.follow(scope, classifier, &nodes, &mut self.deltas);
        incremental
    }
}

/// Filters that differ only in their range or search share a tree. The whole profile keeps one of
/// its own, since the timeline asks for that all through a drag.
fn slot_key(filter: &Filter) -> Filter {
    Filter {
        transforms: filter.transforms.clone(),
        unfolded: filter.unfolded,
        hidden_categories: filter.hidden_categories.clone(),
        ..selection_key(filter)
    }
}

/// What decides the weight of a stack.
fn selection_key(filter: &Filter) -> Filter {
    let Filter { threads, range, metric, show_idle, tags, mut transforms, .. } = filter.clone();
    transforms.retain(|transform| matches!(transform, Transform::WithinSlices(_)));
    let range = range.map(|_| 0..0);
    Filter { threads, range, metric, show_idle, tags, transforms, ..Filter::default() }
}
