//! Finds a node's child by its key, or adds it.
//!
//! Looking is a few cache misses, and most of the time nothing can be there: rows of one table that
//! share a parent already differ. So it looks only where rows of several parents have come together.

use flamewatch_protocol::NodeKey;
use hashbrown::HashMap;

use super::nodes::{CallNode, adopt, children};

/// Links lead to this many children faster than a hash would.
const LINKED_CHILDREN: usize = 4;

#[derive(Clone)]
pub struct Siblings {
    /// By node.
    families: Vec<Family>,
    index: HashMap<(u32, NodeKey), u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
    /// Only one row stands for the parent.
    Single,
    Joined,
    /// All the children are in the index.
    Indexed,
}

impl Default for Siblings {
    fn default() -> Self {
        Self { families: vec![Family::Single], index: HashMap::new() }
    }
}

impl Siblings {
    /// Says that a further row stands for this node.
    pub fn join(&mut self, node: u32) {
        let family = &mut self.families[node as usize];
        if *family == Family::Single {
            *family = Family::Joined;
        }
    }

    /// `is_distinct` says that no earlier row with the same parent row had this key.
    #[inline]
    pub fn find_or_adopt(
        &mut self,
        nodes: &mut Vec<CallNode>,
        parent: u32,
        node: CallNode,
        is_distinct: bool,
    ) -> u32 {
        let is_new = is_distinct && self.families[parent as usize] == Family::Single;
        if !is_new && let Some(known) = self.find(nodes, parent, node.key) {
            self.join(known);
            return known;
        }
        let id = adopt(nodes, parent, node);
        self.families.push(Family::Single);
        if self.families[parent as usize] == Family::Indexed {
            self.index.insert((parent, node.key), id);
        }
        id
    }

    fn find(&mut self, nodes: &[CallNode], parent: u32, key: NodeKey) -> Option<u32> {
        if self.families[parent as usize] != Family::Indexed {
            let mut linked = children(nodes, parent);
            let has_key = |&child: &u32| nodes[child as usize].key == key;
            if let Some(child) = linked.by_ref().take(LINKED_CHILDREN).find(has_key) {
                return Some(child);
            }
            linked.next()?;
            let entry = |child: u32| ((parent, nodes[child as usize].key), child);
            self.index.extend(children(nodes, parent).map(entry));
            self.families[parent as usize] = Family::Indexed;
        }
        self.index.get(&(parent, key)).copied()
    }
}
