//! The heaviest nodes of a call tree, wherever they are.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use flamewatch_protocol::{Heaviest, HeaviestWindow, NodeKey, Tree, TreeRow};

use super::labels;
use super::walk::{Node, Walk};
use crate::scope::Scope;

const MAX_ROWS: usize = 1_000_000;

struct Taken {
    row: TreeRow,
    /// Lightest first, so that the heaviest is next.
    waiting: Vec<Node>,
    /// Heaviest first.
    children: Vec<usize>,
}

/// No child outweighs its parent, so taking the heaviest waiting node each time finds them all.
pub fn heaviest(scope: &Scope, walk: &Walk, window: &HeaviestWindow) -> Heaviest {
    let take = |node: Node, depth: u32| {
        let mut waiting = if depth < window.depth { walk.children(&node) } else { Vec::new() };
        waiting.sort_by_cached_key(|child| {
            (child.total, Reverse((labels::name(scope.profile, child.key), child.key)))
        });
        let row = TreeRow {
            label: labels::label(scope.profile, node.key),
            depth: depth.saturating_sub(1),
            total: scope.value(node.total),
            own: scope.value(node.own),
            category: scope.category(node.category).0,
            inlined: node.inlined,
            folded: node.folded,
            matches: false,
            open: None,
        };
        Taken { row, waiting, children: Vec::new() }
    };
    let offer = |taken: &[Taken], id: usize| Some((taken[id].waiting.last()?.total, Reverse(id)));
    let mut taken = vec![take(walk.root(), 0)];
    let mut offers = BinaryHeap::from_iter(offer(&taken, 0));
    while taken.len() <= MAX_ROWS.min(window.rows as usize)
        && !scope.is_cancelled()
        && let Some((_, Reverse(parent))) = offers.pop()
        && let Some(node) = taken[parent].waiting.pop()
    {
        let (id, above) = (taken.len(), &mut taken[parent]);
        above.children.push(id);
        let depth = if above.row.label.key == NodeKey::All { 1 } else { above.row.depth + 2 };
        taken.push(take(node, depth));
        offers.extend([parent, id].into_iter().filter_map(|id| offer(&taken, id)));
    }

    let (mut rows, mut left_out, mut stack) = (Vec::new(), Vec::new(), vec![0]);
    while let Some(id) = stack.pop() {
        let Taken { row, waiting, children } = &taken[id];
        left_out.push(waiting.len() as u32);
        rows.extend((id > 0).then(|| row.clone()));
        stack.extend(children.iter().rev());
    }
    Heaviest {
        tree: Tree {
            total: taken[0].row.total,
            row_count: rows.len() as u32,
            rows,
            ..Tree::default()
        },
        own: taken[0].row.own,
        left_out,
        heaviest_left_out: scope.value(offers.peek().map_or(0, |offer| offer.0)),
    }
}
