//! A node takes the category of its heaviest stack.

use flamewatch_profile::{Classifier, PairId, Profile, StackId};

use super::deltas::Deltas;
use super::incremental::Change;
use super::nodes::{CallNodes, DROPPED};

/// Lists of the stacks that end at each node, newest first. The root stack ends each list.
#[derive(Default)]
pub struct CategoryWeights {
    /// By node.
    newest: Vec<StackId>,
    has_mixed_categories: Vec<bool>,
    /// By stack.
    earlier: Vec<StackId>,
    totals: Vec<i64>,
}

impl CategoryWeights {
    pub fn follow(
        &mut self,
        profile: &Profile,
        classifier: &Classifier,
        nodes: &CallNodes,
        changes: &[Change],
        deltas: &mut Deltas,
        categories: &mut [PairId],
    ) {
        self.grow(classifier, nodes);
        changes.iter().for_each(|change| deltas.add(change.stack.index(), change.new - change.old));
        let mut changed_nodes = Vec::new();
        deltas.drain(|stack, change| {
            self.totals[stack] = self.totals[stack].saturating_add(change);
            let node = nodes.of_stack[stack] as usize;
            changed_nodes
                .extend((self.has_mixed_categories.get(node) == Some(&true)).then_some(node));
            (stack != 0).then(|| profile.stacks[stack].parent.index())
        });
        changed_nodes.into_iter().for_each(|node| deltas.add(node, 1));
        deltas.drain(|node, _| {
            let stacks = std::iter::successors(Some(self.newest[node]), |stack| {
                Some(self.earlier[stack.index()])
            });
            let heaviest = stacks
                .take_while(|&stack| stack != StackId::ROOT)
                .filter(|stack| self.totals[stack.index()] > 0)
                .max_by_key(|stack| self.totals[stack.index()]);
            categories[node] = heaviest
                .map_or(nodes.nodes[node].category, |stack| nodes.category_of(classifier, stack));
            None
        });
    }

    fn grow(&mut self, classifier: &Classifier, nodes: &CallNodes) {
        self.newest.resize(nodes.nodes.len(), StackId::ROOT);
        self.has_mixed_categories.resize(nodes.nodes.len(), false);
        self.totals.resize(nodes.of_stack.len(), 0);
        for (stack, &node) in nodes.of_stack.iter().enumerate().skip(self.earlier.len()) {
            let (stack, mut earlier) = (StackId::new(stack), StackId::ROOT);
            if node != DROPPED && node != 0 {
                let node = node as usize;
                earlier = std::mem::replace(&mut self.newest[node], stack);
                self.has_mixed_categories[node] |=
                    nodes.category_of(classifier, stack) != nodes.nodes[node].category;
            }
            self.earlier.push(earlier);
        }
    }
}
