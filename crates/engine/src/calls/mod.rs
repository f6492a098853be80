//! Call trees: the flame graph, the tree's rows and a node's details.
//!
//! Two caches are independent. The filter gives a weight for each stack, and the shape gives a node
//! for each stack. So dragging a range never rebuilds the nodes, and reshaping never reads a sample.

mod code;
mod flame;
mod folding;
mod labels;
pub mod nodes;
mod rows;
pub mod tree;
mod walk;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use flamewatch_profile::{CategoryId, Classifier, PairId, StackId};
use flamewatch_protocol::*;

use crate::scope::Scope;
use nodes::CallNodes;
use tree::CallTree;
use walk::Walk;

#[derive(Default)]
pub struct Cache {
    /// Folded, then unfolded.
    nodes: [CallNodes; 2],
    weights: Option<(Filter, Arc<Vec<i64>>)>,
    tree: Option<((Filter, Shape), Arc<CallTree>)>,
    rows: Option<(RowsKey, Vec<rows::Row>)>,
}

type RowsKey = (Filter, Shape, Vec<(NodePath, Toggle)>);

impl Cache {
    pub fn forget_weights(&mut self) {
        (self.weights, self.tree, self.rows) = (None, None, None);
    }

    /// `unweighed` are categories to list even if no sample has them.
    pub fn totals(
        &mut self,
        scope: &Scope,
        classifier: &Classifier,
        unweighed: &[CategoryId],
    ) -> Totals {
        let mut sums: Vec<Option<i64>> = vec![None; scope.profile.categories.count()];
        unweighed.iter().for_each(|category| sums[usize::from(category.0)] = Some(0));
        for (stack, &weight) in self.weights(scope).iter().enumerate().filter(|(_, w)| **w != 0) {
            let category = scope.category(classifier.of_stack(StackId::new(stack)));
            let sum = sums[usize::from(category.0)].get_or_insert(0);
            *sum = sum.saturating_add(weight);
        }
        let mut totals = Totals::default();
        for (category, sum) in (0..).map(CategoryId).zip(sums) {
            let Some(weight) = sum.map(|sum| scope.value(sum)) else { continue };
            if scope.hides_as_idle(category) {
                totals.idle += weight;
                continue;
            }
            totals.weight += if scope.hides(category) { 0.0 } else { weight };
            totals.categories.push((category.0, weight));
        }
        totals.categories.sort_by(|a, b| b.1.total_cmp(&a.1));
        totals
    }

    pub fn flame(
        &mut self,
        scope: &Scope,
        classifier: &mut Classifier,
        shape: Shape,
        window: &FlameWindow,
    ) -> Flame {
        let tree = self.tree(scope, classifier, shape);
        let mut flame = flame::lay_out(scope, &Walk::new(&tree, shape.inverted), window);
        flame.matched = scope.search.is_active().then(|| {
            let matching = tree.leaves_matching(scope.search);
            scope.value(matching.fold(0, |sum: i64, leaf| sum.saturating_add(leaf.weight)))
        });
        flame
    }

    pub fn rows(
        &mut self,
        scope: &Scope,
        classifier: &mut Classifier,
        shape: Shape,
        window: &TreeWindow,
    ) -> Tree {
        let key = (scope.filter.clone(), shape, window.toggles.clone());
        let rows = match self.rows.take().filter(|(cached, _)| *cached == key) {
            Some((_, rows)) => rows,
            None => {
                let mut tree = self.tree(scope, classifier, shape);
                if scope.search.is_active() {
                    tree = Arc::new(tree.narrowed(scope.search));
                }
                rows::flatten(scope, &Walk::new(&tree, shape.inverted), &window.toggles)
            }
        };
        let all = self.tree(scope, classifier, shape).total[0];
        let answer = Tree { total: scope.value(all), ..rows::window(scope, &rows, window) };
        self.rows = Some((key, rows));
        answer
    }

    pub fn details(
        &mut self,
        scope: &Scope,
        classifier: &mut Classifier,
        shape: Shape,
        path: &NodePath,
    ) -> NodeDetails {
        let tree = self.tree(scope, classifier, shape);
        let walk = Walk::new(&tree, shape.inverted);
        let mut details = NodeDetails {
            path: path.clone(),
            all: scope.value(tree.total[0]),
            ..NodeDetails::default()
        };
        let Some(node) = path.iter().try_fold(walk.root(), |node, &key| walk.child(&node, key))
        else {
            return details;
        };
        let mut pairs: BTreeMap<PairId, i64> = BTreeMap::new();
        for leaf in walk.leaves(&node) {
            let sum = pairs.entry(leaf.category).or_default();
            *sum = sum.saturating_add(leaf.weight);
        }
        details.label = Some(labels::label(scope.profile, node.key));
        (details.total, details.own) = (scope.value(node.total), scope.value(node.own));
        details.inlined = node.inlined;
        details.categories = category_shares(scope, pairs);
        details
    }

    fn weights(&mut self, scope: &Scope) -> Arc<Vec<i64>> {
        let key =
            Filter { search: String::new(), hidden_categories: Vec::new(), ..scope.filter.clone() };
        self.weights.take_if(|(cached, _)| *cached != key);
        let sum = |metric| scope.profile.stack_weights(metric, &scope.threads, key.range.as_ref());
        let weights = || (key.clone(), Arc::new(scope.metric.map(sum).unwrap_or_default()));
        self.weights.get_or_insert_with(weights).1.clone()
    }

    fn tree(&mut self, scope: &Scope, classifier: &mut Classifier, shape: Shape) -> Arc<CallTree> {
        let filter = Filter { search: String::new(), ..scope.filter.clone() };
        let key = (filter, Shape { inverted: false, ..shape });
        // Dropping the old tree first lets the nodes grow in place.
        self.tree.take_if(|(cached, _)| *cached != key);
        if let Some((_, tree)) = &self.tree {
            return tree.clone();
        }
        let weights = self.weights(scope);
        let nodes = &mut self.nodes[usize::from(shape.unfolded)];
        nodes.update(scope.profile, classifier, !shape.unfolded);
        let tree = Arc::new(CallTree::new(scope, classifier, nodes, &weights, shape.roots));
        self.tree.insert((key, tree)).1.clone()
    }
}

fn category_shares(scope: &Scope, pairs: BTreeMap<PairId, i64>) -> Vec<CategoryShare> {
    let mut pairs: Vec<(PairId, i64)> = pairs.into_iter().collect();
    pairs.sort_by_key(|&(pair, weight)| (scope.category(pair), Reverse(weight)));
    let label = |pair| scope.profile.categories.subcategory_label(pair);
    let mut shares: Vec<CategoryShare> = pairs
        .chunk_by(|a, b| scope.category(a.0) == scope.category(b.0))
        .map(|pairs| {
            let is_divided = pairs.iter().any(|&(pair, _)| label(pair) != "Other");
            let named =
                pairs.iter().map(|&(pair, weight)| (label(pair).to_owned(), scope.value(weight)));
            CategoryShare {
                category: scope.category(pairs[0].0).0,
                weight: pairs.iter().map(|&(_, weight)| scope.value(weight)).sum(),
                subcategories: named.filter(|_| is_divided).collect(),
            }
        })
        .collect();
    shares.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    shares
}
