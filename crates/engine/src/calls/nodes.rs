//! Maps stacks to call nodes. Stacks that differ only in addresses or lines share a node.

use std::sync::Arc;

use flamewatch_profile::{CategoryPair, Classifier, Frame, FrameId, PairId, Profile, StackId};
use flamewatch_protocol::NodeKey;

use super::siblings::Siblings;

/// Node 0 is the root, so 0 also means "none" in the links. Parents come before children.
#[derive(Clone, Copy, Debug)]
pub struct CallNode {
    pub key: NodeKey,
    pub parent: u32,
    pub first_child: u32,
    pub next_sibling: u32,
    /// The category of the first stack that mapped to this node.
    pub category: PairId,
    pub inlined: bool,
    /// The most frames that folding has taken out between it and the function above it.
    pub folded: u8,
}

impl CallNode {
    pub fn new(key: NodeKey) -> Self {
        let category = CategoryPair::Other.into();
        Self {
            key,
            parent: 0,
            first_child: 0,
            next_sibling: 0,
            category,
            inlined: false,
            folded: 0,
        }
    }
}

/// Appends `node` as a child of `parent`.
pub fn add_child(nodes: &mut Vec<CallNode>, parent: u32, node: CallNode) -> u32 {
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
    end_categories: Option<Vec<PairId>>,
    /// `None` keeps a node for each frame of each stack, with its own category and inlining.
    siblings: Option<Siblings>,
    functions: Vec<Option<FunctionInfo>>,
}

/// What is known of a function from the stacks so far.
#[derive(Clone, Copy)]
struct FunctionInfo {
    /// Its frame, while it has only one and that is no part of an inline chain.
    only_frame: Option<FrameId>,
    /// A run of unnamed frames in one library is one node.
    folds: bool,
}

impl Default for CallNodes {
    fn default() -> Self {
        Self { siblings: Some(Siblings::default()), ..Self::unmerged() }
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
            siblings: None,
            functions: Vec::new(),
        }
    }

    /// Adds the stacks that are new since the last call. `fold` is about unnamed frames alone.
    pub fn update(&mut self, profile: &Profile, classifier: &Classifier, fold: bool) {
        let new = self.of_stack.len()..profile.stacks.len();
        if new.is_empty() {
            return;
        }
        let nodes = Arc::make_mut(&mut self.nodes);
        nodes.reserve(new.len());
        self.of_stack.reserve(new.len());
        self.functions.resize(profile.functions.len(), None);
        let mut chain: Vec<&Frame> = Vec::new();
        for stack in profile.stacks.range(new) {
            chain.clear();
            profile.inline_chain(stack.frame).for_each(|frame| chain.push(&profile[frame]));
            let only_frame = (chain.len() == 1).then_some(stack.frame);
            let frames = chain.iter().rev().copied();
            let mut node = self.of_stack[stack.parent.index()];
            for (frame, category) in
                frames.clone().zip(classifier.along(profile, stack.parent, frames))
            {
                let function = frame.function;
                let info = self.functions[function.index()].get_or_insert_with(|| FunctionInfo {
                    only_frame,
                    folds: fold && profile[function].unnamed,
                });
                info.only_frame.take_if(|first| Some(*first) != only_frame);
                let unnamed = || NodeKey::Unnamed(profile[function].library.map(|id| id.0));
                let folded = info.folds.then(unnamed);
                let key = folded.unwrap_or(NodeKey::Function(function.0));
                let inlined = frame.inline_depth > 0 && folded.is_none();
                let child = CallNode { category, inlined, ..CallNode::new(key) };
                let is_distinct = folded.is_none() && info.only_frame.is_some();
                match (
                    &mut self.siblings,
                    folded.is_some_and(|key| key == nodes[node as usize].key),
                ) {
                    (Some(siblings), true) => siblings.join(node),
                    (Some(siblings), false) => {
                        node = siblings.find_or_add(nodes, node, child, is_distinct);
                    }
                    (None, true) => {}
                    (None, false) => node = add_child(nodes, node, child),
                }
                self.has_mixed_categories |= nodes[node as usize].category != category;
            }
            self.of_stack.push(node);
        }
    }

    /// Frees what only [`Self::update`] needs.
    pub fn finished(self) -> Self {
        let Self { nodes, of_stack, has_mixed_categories, end_categories, .. } = self;
        Self { nodes, of_stack, has_mixed_categories, end_categories, ..Self::unmerged() }
    }

    pub fn is_merged(&self) -> bool {
        self.siblings.is_some()
    }

    /// No stack at all, to be filled by [`Self::merge`].
    pub fn for_merging() -> Self {
        Self { of_stack: Vec::new(), end_categories: Some(Vec::new()), ..Self::default() }
    }

    /// Merges siblings that have the same key. `places` maps the nodes of `unmerged` seen so far to
    /// merged nodes, and `new_stacks` end at nodes of `unmerged`. `may_clash` says whether two
    /// children of an unmerged node can have the same key.
    pub fn merge(
        &mut self,
        unmerged: &[CallNode],
        may_clash: impl Fn(u32) -> bool,
        places: &mut Vec<u32>,
        new_stacks: impl Iterator<Item = u32>,
    ) {
        let nodes = Arc::make_mut(&mut self.nodes);
        places.resize(places.len().max(1), 0);
        nodes.reserve(unmerged.len() - places.len());
        let siblings = self.siblings.get_or_insert_default();
        for &node in &unmerged[places.len()..] {
            let parent = places[node.parent as usize];
            places.push(siblings.find_or_add(nodes, parent, node, !may_clash(node.parent)));
        }
        let end_categories = self.end_categories.get_or_insert_default();
        for end in new_stacks {
            let category = unmerged.get(end as usize).unwrap_or(&unmerged[0]).category;
            let node = places.get(end as usize).copied().unwrap_or(DROPPED);
            self.has_mixed_categories |=
                nodes.get(node as usize).is_some_and(|node| node.category != category);
            end_categories.push(category);
            self.of_stack.push(node);
        }
    }

    /// Adds the stacks of `source` from `first` on. `end_of` maps its nodes to these.
    pub fn follow_stacks(&mut self, source: &Self, first: StackId, end_of: impl Fn(u32) -> u32) {
        self.of_stack.extend(source.of_stack[first.index()..].iter().map(|&node| end_of(node)));
        match (&mut self.end_categories, &source.end_categories) {
            (Some(own), Some(theirs)) => own.extend(&theirs[first.index()..]),
            (own, _) => *own = None,
        }
    }

    /// The category of a stack's leaf frame, after any transforms.
    pub fn category_of(&self, classifier: &Classifier, stack: StackId) -> PairId {
        let ends = self.end_categories.as_ref();
        ends.map_or_else(|| classifier.of_stack(stack), |ends| ends[stack.index()])
    }
}
