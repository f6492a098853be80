//! The changes of the nodes that an answer shows.

use flamewatch_protocol::{Changes, Flame, NodeKey, Tree};
use hashbrown::HashMap;

use super::statistics::Significance;
use super::weighed::Weighed;
use crate::calls::tree::CallTree;

const ROOT: usize = 0;

/// The shown nodes as a small tree of their own. Parents come before children.
pub struct Paths {
    parents: Vec<usize>,
    children: HashMap<(usize, NodeKey), usize>,
    /// Those to answer for, in order. `None` for a box of several narrow nodes.
    shown: Vec<Option<usize>>,
}

impl Paths {
    fn new() -> Self {
        Self { parents: vec![ROOT], children: HashMap::new(), shown: Vec::new() }
    }

    pub fn of_node(path: &[NodeKey]) -> Self {
        let mut paths = Self::new();
        let node = path.iter().fold(ROOT, |parent, &key| paths.add(parent, key));
        Self { shown: vec![Some(node)], ..paths }
    }

    pub fn of_flame(flame: &Flame) -> Self {
        let mut paths = Self::new();
        for flame_box in &flame.boxes {
            let parent = paths.shown.get(flame_box.parent as usize).copied().flatten();
            let node = flame_box.label.map(|label| match flame.labels[label as usize].key {
                NodeKey::All => ROOT,
                key => paths.add(parent.unwrap_or(ROOT), key),
            });
            paths.shown.push(node);
        }
        paths
    }

    pub fn of_rows(tree: &Tree) -> Self {
        let mut paths = Self::new();
        let mut lineage = vec![ROOT];
        for (depth, &key) in tree.above.iter().enumerate() {
            lineage.push(paths.add(lineage[depth], key));
        }
        for row in &tree.rows {
            lineage.truncate(row.depth as usize + 1);
            let node = paths.add(lineage[lineage.len() - 1], row.label.key);
            lineage.push(node);
            paths.shown.push(Some(node));
        }
        paths
    }

    fn add(&mut self, parent: usize, key: NodeKey) -> usize {
        self.parents.push(parent);
        self.children.insert((parent, key), self.parents.len() - 1);
        self.parents.len() - 1
    }

    /// `tree` is the blend's. Each of its stacks goes to the deepest shown node on its way.
    pub fn changes(
        &self,
        tree: &CallTree,
        inverted: bool,
        weighed: &Weighed,
        significance: &Significance,
    ) -> Vec<Changes> {
        let runs = weighed.weights.len();
        let of = |node: usize| node * runs..(node + 1) * runs;
        let mut total = vec![0.0; self.parents.len() * runs];
        let mut own = total.clone();
        let reached = if inverted { Vec::new() } else { self.reached_from_the_root(tree) };
        for leaf in &tree.leaves {
            let (deepest, owner) = match reached.get(leaf.node as usize) {
                Some(&(deepest, ends_there)) => (deepest, ends_there.then_some(deepest)),
                None => self.reached_from_a_leaf(tree, leaf.node),
            };
            for (run, weight) in weighed.of_stack(leaf.stack).enumerate() {
                total[deepest * runs + run] += weight;
                owner.inspect(|owner| own[owner * runs + run] += weight);
            }
        }
        for (node, &parent) in self.parents.iter().enumerate().skip(1).rev() {
            (0..runs).for_each(|run| total[parent * runs + run] += total[node * runs + run]);
        }
        let changes = |node: usize| Changes {
            total: significance.change(&total[of(node)]),
            own: significance.change(&own[of(node)]),
        };
        self.shown.iter().map(|node| node.map(changes).unwrap_or_default()).collect()
    }

    /// By call node: the deepest shown node at or above it, and whether that is the node itself.
    fn reached_from_the_root(&self, tree: &CallTree) -> Vec<(usize, bool)> {
        let mut reached = vec![(ROOT, true)];
        for node in tree.nodes.iter().skip(1) {
            let (above, is_shown) = reached[node.parent as usize];
            let shown = is_shown.then(|| self.children.get(&(above, node.key))).flatten();
            reached.push(shown.map_or((above, false), |&shown| (shown, true)));
        }
        reached
    }

    /// The deepest shown node of the inverted tree, and the first, which has the self weight.
    fn reached_from_a_leaf(&self, tree: &CallTree, mut node: u32) -> (usize, Option<usize>) {
        let (mut deepest, mut first) = (ROOT, (node == 0).then_some(ROOT));
        while let Some(&shown) = self.children.get(&(deepest, tree.nodes[node as usize].key)) {
            (deepest, first) = (shown, first.or(Some(shown)));
            node = tree.nodes[node as usize].parent;
        }
        (deepest, first)
    }
}
