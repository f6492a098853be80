//! Finds a node's child by its key, or adds it.
//!
//! A look-up costs a few cache misses and usually finds nothing, since stacks with the same parent
//! already differ. So it is done only below nodes into which several stacks have merged.

use flamewatch_protocol::NodeKey;
use hashbrown::HashMap;

use super::nodes::{CallNode, add_child, children};

/// Up to this many children, walking the sibling links is faster than hashing.
const LINKED_CHILDREN: usize = 4;

#[derive(Clone)]
pub struct Siblings {
    /// By node.
    lookups: Vec<ChildLookup>,
    index: HashMap<(u32, NodeKey), u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum ChildLookup {
    /// Only one stack maps to the parent, so its children are distinct.
    Single,
    Joined,
    /// All the children are in the index.
    Indexed,
}

impl Default for Siblings {
    fn default() -> Self {
        Self { lookups: vec![ChildLookup::Single], index: HashMap::new() }
    }
}

impl Siblings {
    /// Records that another stack maps to this node.
    pub fn join(&mut self, node: u32) {
        let lookup = &mut self.lookups[node as usize];
        if *lookup == ChildLookup::Single {
            *lookup = ChildLookup::Joined;
        }
    }

    /// `is_distinct` says that no earlier row with the same parent row had this key.
    #[inline]
    pub fn find_or_add(
        &mut self,
        nodes: &mut Vec<CallNode>,
        parent: u32,
        node: CallNode,
        is_distinct: bool,
    ) -> u32 {
        let is_new = is_distinct && self.lookups[parent as usize] == ChildLookup::Single;
        if !is_new && let Some(known) = self.find(nodes, parent, node.key) {
            self.join(known);
            return known;
        }
        let id = add_child(nodes, parent, node);
        self.lookups.push(ChildLookup::Single);
        if self.lookups[parent as usize] == ChildLookup::Indexed {
            self.index.insert((parent, node.key), id);
        }
        id
    }

    fn find(&mut self, nodes: &[CallNode], parent: u32, key: NodeKey) -> Option<u32> {
        if self.lookups[parent as usize] != ChildLookup::Indexed {
            let mut linked = children(nodes, parent);
            let has_key = |&child: &u32| nodes[child as usize].key == key;
            if let Some(child) = linked.by_ref().take(LINKED_CHILDREN).find(has_key) {
                return Some(child);
            }
            linked.next()?;
            let entry = |child: u32| ((parent, nodes[child as usize].key), child);
            self.index.extend(children(nodes, parent).map(entry));
            self.lookups[parent as usize] = ChildLookup::Indexed;
        }
        self.index.get(&(parent, key)).copied()
    }
}
