//! Walks a call tree from its roots, or inverted, from its leaves.
//!
//! The inverted tree is never built. An inverted node stores a cursor into each matching stack.
//! Expanding it moves every cursor to its caller.

use std::ops::Range;
use std::rc::Rc;

use flamewatch_profile::PairId;
use flamewatch_protocol::NodeKey;
use hashbrown::HashMap;

use super::nodes::children;
use super::tree::{CallTree, Leaf};
use crate::search::Search;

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
    /// The frames in a folded box, or those left out above a function.
    pub folded: u8,
    place: Place,
}

/// The children of a node that are too light to be shown on their own.
pub struct NarrowChildren {
    pub total: i64,
    pub heaviest: Node,
    pub has_match: bool,
}

enum Place {
    Upright(u32),
    /// The node's range in a list of cursors that it shares with its siblings.
    Inverted(Rc<Vec<Cursor>>, Range<usize>),
}

/// A leaf, and the next node on its way to the root.
#[derive(Clone, Copy, Default)]
struct Cursor {
    leaf: u32,
    next: u32,
    weight: i64,
}

/// The cursors that point at nodes with the same key.
struct CursorGroup {
    count: usize,
    total: i64,
    /// The weight and node of the heaviest cursor, which gives the group its category.
    heaviest: (i64, u32),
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
        let cursors = (0..).zip(&self.tree.leaves).map(|(index, leaf)| Cursor {
            leaf: index,
            next: leaf.node,
            weight: leaf.weight,
        });
        let place = Place::Inverted(Rc::new(cursors.collect()), 0..self.tree.leaves.len());
        Node { place, ..root }
    }

    /// In no particular order.
    pub fn children(&self, parent: &Node) -> Vec<Node> {
        self.children_where(parent, |_| true)
    }

    /// The children that weigh `least` or more, and the rest as one.
    pub fn heavy_children(
        &self,
        parent: &Node,
        least: f64,
        search: &Search,
    ) -> (Vec<Node>, Option<NarrowChildren>) {
        let Place::Upright(id) = parent.place else {
            let (heavy, light): (_, Vec<Node>) =
                self.children(parent).into_iter().partition(|child| child.total as f64 >= least);
            let total = light.iter().map(|node| node.total).fold(0, i64::saturating_add);
            let has_match = light.iter().any(|node| search.matches_node(node.key));
            let heaviest = light.into_iter().max_by_key(|node| (node.total, node.key));
            return (heavy, heaviest.map(|heaviest| NarrowChildren { total, heaviest, has_match }));
        };
        // Most children are light, and of those only the total is read.
        let CallTree { nodes, total: totals, child_lists, .. } = self.tree;
        child_lists.with(nodes, id, |children| {
            let (mut heavy, mut total, mut heaviest, mut has_match) =
                (Vec::new(), 0i64, None, false);
            for &child in children {
                match totals[child as usize] {
                    ..=0 => {}
                    weight if weight as f64 >= least => heavy.push(self.upright(child)),
                    weight => {
                        total = total.saturating_add(weight);
                        heaviest = heaviest.max(Some((weight, child)));
                        has_match |=
                            search.is_active() && search.matches_node(nodes[child as usize].key);
                    }
                }
            }
            (
                heavy,
                heaviest.map(|(_, id)| NarrowChildren {
                    total,
                    heaviest: self.upright(id),
                    has_match,
                }),
            )
        })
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
            Place::Inverted(all, own) => all[own.clone()].iter().any(|cursor| cursor.next != 0),
        }
    }

    /// The leaves that make up a node's total.
    pub fn leaves(&self, node: &Node) -> Vec<Leaf> {
        match &node.place {
            Place::Upright(top) => self.tree.leaves_below(|id, _| id == *top).collect(),
            Place::Inverted(all, own) => {
                all[own.clone()].iter().map(|c| self.tree.leaves[c.leaf as usize]).collect()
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
            Place::Inverted(all, own) => {
                self.step_to_callers(&all[own.clone()], wanted, parent.key == NodeKey::All)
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
            folded: self.folded_frames(id),
            place: Place::Upright(id),
        }
    }

    /// Runs differ in length, so a box gives that of the one that leads to its heaviest child.
    fn folded_frames(&self, id: u32) -> u8 {
        let CallTree { nodes, total, .. } = self.tree;
        let mut node = id as usize;
        if nodes[node].key.is_box() {
            let below = children(nodes, id).map(|child| child as usize);
            node = below.max_by_key(|&child| total[child]).unwrap_or(node);
        }
        nodes[node].folded
    }

    /// Groups the cursors by the key that they point at, and moves each to its caller.
    fn step_to_callers(
        &self,
        cursors: &[Cursor],
        wanted: impl Fn(NodeKey) -> bool,
        is_top: bool,
    ) -> Vec<Node> {
        // The nodes lie all over memory. In a loop of their own, many are fetched at once.
        let active = || cursors.iter().filter(|cursor| cursor.next != 0);
        let nodes = active().map(|cursor| &self.tree.nodes[cursor.next as usize]);
        let steps: Vec<(NodeKey, u32)> = nodes.map(|node| (node.key, node.parent)).collect();

        let (mut groups, mut places) = (Vec::<CursorGroup>::new(), HashMap::new());
        let mut moved: Vec<(usize, Cursor)> = Vec::with_capacity(steps.len());
        for (cursor, (key, next)) in active().zip(steps).filter(|(_, step)| wanted(step.0)) {
            let place = *places.entry(key).or_insert_with(|| {
                groups.push(CursorGroup { count: 0, total: 0, heaviest: (i64::MIN, 0) });
                groups.len() - 1
            });
            let group = &mut groups[place];
            group.count += 1;
            group.total = group.total.saturating_add(cursor.weight);
            group.heaviest = group.heaviest.max((cursor.weight, cursor.next));
            moved.push((place, Cursor { next, ..*cursor }));
        }

        let starts = groups.iter().scan(0, |end, it| Some(std::mem::replace(end, *end + it.count)));
        let mut ends: Vec<usize> = starts.collect();
        let mut sorted = vec![Cursor::default(); moved.len()];
        for (place, cursor) in moved {
            sorted[ends[place]] = cursor;
            ends[place] += 1;
        }
        let sorted = Rc::new(sorted);
        let node = |(CursorGroup { count, total, heaviest }, end): (CursorGroup, usize)| Node {
            total,
            own: if is_top { total } else { 0 },
            place: Place::Inverted(sorted.clone(), end - count..end),
            ..self.upright(heaviest.1)
        };
        groups.into_iter().zip(ends).map(node).collect()
    }
}
