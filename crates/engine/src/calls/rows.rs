//! The call tree as rows.

use std::cmp::Reverse;
use std::ops::Range;

use flamewatch_profile::PairId;
use flamewatch_protocol::{NodeKey, NodePath, Toggle, Tree, TreeRow, TreeWindow};
use hashbrown::HashMap;

use super::labels;
use super::walk::{Node, Walk};
use crate::scope::Scope;

/// Past this many rows, only nodes that the user opened one by one are open.
const MAX_ROWS: usize = 1_000_000;
const HEAVIEST_PATH_DEPTH: u32 = 24;

pub struct Row {
    key: NodeKey,
    /// The parent's row, if it is not at the top.
    parent: Option<u32>,
    depth: u32,
    total: i64,
    own: i64,
    category: PairId,
    inlined: bool,
    folded: u8,
    open: Option<bool>,
}

/// What a row inherits from its parent.
#[derive(Clone, Copy)]
struct Lineage {
    parent: Option<u32>,
    depth: u32,
    /// Its node in [`Toggles`], if the user touched it or anything below it.
    toggled: Option<usize>,
    /// When the user last opened all of an ancestor; 0 for never.
    opened_all: usize,
    on_heaviest_path: bool,
    before_match: bool,
}

/// Every row that is not inside a closed one, heaviest sibling first.
pub fn flatten(scope: &Scope, walk: &Walk, toggles: &[(NodePath, Toggle)]) -> Vec<Row> {
    let toggles = Toggles::new(toggles);
    let mut rows = Vec::new();
    let mut waiting: Vec<(Node, Lineage)> = Vec::new();
    let queue_children = |waiting: &mut Vec<(Node, Lineage)>, parent: &Node, lineage: Lineage| {
        let mut children = walk.children(parent);
        children.sort_unstable_by_key(|child| (Reverse(child.total), child.key));
        waiting.extend(children.into_iter().enumerate().rev().map(|(rank, child)| {
            let toggled =
                lineage.toggled.and_then(|at| toggles.children.get(&(at, child.key)).copied());
            let on_heaviest_path = lineage.on_heaviest_path && rank == 0;
            (child, Lineage { toggled, on_heaviest_path, ..lineage })
        }));
    };
    let top = Lineage {
        parent: None,
        depth: 0,
        toggled: Some(0),
        opened_all: toggles.nodes[0].opened_all,
        on_heaviest_path: !walk.inverted,
        before_match: !walk.inverted && scope.search.is_active(),
    };
    queue_children(&mut waiting, &walk.root(), top);

    while let Some((node, mut lineage)) = waiting.pop().filter(|_| !scope.is_cancelled()) {
        let toggled = lineage.toggled.map(|at| toggles.nodes[at]).unwrap_or_default();
        lineage.opened_all = lineage.opened_all.max(toggled.opened_all);
        lineage.before_match &= !scope.search.matches_node(node.key);
        let is_open = if toggled.at > lineage.opened_all {
            toggled.open
        } else {
            let is_heavy = lineage.on_heaviest_path && lineage.depth < HEAVIEST_PATH_DEPTH;
            rows.len() < MAX_ROWS && (lineage.opened_all > 0 || lineage.before_match || is_heavy)
        };
        let open = walk.has_children(&node).then_some(is_open);
        let Node { key, total, own, category, inlined, folded, .. } = node;
        let Lineage { parent, depth, .. } = lineage;
        if open == Some(true) {
            let below = Lineage { parent: Some(rows.len() as u32), depth: depth + 1, ..lineage };
            queue_children(&mut waiting, &node, below);
        }
        rows.push(Row { key, parent, depth, total, own, category, inlined, folded, open });
    }
    rows
}

pub fn window(scope: &Scope, rows: &[Row], window: &TreeWindow) -> Tree {
    let Range { start: first, end } = crate::window_of(&window.rows, rows.len());
    let ancestors = std::iter::successors(rows.get(first).and_then(|row| row.parent), |&row| {
        rows[row as usize].parent
    });
    let mut above: NodePath = ancestors.map(|row| rows[row as usize].key).collect();
    above.reverse();
    let shown = rows[first..end].iter().map(|row| TreeRow {
        label: labels::label(scope.profile, row.key),
        depth: row.depth,
        total: scope.value(row.total),
        own: scope.value(row.own),
        category: scope.category(row.category).0,
        inlined: row.inlined,
        matches: scope.search.matches_node(row.key),
        folded: row.folded,
        open: row.open,
    });
    Tree {
        total: 0.0,
        row_count: rows.len() as u32,
        first_row: first as u32,
        above,
        rows: shown.collect(),
        selected_row: find(rows, &window.selected),
        changes: Vec::new(),
    }
}

fn find(rows: &[Row], path: &[NodeKey]) -> Option<u32> {
    path.iter().try_fold(None, |parent: Option<u32>, &key| {
        let mut after = parent.map_or(0, |row| row + 1)..rows.len() as u32;
        after
            .find(|&row| rows[row as usize].parent == parent && rows[row as usize].key == key)
            .map(Some)
    })?
}

/// The user's toggles as a tree of paths. Times count toggles, from 1.
struct Toggles {
    nodes: Vec<Toggled>,
    children: HashMap<(usize, NodeKey), usize>,
}

#[derive(Clone, Copy, Default)]
struct Toggled {
    at: usize,
    open: bool,
    opened_all: usize,
}

impl Toggles {
    fn new(toggles: &[(NodePath, Toggle)]) -> Self {
        let (mut nodes, mut children) = (vec![Toggled::default()], HashMap::new());
        for (time, (path, toggle)) in (1..).zip(toggles) {
            let mut at = 0;
            for &key in path {
                (nodes[at].at, nodes[at].open) = (time, true);
                at = *children.entry((at, key)).or_insert_with(|| {
                    nodes.push(Toggled::default());
                    nodes.len() - 1
                });
            }
            (nodes[at].at, nodes[at].open) = (time, *toggle != Toggle::Close);
            if *toggle == Toggle::OpenAll {
                nodes[at].opened_all = time;
            }
        }
        Self { nodes, children }
    }
}
