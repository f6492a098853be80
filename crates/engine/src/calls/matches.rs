//! The nodes that a search matches, to step through.

use std::cmp::Reverse;

use flamewatch_protocol::{Match, NodeKey, NodePath};

use super::walk::Walk;

/// Nodes lighter than this part of all matching stacks are passed over, which bounds the walk.
const PARTS: i64 = 1000;

/// `walk` is over the matching stacks only.
pub fn nth(is_match: impl Fn(NodeKey) -> bool, walk: &Walk, index: i32) -> Match {
    let root = walk.root();
    let least = root.total / PARTS;
    // Each visited node's key and parent.
    let mut visited: Vec<(NodeKey, usize)> = Vec::new();
    let (mut found, mut waiting) = (Vec::new(), vec![(root, 0)]);
    while let Some((node, parent)) = waiting.pop() {
        let place = visited.len();
        visited.push((node.key, parent));
        if is_match(node.key) {
            found.push((Reverse(node.total), place));
        }
        let mut children = walk.children(&node);
        children.sort_unstable_by_key(|child| Reverse(child.key));
        let heaviest = children.iter().map(|child| child.total).max().unwrap_or(0);
        // Until something is found, the heaviest way down is followed however light it is.
        let least = if found.is_empty() { least.min(heaviest) } else { least };
        waiting.extend(
            children.into_iter().filter(|child| child.total >= least).map(|child| (child, place)),
        );
    }
    found.sort_unstable();
    let Some(index) = index.checked_rem_euclid(found.len() as i32) else { return Match::default() };
    let upwards =
        std::iter::successors(Some(found[index as usize].1), |&place| Some(visited[place].1));
    let mut path: NodePath =
        upwards.take_while(|&place| place != 0).map(|place| visited[place].0).collect();
    path.reverse();
    Match { index: index as u32, count: found.len() as u32, path }
}
