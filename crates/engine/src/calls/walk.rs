//! Walks a call tree from its roots, or inverted, from its leaves.
//!
//! The inverted tree is never built. One of its nodes is the set of leaves whose stacks end in that
//! node's path, and its children are found by moving each of them one caller up.

use flamewatch_profile::PairId;
use flamewatch_protocol::NodeKey;
use hashbrown::HashMap;

use super::nodes::children;
use super::tree::{CallTree, Leaf};

pub struct Walk<'a> {
    tree: &'a CallTree,
    pub inverted: bool,
}

pub struct Node {
    pub key: NodeKey,
    pub total: i64,
    pub own: i64,
    pub category: PairId,
    pub inlined: bool,
    place: Place,
}

enum Place {
    Upright(u32),
    Inverted(Vec<Climber>),
}

/// A leaf, and the next node on its way to the root.
#[derive(Clone, Copy)]
struct Climber {
    leaf: u32,
    next: u32,
}

impl<'a> Walk<'a> {
    pub fn new(tree: &'a CallTree, inverted: bool) -> Self {
        Self { tree, inverted }
    }

    pub fn root(&self) -> Node {
        let root = self.upright(0);
        if !self.inverted {
            return root;
        }
        let climbers = (0..)
            .zip(&self.tree.leaves)
            .map(|(index, leaf)| Climber { leaf: index, next: leaf.node });
        Node { place: Place::Inverted(climbers.collect()), ..root }
    }

    /// In no particular order.
    pub fn children(&self, parent: &Node) -> Vec<Node> {
        self.children_where(parent, |_| true)
    }

    pub fn child(&self, parent: &Node, key: NodeKey) -> Option<Node> {
        self.children_where(parent, |other| other == key).pop()
    }

    pub fn find(&self, path: &[NodeKey]) -> Option<Node> {
        path.iter().try_fold(self.root(), |node, &key| self.child(&node, key))
    }

    pub fn has_children(&self, parent: &Node) -> bool {
        match &parent.place {
            Place::Upright(_) => parent.total != parent.own,
            Place::Inverted(climbers) => climbers.iter().any(|climber| climber.next != 0),
        }
    }

    /// The leaves that make up a node's total.
    pub fn leaves(&self, node: &Node) -> Vec<Leaf> {
        match &node.place {
            Place::Upright(top) => self.tree.leaves_below(|id, _| id == *top).collect(),
            Place::Inverted(climbers) => {
                climbers.iter().map(|c| self.tree.leaves[c.leaf as usize]).collect()
            }
        }
    }

    fn children_where(&self, parent: &Node, wanted: impl Fn(NodeKey) -> bool) -> Vec<Node> {
        let nodes = &self.tree.nodes;
        let mut found: Vec<Node> = match &parent.place {
            Place::Upright(id) => children(nodes, *id)
                .filter(|&child| {
                    self.tree.total[child as usize] > 0 && wanted(nodes[child as usize].key)
                })
                .map(|child| self.upright(child))
                .collect(),
            Place::Inverted(climbers) => {
                let mut groups: HashMap<NodeKey, Vec<Climber>> = HashMap::new();
                for &climber in climbers.iter().filter(|climber| climber.next != 0) {
                    let key = nodes[climber.next as usize].key;
                    if wanted(key) {
                        groups.entry(key).or_default().push(climber);
                    }
                }
                groups
                    .into_values()
                    .map(|group| self.climb(group, parent.key == NodeKey::All))
                    .collect()
            }
        };
        found.retain(|node| node.total > 0);
        found
    }

    fn upright(&self, id: u32) -> Node {
        let (tree, index) = (self.tree, id as usize);
        Node {
            key: tree.nodes[index].key,
            total: tree.total[index],
            own: tree.own[index],
            category: tree.category[index],
            inlined: tree.nodes[index].inlined,
            place: Place::Upright(id),
        }
    }

    /// `climbers` is not empty, and all stand at nodes with one key. The heaviest gives the looks.
    fn climb(&self, mut climbers: Vec<Climber>, is_top: bool) -> Node {
        let (mut total, mut heaviest) = (0i64, (i64::MIN, 0));
        for climber in &mut climbers {
            let weight = self.tree.leaves[climber.leaf as usize].weight;
            total = total.saturating_add(weight);
            heaviest = heaviest.max((weight, climber.next));
            climber.next = self.tree.nodes[climber.next as usize].parent;
        }
        let own = if is_top { total } else { 0 };
        Node { total, own, place: Place::Inverted(climbers), ..self.upright(heaviest.1) }
    }
}
