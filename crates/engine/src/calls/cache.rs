//! The steps from a filter to a tree, each kept for the next query.
//!
//! Two of them are independent. The selection gives a weight for each stack, and the transforms give
//! a node for each stack. So dragging a range never rebuilds nodes, and a transform reads no sample.
//! Both follow a growing recording by its new rows alone.

use std::sync::Arc;

use flamewatch_profile::{Classifier, FoldRules, PairId};
use flamewatch_protocol::{
    Filter, FunctionWindow, NodeKey, NodePath, Roots, Shape, Toggle, Transform,
};

use super::deltas::Deltas;
use super::folding::{Choice, Folded, trunk_functions};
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
    pub rules: FoldRules,
    /// With runs of unnamed frames as one node, then without.
    plain: [Arc<CallNodes>; 2],
    unmerged: [Option<CallNodes>; 2],
    transformed: Lru<(bool, Vec<Transform>), Transformed, 3>,
    folded: Lru<(Choice, Vec<Transform>), Folded, 3>,
    incremental: Lru<TreeKey, IncrementalTree, 5>,
    rooted: Lru<(Filter, Roots), Rooted, 2>,
    deltas: Deltas,
    /// The rest holds for one snapshot.
    trunk: Option<Vec<NodeKey>>,
    rooted_trees: SharedLru<(TreeKey, Roots), CallTree, 2>,
    pub(super) rows: SharedLru<RowsKey, Vec<rows::Row>, 1>,
    pub(super) functions: SharedLru<(Filter, FunctionWindow), functions::Table, 1>,
}

type TreeKey = (Filter, Option<Choice>);
type RowsKey = (Filter, Shape, Vec<(NodePath, Toggle)>);

impl Cache {
    pub fn forget_snapshot(&mut self) {
        self.incremental.iter_mut().for_each(|(_, incremental)| incremental.release_nodes());
        (self.trunk, self.rooted_trees) = Default::default();
        self.forget_tables();
    }

    pub fn forget_tables(&mut self) {
        (self.rows, self.functions) = Default::default();
    }

    fn catch_up(&mut self, scope: &Scope, classifier: &mut Classifier) {
        let (profile, unfolded) = (scope.profile, scope.filter.unfolded);
        self.rules.update(profile);
        let plain = &mut self.plain[usize::from(unfolded)];
        if plain.of_stack.len() < profile.stacks.len() {
            Arc::make_mut(plain).update(profile, classifier, !unfolded);
        }
    }

    /// After the transforms, with a node for each call of a runtime's functions too.
    pub fn nodes(&mut self, scope: &Scope, classifier: &mut Classifier) -> Arc<CallNodes> {
        self.catch_up(scope, classifier);
        let (profile, Filter { unfolded, transforms, .. }) = (scope.profile, scope.filter);
        let plain = &self.plain[usize::from(*unfolded)];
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
        transformed.update(profile, &self.rules, source, transforms)
    }

    /// The same, folded unless the filter says otherwise.
    pub fn shown_nodes(&mut self, scope: &Scope, classifier: &mut Classifier) -> Arc<CallNodes> {
        let choice = self.choice(scope, classifier);
        self.nodes_by(scope, classifier, choice.as_ref())
    }

    fn choice(&mut self, scope: &Scope, classifier: &mut Classifier) -> Option<Choice> {
        if scope.filter.unfolded {
            return None;
        }
        self.catch_up(scope, classifier);
        let find = || trunk_functions(scope.profile, &self.rules, &self.plain[0]);
        Choice::new(scope, &self.rules, self.trunk.get_or_insert_with(find))
    }

    fn nodes_by(
        &mut self,
        scope: &Scope,
        classifier: &mut Classifier,
        choice: Option<&Choice>,
    ) -> Arc<CallNodes> {
        let nodes = self.nodes(scope, classifier);
        let Some(choice) = choice else { return nodes };
        let key = (choice.clone(), scope.filter.transforms.clone());
        self.folded.slot(key, Folded::default).update(scope.profile, &self.rules, &nodes, choice)
    }

    /// A tree in which each function has its whole total, since no runtime is folded.
    pub fn function_tree(&mut self, scope: &Scope, classifier: &mut Classifier) -> Arc<CallTree> {
        self.incremental(scope, classifier, None).tree.clone()
    }

    /// The tree as the flame graph and the call tree show it.
    pub fn tree(
        &mut self,
        scope: &Scope,
        classifier: &mut Classifier,
        roots: Roots,
    ) -> Arc<CallTree> {
        let choice = self.choice(scope, classifier);
        let merged = self.incremental(scope, classifier, choice.clone()).tree.clone();
        if roots == Roots::Merged {
            return merged;
        }
        let (nodes, filter) = (self.nodes_by(scope, classifier, choice.as_ref()), scope.filter);
        let key = ((Filter { range: filter.range.clone(), ..slot_key(filter) }, choice), roots);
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
        let choice = self.choice(scope, classifier);
        let by_pair = &self.incremental(scope, classifier, choice).by_pair;
        let sums = (0..=u16::MAX).map(PairId).zip(by_pair);
        sums.map(|(pair, &sum)| (pair, sum)).filter(|&(_, sum)| sum != 0).collect()
    }

    fn incremental(
        &mut self,
        scope: &Scope,
        classifier: &mut Classifier,
        choice: Option<Choice>,
    ) -> &IncrementalTree {
        let nodes = self.nodes_by(scope, classifier, choice.as_ref());
        let key = (slot_key(scope.filter), choice);
        let is_new = self.incremental.iter_mut().all(|(known, _)| *known != key);
        let weights = self
            .incremental
            .iter_mut()
            .find(|(known, _)| is_new && selection_key(&known.0) == selection_key(&key.0))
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
    let Filter { threads, range, metric, show_idle, tags, step, mut transforms, .. } =
        filter.clone();
    transforms.retain(|transform| transform.slice_name().is_some());
    let range = range.map(|_| 0..0);
    Filter { threads, range, metric, show_idle, tags, step, transforms, ..Filter::default() }
}
