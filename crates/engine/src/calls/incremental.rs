//! A call tree that is updated as its selection changes, in time proportional to the change.
//!
//! [`CallTree::new`] builds the same tree from scratch, and the tests check that the two agree.

use std::sync::Arc;

use flamewatch_profile::{Classifier, PairId, StackId};

use super::category_weights::CategoryWeights;
use super::deltas::Deltas;
use super::nodes::{CallNodes, DROPPED};
use super::summed_rows::SummedRows;
use super::tree::{CallTree, Leaf};
use crate::scope::Scope;

/// A stack's weight, before and after.
pub struct Change {
    pub stack: StackId,
    pub old: i64,
    pub new: i64,
}

/// The self weight of each stack, before any transform or hidden category drops it.
#[derive(Clone, Default)]
pub struct StackWeights {
    rows: SummedRows,
    sums: Vec<i64>,
}

impl StackWeights {
    /// Returns the stacks that changed, or `None` if all were summed again.
    fn follow(&mut self, scope: &Scope, deltas: &mut Deltas) -> Option<Vec<Change>> {
        let (stacks, least) = (scope.profile.stacks.len(), scope.least_weight());
        deltas.make_room(stacks);
        let has_followed =
            self.rows.follow(scope, |_, stack, _, weight| deltas.add(stack.index(), weight));
        if !has_followed {
            deltas.drain(|_, _| None);
            let mut sums = vec![0i64; stacks];
            self.rows = SummedRows::count(scope, |_, stack, _, weight| {
                sums[stack.index()] = sums[stack.index()].saturating_add(weight);
            });
            self.sums = sums;
            return None;
        }
        self.sums.resize(stacks, 0);
        let mut changes = Vec::new();
        deltas.drain(|stack, change| {
            let old = self.sums[stack];
            self.sums[stack] += change;
            let (old, new) = (old.max(least), self.sums[stack].max(least));
            changes.push(Change { stack: StackId::new(stack), old, new });
            None
        });
        Some(changes)
    }

    fn changes_from_nothing(&self, scope: &Scope) -> Vec<Change> {
        let least = scope.least_weight();
        let clamped = self.sums.iter().map(|&sum| sum.max(least)).enumerate();
        let clamped = clamped.filter(|&(_, weight)| weight != 0);
        clamped.map(|(stack, new)| Change { stack: StackId::new(stack), old: 0, new }).collect()
    }
}

#[derive(Default)]
pub struct IncrementalTree {
    pub weights: StackWeights,
    pub tree: Arc<CallTree>,
    /// The weight of each category, hidden ones too.
    pub by_pair: Vec<i64>,
    /// Where each stack is among the tree's leaves, while it is.
    leaf_of_stack: Vec<u32>,
    category_weights: Option<CategoryWeights>,
}

impl IncrementalTree {
    pub fn starting_from(weights: StackWeights) -> Self {
        Self { weights, ..Self::default() }
    }

    /// Lets go of the nodes until the next [`Self::follow`], so that they can grow in place.
    pub fn release_nodes(&mut self) {
        Arc::make_mut(&mut self.tree).nodes = Arc::default();
    }

    pub fn follow(
        &mut self,
        scope: &Scope,
        classifier: &Classifier,
        nodes: &CallNodes,
        deltas: &mut Deltas,
    ) {
        let is_sound = !self.tree.total.is_empty()
            && self.category_weights.is_some() == nodes.has_mixed_categories;
        let changes =
            self.weights.follow(scope, deltas).filter(|_| is_sound).unwrap_or_else(|| {
                self.clear(nodes);
                self.weights.changes_from_nothing(scope)
            });
        if changes.is_empty() && Arc::ptr_eq(&self.tree.nodes, &nodes.nodes) {
            return;
        }
        self.grow(nodes);
        deltas.make_room(nodes.nodes.len());
        self.change_leaves(scope, classifier, nodes, &changes, deltas);
        let tree = Arc::make_mut(&mut self.tree);
        deltas.drain(|node, change| {
            tree.total[node] = tree.total[node].saturating_add(change);
            (node != 0).then(|| tree.nodes[node].parent as usize)
        });
        if let Some(category_weights) = &mut self.category_weights {
            category_weights.follow(
                scope.profile,
                classifier,
                nodes,
                &changes,
                deltas,
                &mut tree.category,
            );
        }
    }

    fn clear(&mut self, nodes: &CallNodes) {
        let zeros = || vec![0; nodes.nodes.len()];
        self.tree = Arc::new(CallTree { own: zeros(), total: zeros(), ..CallTree::default() });
        self.by_pair.clear();
        self.leaf_of_stack = vec![0; nodes.of_stack.len()];
        self.category_weights = nodes.has_mixed_categories.then(CategoryWeights::default);
    }

    fn grow(&mut self, nodes: &CallNodes) {
        let tree = Arc::make_mut(&mut self.tree);
        tree.nodes = nodes.nodes.clone();
        tree.own.resize(tree.nodes.len(), 0);
        tree.total.resize(tree.nodes.len(), 0);
        tree.category.extend(tree.nodes[tree.category.len()..].iter().map(|node| node.category));
        self.leaf_of_stack.resize(nodes.of_stack.len(), 0);
    }

    fn change_leaves(
        &mut self,
        scope: &Scope,
        classifier: &Classifier,
        nodes: &CallNodes,
        changes: &[Change],
        deltas: &mut Deltas,
    ) {
        let tree = Arc::make_mut(&mut self.tree);
        for &Change { stack, old, new } in changes {
            let (node, pair) = (nodes.of_stack[stack.index()], classifier.of_stack(stack));
            if node == DROPPED || old == new {
                continue;
            }
            let sum = sum_of(&mut self.by_pair, pair);
            *sum = sum.saturating_add(new - old);
            if !scope.shows(pair) {
                continue;
            }
            tree.own[node as usize] = tree.own[node as usize].saturating_add(new - old);
            deltas.add(node as usize, new - old);
            let place = &mut self.leaf_of_stack[stack.index()];
            if old == 0 {
                *place = tree.leaves.len() as u32;
                tree.leaves.push(Leaf { stack, node, category: pair, weight: new });
            } else if new == 0 {
                let place = *place;
                tree.leaves.swap_remove(place as usize);
                if let Some(moved) = tree.leaves.get(place as usize) {
                    self.leaf_of_stack[moved.stack.index()] = place;
                }
            } else {
                tree.leaves[*place as usize].weight = new;
            }
        }
    }
}

fn sum_of(by_pair: &mut Vec<i64>, pair: PairId) -> &mut i64 {
    let place = usize::from(pair.0);
    by_pair.resize(by_pair.len().max(place + 1), 0);
    &mut by_pair[place]
}
