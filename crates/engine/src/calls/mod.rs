//! Call trees: the flame graph, the tree's rows, the function table and a node's details.

mod cache;
mod category_weights;
mod child_lists;
mod code;
mod deltas;
mod flame;
mod folding;
pub mod functions;
mod heaviest;
mod incremental;
pub mod labels;
mod matches;
pub mod nodes;
mod roots;
mod rows;
mod siblings;
mod summed_rows;
mod transforms;
pub mod tree;
mod walk;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use flamewatch_profile::{CategoryId, Classifier, PairId};
use flamewatch_protocol::*;

pub use cache::Cache;

use crate::scope::Scope;
use tree::{CallTree, Leaf};
use walk::Walk;

impl Cache {
    /// `unweighed` are categories to list even if no sample has them.
    pub fn totals(
        &mut self,
        scope: &Scope,
        classifier: &mut Classifier,
        unweighed: &[CategoryId],
    ) -> Totals {
        let mut sums: Vec<Option<i64>> = vec![None; scope.profile.categories.count()];
        unweighed.iter().for_each(|category| sums[usize::from(category.0)] = Some(0));
        for (pair, weight) in self.pairs(scope, classifier) {
            let sum = sums[usize::from(scope.category(pair).0)].get_or_insert(0);
            *sum = sum.saturating_add(weight);
        }
        let mut totals = Totals { search_fault: scope.search.fault.clone(), ..Totals::default() };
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
        let tree = self.tree(scope, classifier, shape.roots);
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
        let tree = self.tree(scope, classifier, shape.roots);
        let rows =
            self.rows.get_or_make((scope.filter.clone(), shape, window.toggles.clone()), || {
                let found = scope.search.is_active().then(|| tree.narrowed(scope.search));
                rows::flatten(
                    scope,
                    &Walk::new(found.as_ref().unwrap_or(&tree), shape.inverted),
                    &window.toggles,
                )
            });
        Tree { total: scope.value(tree.total[0]), ..rows::window(scope, &rows, window) }
    }

    pub fn heaviest(
        &mut self,
        scope: &Scope,
        classifier: &mut Classifier,
        shape: Shape,
        window: &HeaviestWindow,
    ) -> Heaviest {
        let tree = self.found_tree(scope, classifier, shape.roots);
        heaviest::heaviest(scope, &Walk::new(&tree, shape.inverted), window)
    }

    pub fn nth_match(
        &mut self,
        scope: &Scope,
        classifier: &mut Classifier,
        shape: Shape,
        index: i32,
    ) -> Match {
        let tree = self.found_tree(scope, classifier, shape.roots);
        matches::nth(|key| scope.search.matches_node(key), &Walk::new(&tree, shape.inverted), index)
    }

    /// The node that best stands for a function: its top row if it has one, else its heaviest.
    pub fn locate(
        &mut self,
        scope: &Scope,
        classifier: &mut Classifier,
        shape: Shape,
        key: NodeKey,
    ) -> Match {
        let tree = self.tree(scope, classifier, shape.roots);
        let tree = tree.with_only(tree.leaves_below(|_, node| node.key == key));
        let (walk, path) = (Walk::new(&tree, shape.inverted), vec![key]);
        match shape.inverted && walk.find(&path).is_some() {
            true => Match { index: 0, count: 1, path },
            false => matches::nth(|other| other == key, &walk, 0),
        }
    }

    pub fn functions(
        &mut self,
        scope: &Scope,
        classifier: &mut Classifier,
        window: &FunctionWindow,
    ) -> Functions {
        let tree = self.function_tree(scope, classifier);
        let order = FunctionWindow { rows: 0..0, selected: None, ..window.clone() };
        let key = (scope.filter.clone(), order);
        self.functions
            .get_or_make(key, || functions::Table::new(scope, &tree, window))
            .window(scope, window)
    }

    /// With a search, a node weighs what its row in the call tree does: the stacks that hold a match.
    pub fn tree_of_details(
        &mut self,
        scope: &Scope,
        classifier: &mut Classifier,
        roots: Roots,
        path: &[NodeKey],
    ) -> Arc<CallTree> {
        match path.is_empty() || scope.filter.only_marks {
            true => self.tree(scope, classifier, roots),
            false => self.found_tree(scope, classifier, roots),
        }
    }

    pub fn details(
        &mut self,
        scope: &Scope,
        classifier: &mut Classifier,
        shape: Shape,
        path: &NodePath,
    ) -> NodeDetails {
        let all = scope.value(self.tree(scope, classifier, shape.roots).total[0]);
        let tree = self.tree_of_details(scope, classifier, shape.roots, path);
        // The root is the same in the inverted tree, and cheaper to read without inverting.
        let walk = Walk::new(&tree, shape.inverted && !path.is_empty());
        let mut details = NodeDetails { path: path.clone(), all, ..NodeDetails::default() };
        let Some(node) = walk.find(path) else { return details };
        let mut pairs: BTreeMap<PairId, i64> = BTreeMap::new();
        if path.is_empty() {
            let all = self.pairs(scope, classifier).into_iter();
            pairs.extend(all.filter(|&(pair, _)| scope.shows(pair)));
        } else {
            for leaf in walk.leaves(&node) {
                let sum = pairs.entry(leaf.category).or_default();
                *sum = sum.saturating_add(leaf.weight);
            }
        }
        details.label = Some(labels::label(scope.profile, node.key));
        (details.total, details.own) = (scope.value(node.total), scope.value(node.own));
        (details.inlined, details.category) = (node.inlined, scope.category(node.category).0);
        details.categories = category_shares(scope, pairs);
        details
    }

    /// By stack, whether it is part of the highlighted node or function.
    pub fn highlighted(
        &mut self,
        scope: &Scope,
        classifier: &mut Classifier,
        highlight: &Highlight,
    ) -> Vec<bool> {
        match highlight {
            Highlight::Function(key) => {
                let tree = self.function_tree(scope, classifier);
                by_stack(scope, tree.leaves_below(|_, node| node.key == *key))
            }
            Highlight::Node(shape, path) => {
                let tree = self.tree(scope, classifier, shape.roots);
                let walk = Walk::new(&tree, shape.inverted);
                by_stack(scope, walk.find(path).into_iter().flat_map(|node| walk.leaves(&node)))
            }
        }
    }

    /// By stack, whether it is in the selection and matches the search.
    pub fn found(&mut self, scope: &Scope, classifier: &mut Classifier) -> Vec<bool> {
        by_stack(scope, self.found_tree(scope, classifier, Roots::Merged).leaves.iter().copied())
    }
}

fn by_stack(scope: &Scope, leaves: impl Iterator<Item = Leaf>) -> Vec<bool> {
    let mut flags = vec![false; scope.profile.stacks.len()];
    leaves.for_each(|leaf| flags[leaf.stack.index()] = true);
    flags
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
