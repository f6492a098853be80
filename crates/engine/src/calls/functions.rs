//! Self and total weight by function, library, source file or category.

use std::cmp::Reverse;
use std::hash::Hash;

use flamewatch_profile::{CategoryId, LibraryId, StringId};
use flamewatch_protocol::*;
use hashbrown::HashMap;

use super::labels;
use super::tree::CallTree;
use crate::scope::Scope;

#[derive(Clone, Copy)]
pub struct Sums {
    pub own: i64,
    /// A stack counts once, however many of its frames are in the group.
    pub total: i64,
    pub heaviest_node: usize,
    /// The depth-first index just past the last subtree that `total` counted.
    counted_until: usize,
}

pub fn sums_by<K: Copy + Eq + Hash>(
    tree: &CallTree,
    group_of: impl Fn(usize) -> K,
) -> Vec<(K, Sums)> {
    let (mut groups, mut places) = (Vec::<(K, Sums)>::new(), HashMap::new());
    for (step, visit) in depth_first(tree).into_iter().enumerate().skip(1) {
        let node = visit.node as usize;
        let place = *places.entry(group_of(node)).or_insert_with_key(|&key| {
            groups.push((key, Sums { own: 0, total: 0, heaviest_node: node, counted_until: 0 }));
            groups.len() - 1
        });
        let sums = &mut groups[place].1;
        sums.own = sums.own.saturating_add(tree.own[node]);
        if step >= sums.counted_until {
            sums.total = sums.total.saturating_add(tree.total[node]);
            sums.counted_until = step + visit.subtree_size as usize;
        }
        if tree.total[node] > tree.total[sums.heaviest_node] {
            sums.heaviest_node = node;
        }
    }
    groups
}

#[derive(Clone, Copy, Default)]
struct Visit {
    node: u32,
    subtree_size: u32,
}

/// The nodes that have a total, oldest child first. To follow the links would be one cache miss
/// after another, while the misses of these passes overlap.
fn depth_first(tree: &CallTree) -> Vec<Visit> {
    let parent = |node: usize| tree.nodes[node].parent as usize;
    let weighed = || (1..tree.nodes.len()).filter(|&node| tree.total[node] != 0);
    // By node: the size of its subtree, and once it has a step, that of its next child.
    let mut slots = vec![0u32; tree.nodes.len()];
    for node in weighed().rev() {
        slots[node] += 1;
        slots[parent(node)] += slots[node];
    }
    let mut visits = vec![Visit::default(); 1 + slots[0] as usize];
    slots[0] = 1;
    for node in weighed() {
        // Weights of both signs can leave a parent with no total.
        if parent(node) != 0 && (tree.total[parent(node)] == 0 || slots[parent(node)] == 0) {
            slots[node] = 0;
            continue;
        }
        let (step, subtree_size) = (slots[parent(node)], slots[node]);
        visits[step as usize] = Visit { node: node as u32, subtree_size };
        slots[parent(node)] += subtree_size;
        slots[node] = step + 1;
    }
    visits
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Group {
    Function(NodeKey),
    Library(Option<LibraryId>),
    File(StringId),
    Category(CategoryId),
}

pub struct Table {
    total: i64,
    rows: Vec<(Group, Sums, CategoryId)>,
}

impl Table {
    pub fn new(scope: &Scope, tree: &CallTree, window: &FunctionWindow) -> Self {
        let profile = scope.profile;
        let mut sums = sums_by(tree, |node| {
            let key = tree.nodes[node].key;
            match window.group {
                Grouping::Function => Group::Function(key),
                Grouping::Library => Group::Library(labels::library(profile, key)),
                Grouping::File => Group::File(
                    labels::function(profile, key)
                        .map_or(StringId::EMPTY, |function| function.file),
                ),
                Grouping::Category => Group::Category(scope.category(tree.category[node])),
            }
        });
        if window.group == Grouping::Category {
            by_sample_category(scope, tree, &mut sums);
        }
        sums.retain(|&(group, _)| match group {
            _ if !scope.search.is_active() => true,
            Group::Function(key) => scope.search.matches_node(key),
            _ => scope.search.matches_text(&label(scope, group).name),
        });
        match window.sort {
            FunctionColumn::Own => sums.sort_by_key(|(_, sums)| Reverse((sums.own, sums.total))),
            FunctionColumn::Total => sums.sort_by_key(|(_, sums)| Reverse((sums.total, sums.own))),
            FunctionColumn::Name => {
                sums.sort_by_cached_key(|&(group, _)| label(scope, group).name.to_lowercase())
            }
        }
        if window.reversed {
            sums.reverse();
        }
        let with_category = |(group, sums): (Group, Sums)| match group {
            Group::Category(category) => (group, sums, category),
            _ => (group, sums, scope.category(tree.category[sums.heaviest_node])),
        };
        Self { total: tree.total[0], rows: sums.into_iter().map(with_category).collect() }
    }

    pub fn window(&self, scope: &Scope, window: &FunctionWindow) -> Functions {
        let shown = crate::window_of(&window.rows, self.rows.len());
        let rows = self.rows[shown.clone()].iter().map(|&(group, sums, category)| FunctionRow {
            label: label(scope, group),
            category: category.0,
            own: scope.value(sums.own),
            total: scope.value(sums.total),
        });
        Functions {
            total: scope.value(self.total),
            row_count: self.rows.len() as u32,
            first_row: shown.start as u32,
            rows: rows.collect(),
            changes: Vec::new(),
        }
    }
}

/// A node has one category but its samples may have several, and the legend goes by those.
fn by_sample_category(scope: &Scope, tree: &CallTree, sums: &mut Vec<(Group, Sums)>) {
    let unused = Sums { own: 0, total: 0, heaviest_node: 0, counted_until: 0 };
    let mut by_group: HashMap<Group, Sums> =
        sums.drain(..).map(|(group, sums)| (group, Sums { own: 0, ..sums })).collect();
    for leaf in &tree.leaves {
        let sums = by_group.entry(Group::Category(scope.category(leaf.category))).or_insert(unused);
        sums.own = sums.own.saturating_add(leaf.weight);
        sums.total = sums.total.max(sums.own);
    }
    sums.extend(by_group);
    sums.sort_by_cached_key(|&(group, _)| label(scope, group).name);
}

fn label(scope: &Scope, group: Group) -> NodeLabel {
    let profile = scope.profile;
    let name = match group {
        Group::Function(key) => return labels::label(profile, key),
        Group::Library(library) => library.map_or("[no library]", |id| &profile[id].name),
        Group::File(StringId::EMPTY) => "[no source file]",
        Group::File(file) => &profile[file],
        Group::Category(category) => profile.categories.label(category),
    };
    let library_id =
        if let Group::Library(library) = group { library.map(|id| id.0) } else { None };
    NodeLabel { name: name.into(), library_id, ..labels::label(profile, NodeKey::All) }
}
