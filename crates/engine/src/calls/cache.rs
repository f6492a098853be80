//! The steps from a filter to a tree, each kept for the next query.
//!
//! Two of them are independent. The selection gives a weight for each stack, and the transforms give
//! a node for each stack. So dragging a range never rebuilds nodes, and a transform reads no sample.

use std::sync::Arc;

use flamewatch_profile::Classifier;
use flamewatch_protocol::{Filter, FunctionWindow, NodePath, Roots, Shape, Toggle, Transform};

use super::nodes::CallNodes;
use super::tree::CallTree;
use super::{functions, rows, transforms};
use crate::recent::Recent;
use crate::scope::Scope;

#[derive(Default)]
pub struct Cache {
    /// Folded, then unfolded. They grow with the profile.
    plain: [Arc<CallNodes>; 2],
    transformed: Recent<(bool, Vec<Transform>), CallNodes, 3>,
    weights: Recent<Filter, Vec<i64>, 2>,
    trees: Recent<(Filter, Roots), CallTree, 4>,
    pub(super) rows: Recent<RowsKey, Vec<rows::Row>, 1>,
    pub(super) functions: Recent<(Filter, FunctionWindow), functions::Table, 1>,
}

type RowsKey = (Filter, Shape, Vec<(NodePath, Toggle)>);

impl Cache {
    pub fn forget_weights(&mut self) {
        *self = Self { plain: std::mem::take(&mut self.plain), ..Self::default() };
    }

    /// By stack, before any transform or hidden category drops it.
    pub fn weights(&mut self, scope: &Scope) -> Arc<Vec<i64>> {
        let Filter { threads, range, metric, show_idle, tags, mut transforms, .. } =
            scope.filter.clone();
        transforms.retain(|transform| matches!(transform, Transform::WithinSlices(_)));
        let key =
            Filter { threads, range, metric, show_idle, tags, transforms, ..Filter::default() };
        self.weights.get_or_make(key, || scope.stack_weights())
    }

    pub fn nodes(&mut self, scope: &Scope, classifier: &mut Classifier) -> Arc<CallNodes> {
        let (profile, Filter { unfolded, transforms, .. }) = (scope.profile, scope.filter);
        if transforms.is_empty() {
            let plain = &mut self.plain[usize::from(*unfolded)];
            if plain.of_stack.len() < profile.stacks.len() {
                Arc::make_mut(plain).update(profile, classifier, !unfolded);
            }
            return plain.clone();
        }
        self.transformed.get_or_make((*unfolded, transforms.clone()), || {
            let mut unmerged = CallNodes::unmerged();
            unmerged.update(profile, classifier, !unfolded);
            transforms::transformed(profile, &unmerged, transforms)
        })
    }

    pub fn tree(
        &mut self,
        scope: &Scope,
        classifier: &mut Classifier,
        roots: Roots,
    ) -> Arc<CallTree> {
        let key = (Filter { search: String::new(), regex: false, ..scope.filter.clone() }, roots);
        let (weights, nodes) = (self.weights(scope), self.nodes(scope, classifier));
        self.trees.get_or_make(key, || CallTree::new(scope, classifier, &nodes, &weights, roots))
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
}
