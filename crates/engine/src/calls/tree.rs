//! Call nodes with the weights of one selection.

use std::sync::Arc;

use flamewatch_profile::{Classifier, PairId, StackId};
use flamewatch_protocol::Roots;

use super::child_lists::ChildLists;
use super::nodes::{CallNode, CallNodes, DROPPED};
use super::roots::Rooted;
use crate::scope::Scope;
use crate::search::Search;

/// All vectors but `leaves` are indexed by node. Nodes with no total are not part of the tree.
#[derive(Clone, Default)]
pub struct CallTree {
    pub nodes: Arc<Vec<CallNode>>,
    /// In no particular order.
    pub leaves: Vec<Leaf>,
    pub own: Vec<i64>,
    pub total: Vec<i64>,
    pub category: Vec<PairId>,
    pub child_lists: ChildLists,
}

/// The self weight of one stack.
#[derive(Clone, Copy, Debug)]
pub struct Leaf {
    pub stack: StackId,
    pub node: u32,
    pub category: PairId,
    pub weight: i64,
}

impl Leaf {
    /// `None` if the stack is no part of the tree.
    pub fn of(
        scope: &Scope,
        classifier: &Classifier,
        nodes: &CallNodes,
        stack: StackId,
        weight: i64,
    ) -> Option<Self> {
        let (node, category) = (nodes.of_stack[stack.index()], classifier.of_stack(stack));
        let counts = weight != 0 && node != DROPPED && scope.shows(category);
        counts.then_some(Self { stack, node, category, weight })
    }
}

impl CallTree {
    pub fn new(
        scope: &Scope,
        classifier: &Classifier,
        nodes: &CallNodes,
        weights: &[i64],
        roots: Roots,
    ) -> Self {
        let category = heaviest_categories(scope, classifier, nodes, weights);
        if roots != Roots::Merged {
            return Rooted::default().tree(scope, classifier, nodes, &category, roots);
        }
        let leaf =
            |(stack, &weight)| Leaf::of(scope, classifier, nodes, StackId::new(stack), weight);
        let leaves = weights.iter().enumerate().filter_map(leaf).collect();
        Self::weigh(nodes.nodes.clone(), leaves, category)
    }

    /// The tree of only those stacks that hold a match.
    pub fn narrowed(&self, search: &Search) -> Self {
        self.with_only(self.leaves_matching(search))
    }

    pub fn with_only(&self, leaves: impl Iterator<Item = Leaf>) -> Self {
        Self::weigh(self.nodes.clone(), leaves.collect(), self.category.clone())
    }

    pub fn leaves_matching(&self, search: &Search) -> impl Iterator<Item = Leaf> {
        self.leaves_below(|_, node| search.matches_node(node.key))
    }

    /// The leaves at or below any node that `is_top` accepts.
    pub fn leaves_below<F: Fn(u32, &CallNode) -> bool>(
        &self,
        is_top: F,
    ) -> impl Iterator<Item = Leaf> + use<'_, F> {
        let mut inside = vec![false; self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            inside[id] = inside[node.parent as usize] || is_top(id as u32, node);
        }
        self.leaves.iter().copied().filter(move |leaf| inside[leaf.node as usize])
    }

    pub fn weigh(nodes: Arc<Vec<CallNode>>, leaves: Vec<Leaf>, category: Vec<PairId>) -> Self {
        let mut own = vec![0i64; nodes.len()];
        for leaf in &leaves {
            own[leaf.node as usize] = own[leaf.node as usize].saturating_add(leaf.weight);
        }
        let mut total = own.clone();
        sum_upwards(&mut total, |node| nodes[node].parent as usize);
        Self { nodes, leaves, own, total, category, child_lists: ChildLists::default() }
    }
}

fn sum_upwards(weights: &mut [i64], parent: impl Fn(usize) -> usize) {
    for row in (1..weights.len()).rev() {
        if weights[row] != 0 {
            weights[parent(row)] = weights[parent(row)].saturating_add(weights[row]);
        }
    }
}

/// Gives each node the category of its heaviest stack.
fn heaviest_categories(
    scope: &Scope,
    classifier: &Classifier,
    nodes: &CallNodes,
    weights: &[i64],
) -> Vec<PairId> {
    let mut categories: Vec<PairId> = nodes.nodes.iter().map(|node| node.category).collect();
    if nodes.has_mixed_categories {
        let mut totals = weights.to_vec();
        sum_upwards(&mut totals, |stack| scope.profile.stacks[stack].parent.index());
        let mut heaviest = vec![0; categories.len()];
        for (stack, (&node, total)) in nodes.of_stack.iter().zip(totals).enumerate() {
            if node != DROPPED && total > heaviest[node as usize] {
                heaviest[node as usize] = total;
                categories[node as usize] = nodes.category_of(classifier, StackId::new(stack));
            }
        }
    }
    categories
}
