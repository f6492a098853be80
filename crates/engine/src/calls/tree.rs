//! Call nodes with the weights of one selection.

use std::collections::BTreeMap;
use std::sync::Arc;

use flamewatch_profile::{Classifier, PairId, StackId};
use flamewatch_protocol::{NodeKey, Roots};
use hashbrown::HashMap;

use super::nodes::{CallNode, CallNodes, DROPPED, adopt};
use crate::scope::{Scope, tag_keys};
use crate::search::Search;

/// All vectors but `leaves` are indexed by node. Nodes with no total are not part of the tree.
pub struct CallTree {
    pub nodes: Arc<Vec<CallNode>>,
    pub leaves: Vec<Leaf>,
    pub own: Vec<i64>,
    pub total: Vec<i64>,
    pub category: Vec<PairId>,
}

/// The self weight of one stack.
#[derive(Clone, Copy, Debug)]
pub struct Leaf {
    pub stack: StackId,
    pub node: u32,
    pub category: PairId,
    pub weight: i64,
}

impl CallTree {
    pub fn new(
        scope: &Scope,
        classifier: &Classifier,
        nodes: &CallNodes,
        weights: &[i64],
        roots: Roots,
    ) -> Self {
        let leaf = |stack: StackId, weight: i64| {
            let pair = classifier.of_stack(stack);
            let is_hidden = |category| scope.hides(category) || scope.hides_as_idle(category);
            let node = nodes.of_stack[stack.index()];
            let counts = weight != 0 && node != DROPPED && !is_hidden(scope.category(pair));
            counts.then_some(Leaf { stack, node, category: pair, weight })
        };
        let category = heaviest_categories(scope, classifier, nodes, weights);
        if roots == Roots::Merged {
            let leaves =
                weights.iter().enumerate().filter_map(|(stack, &w)| leaf(StackId::new(stack), w));
            return Self::weigh(nodes.nodes.clone(), leaves.collect(), category);
        }
        let mut grafted = Grafted { nodes: vec![nodes.nodes[0]], leaves: Vec::new() };
        grafted.nodes[0].first_child = 0;
        for (key, weights) in weights_by_root(scope, roots) {
            let leaves =
                weights.into_iter().filter_map(|(stack, weight)| leaf(stack, weight.max(0)));
            grafted.add(key, &nodes.nodes, &category, leaves);
        }
        let category = grafted.nodes.iter().map(|node| node.category).collect();
        Self::weigh(Arc::new(grafted.nodes), grafted.leaves, category)
    }

    /// The tree of only those stacks that hold a match.
    pub fn narrowed(&self, search: &Search) -> Self {
        Self::weigh(
            self.nodes.clone(),
            self.leaves_matching(search).collect(),
            self.category.clone(),
        )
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

    fn weigh(nodes: Arc<Vec<CallNode>>, leaves: Vec<Leaf>, category: Vec<PairId>) -> Self {
        let mut own = vec![0i64; nodes.len()];
        for leaf in &leaves {
            own[leaf.node as usize] = own[leaf.node as usize].saturating_add(leaf.weight);
        }
        let mut total = own.clone();
        sum_upwards(&mut total, |node| nodes[node].parent as usize);
        Self { nodes, leaves, own, total, category }
    }
}

fn sum_upwards(weights: &mut [i64], parent: impl Fn(usize) -> usize) {
    for row in (1..weights.len()).rev() {
        if weights[row] != 0 {
            weights[parent(row)] = weights[parent(row)].saturating_add(weights[row]);
        }
    }
}

/// Where the stacks of a node disagree, the heaviest has the say.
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
                categories[node as usize] = match &nodes.end_categories {
                    Some(ends) => ends[stack],
                    None => classifier.of_stack(StackId::new(stack)),
                };
            }
        }
    }
    categories
}

fn weights_by_root(scope: &Scope, roots: Roots) -> BTreeMap<NodeKey, HashMap<StackId, i64>> {
    let mut groups: BTreeMap<NodeKey, HashMap<StackId, i64>> = BTreeMap::new();
    let profile = scope.profile;
    let tag_key = if let Roots::Tag(place) = roots {
        tag_keys(profile).get(place as usize).copied()
    } else {
        None
    };
    for &thread in &scope.threads {
        scope.each_weight(thread, |stack, tags, weight| {
            let key = match roots {
                Roots::Processes => NodeKey::Process(profile[thread].process.0),
                Roots::Tag(_) => NodeKey::Tag(
                    profile[tags]
                        .iter()
                        .find(|tag| Some(tag.key) == tag_key)
                        .map(|tag| tag.value.0),
                ),
                _ => NodeKey::Thread(thread.0),
            };
            let sum = groups.entry(key).or_default().entry(stack).or_default();
            *sum = sum.saturating_add(weight);
        });
    }
    groups
}

/// A tree with a copy of the nodes in use below the root of each thread, process or tag.
struct Grafted {
    nodes: Vec<CallNode>,
    leaves: Vec<Leaf>,
}

impl Grafted {
    fn add(
        &mut self,
        key: NodeKey,
        source: &[CallNode],
        category: &[PairId],
        leaves: impl Iterator<Item = Leaf>,
    ) {
        let root = adopt(&mut self.nodes, 0, CallNode::new(key));
        let mut copies: HashMap<u32, u32> = [(0, root)].into();
        let mut missing = Vec::new();
        for leaf in leaves {
            let mut at = leaf.node;
            while !copies.contains_key(&at) {
                missing.push(at);
                at = source[at as usize].parent;
            }
            let mut copy = copies[&at];
            while let Some(node) = missing.pop() {
                let like = CallNode { category: category[node as usize], ..source[node as usize] };
                copy = adopt(&mut self.nodes, copy, like);
                copies.insert(node, copy);
            }
            self.leaves.push(Leaf { node: copy, ..leaf });
        }
    }
}
