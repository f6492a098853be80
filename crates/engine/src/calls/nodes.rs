//! Maps stacks to call nodes. Stacks that differ only in addresses or lines share a node.

use std::sync::Arc;

use flamewatch_profile::{CategoryPair, Classifier, Frame, PairId, Profile};
use flamewatch_protocol::NodeKey;
use hashbrown::HashMap;

use super::folding::folded_key;

/// Node 0 is the root, so 0 also means "none" in the links. Parents come before children.
#[derive(Clone, Copy, Debug)]
pub struct CallNode {
    pub key: NodeKey,
    pub parent: u32,
    pub first_child: u32,
    pub next_sibling: u32,
    /// That of the first stack to reach it.
    pub category: PairId,
    pub inlined: bool,
}

impl CallNode {
    pub fn new(key: NodeKey) -> Self {
        let category = CategoryPair::Other.into();
        Self { key, parent: 0, first_child: 0, next_sibling: 0, category, inlined: false }
    }
}

/// Appends `node` as a child of `parent`.
pub fn adopt(nodes: &mut Vec<CallNode>, parent: u32, node: CallNode) -> u32 {
    let id = nodes.len() as u32;
    let next_sibling = std::mem::replace(&mut nodes[parent as usize].first_child, id);
    nodes.push(CallNode { parent, first_child: 0, next_sibling, ..node });
    id
}

pub fn children(nodes: &[CallNode], parent: u32) -> impl Iterator<Item = u32> {
    let first = nodes[parent as usize].first_child;
    std::iter::successors(Some(first), |&node| Some(nodes[node as usize].next_sibling))
        .take_while(|&node| node != 0)
}

/// In place of a node: a transform has dropped the stack.
pub const DROPPED: u32 = u32::MAX;

#[derive(Clone)]
pub struct CallNodes {
    pub nodes: Arc<Vec<CallNode>>,
    pub of_stack: Vec<u32>,
    /// Some stacks that share a node differ in category.
    pub has_mixed_categories: bool,
    /// By stack, after transforms: the category of the frame that it now ends in.
    pub end_categories: Option<Vec<PairId>>,
    /// `None` keeps a node for each frame of each stack, with its own category and inlining.
    index: Option<HashMap<(u32, NodeKey), u32>>,
}

impl Default for CallNodes {
    fn default() -> Self {
        Self { index: Some(HashMap::new()), ..Self::unmerged() }
    }
}

impl CallNodes {
    pub fn unmerged() -> Self {
        let nodes = Arc::new(vec![CallNode::new(NodeKey::All)]);
        Self {
            nodes,
            of_stack: vec![0],
            has_mixed_categories: false,
            end_categories: None,
            index: None,
        }
    }

    /// Adds the stacks that are new since the last call.
    pub fn update(&mut self, profile: &Profile, classifier: &mut Classifier, fold: bool) {
        let new = self.of_stack.len()..profile.stacks.len();
        if new.is_empty() {
            return;
        }
        self.index.iter_mut().for_each(|index| index.reserve(new.len()));
        let nodes = Arc::make_mut(&mut self.nodes);
        let mut chain: Vec<&Frame> = Vec::new();
        for stack in profile.stacks.range(new) {
            chain.clear();
            chain.extend(profile.inline_chain(stack.frame).map(|frame| &profile[frame]));
            let frames = chain.iter().rev().copied();
            let mut node = self.of_stack[stack.parent.index()];
            for (frame, category) in
                frames.clone().zip(classifier.along(profile, stack.parent, frames))
            {
                let caller = nodes[node as usize].key;
                let folded = if fold { folded_key(profile, frame.function, caller) } else { None };
                let key = folded.unwrap_or(NodeKey::Function(frame.function.0));
                if folded != Some(caller) {
                    let inlined = frame.inline_depth > 0 && folded.is_none();
                    let child = CallNode { category, inlined, ..CallNode::new(key) };
                    node = find_or_adopt(nodes, &mut self.index, node, child);
                }
                self.has_mixed_categories |= nodes[node as usize].category != category;
            }
            self.of_stack.push(node);
        }
    }

    /// Makes one node of the siblings that have one key.
    pub fn merged(nodes: &[CallNode], of_stack: &[u32]) -> Self {
        let mut merged = Self { has_mixed_categories: true, ..Self::default() };
        let (into, mut places) = (Arc::make_mut(&mut merged.nodes), vec![0]);
        for &node in &nodes[1..] {
            places.push(find_or_adopt(into, &mut merged.index, places[node.parent as usize], node));
        }
        let end_category = |&node: &u32| nodes.get(node as usize).unwrap_or(&nodes[0]).category;
        merged.end_categories = Some(of_stack.iter().map(end_category).collect());
        let of_stack =
            of_stack.iter().map(|&node| places.get(node as usize).copied().unwrap_or(DROPPED));
        Self { of_stack: of_stack.collect(), index: None, ..merged }
    }
}

fn find_or_adopt(
    nodes: &mut Vec<CallNode>,
    index: &mut Option<HashMap<(u32, NodeKey), u32>>,
    parent: u32,
    node: CallNode,
) -> u32 {
    match index {
        Some(index) => {
            *index.entry((parent, node.key)).or_insert_with(|| adopt(nodes, parent, node))
        }
        None => adopt(nodes, parent, node),
    }
}
