//! Trees with a root for each thread, process or value of a tag.

use std::sync::Arc;

use flamewatch_profile::{Classifier, PairId, Profile, StackId, StringId, TagsId, ThreadId};
use flamewatch_protocol::{NodeKey, Roots};
use hashbrown::HashMap;

use super::nodes::{CallNode, CallNodes, add_child};
use super::summed_rows::SummedRows;
use super::tree::{CallTree, Leaf};
use crate::scope::{Scope, tag_keys};

/// The weights are updated as the selection changes, and the tree is rebuilt from them.
#[derive(Default)]
pub struct Rooted {
    rows: SummedRows,
    sums: HashMap<NodeKey, HashMap<StackId, i64>>,
}

impl Rooted {
    /// `categories` are by node of `nodes`.
    pub fn tree(
        &mut self,
        scope: &Scope,
        classifier: &Classifier,
        nodes: &CallNodes,
        categories: &[PairId],
        roots: Roots,
    ) -> CallTree {
        self.follow(scope, roots);
        let top = CallNode { first_child: 0, ..nodes.nodes[0] };
        let mut forest =
            Forest { nodes: vec![top], leaves: Vec::new(), copies: vec![0; nodes.nodes.len()] };
        let mut groups: Vec<_> = self.sums.iter().collect();
        groups.sort_unstable_by_key(|&(&key, _)| key);
        for (&key, sums) in groups {
            let leaf = |(&stack, &sum): (&StackId, &i64)| {
                Leaf::of(scope, classifier, nodes, stack, sum.max(0))
            };
            let mut leaves: Vec<Leaf> = sums.iter().filter_map(leaf).collect();
            leaves.sort_unstable_by_key(|leaf| leaf.stack);
            forest.add(key, &nodes.nodes, categories, leaves);
        }
        let categories = forest.nodes.iter().map(|node| node.category).collect();
        CallTree::weigh(Arc::new(forest.nodes), forest.leaves, categories)
    }

    fn follow(&mut self, scope: &Scope, roots: Roots) {
        let profile = scope.profile;
        let tag_key = match roots {
            Roots::Tag(place) => tag_keys(profile).get(place as usize).copied(),
            _ => None,
        };
        let add = |sums: &mut HashMap<_, HashMap<_, i64>>, thread, stack, tags, weight| {
            let root = root_of(profile, roots, tag_key, thread, tags);
            let sum = sums.entry(root).or_default().entry(stack).or_default();
            *sum = sum.saturating_add(weight);
        };
        let sums = &mut self.sums;
        if !self.rows.follow(scope, |thread, stack, tags, w| add(sums, thread, stack, tags, w)) {
            sums.clear();
            self.rows = SummedRows::count(scope, |thread, stack, tags, w| {
                add(sums, thread, stack, tags, w)
            });
        }
    }
}

fn root_of(
    profile: &Profile,
    roots: Roots,
    tag_key: Option<StringId>,
    thread: ThreadId,
    tags: TagsId,
) -> NodeKey {
    match roots {
        Roots::Processes => NodeKey::Process(profile[thread].process.0),
        Roots::Tag(_) => {
            let tag = profile[tags].iter().find(|tag| Some(tag.key) == tag_key);
            NodeKey::Tag(tag.map(|tag| tag.value.0))
        }
        _ => NodeKey::Thread(thread.0),
    }
}

/// A tree with a copy of the nodes in use below each root.
struct Forest {
    nodes: Vec<CallNode>,
    leaves: Vec<Leaf>,
    /// By source node. A copy from before the newest root is another root's.
    copies: Vec<u32>,
}

impl Forest {
    fn add(&mut self, key: NodeKey, source: &[CallNode], categories: &[PairId], leaves: Vec<Leaf>) {
        let root = add_child(&mut self.nodes, 0, CallNode::new(key));
        self.copies[0] = root;
        let mut missing = Vec::new();
        for leaf in leaves {
            let mut at = leaf.node as usize;
            while self.copies[at] < root {
                missing.push(at);
                at = source[at].parent as usize;
            }
            let mut copy = self.copies[at];
            while let Some(node) = missing.pop() {
                let like = CallNode { category: categories[node], ..source[node] };
                copy = add_child(&mut self.nodes, copy, like);
                self.copies[node] = copy;
            }
            self.leaves.push(Leaf { node: copy, ..leaf });
        }
    }
}
